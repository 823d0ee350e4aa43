"""Where a recorder's lines go."""

import os

from loopledger.producers.log import warn
from loopledger.schemas.masking import Masker


class Sink:
    """Takes lines. This one, for a recorder that is switched off, keeps none. No method raises."""

    dropped = 0

    def write(self, line: bytes) -> None:
        pass

    def flush(self, timeout: float) -> int:
        """Returns how many events are still to be delivered."""
        return 0

    def close(self, timeout: float) -> int:
        return self.flush(timeout)


class FileSink(Sink):
    """Appends lines to a file, which several processes may share."""

    def __init__(self, url: str) -> None:
        from urllib.parse import unquote

        path = unquote(url.removeprefix("file:").removeprefix("//localhost").removeprefix("//"))
        self._mask = Masker().mask
        self._path = os.path.abspath(os.path.expanduser(path))

    def write(self, line: bytes) -> None:
        try:
            if not os.path.exists(self._path):
                os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(self._mask(line))
        except OSError as error:
            self.dropped += 1
            warn("events are being dropped, since %s cannot be written: %s.", self._path, error.strerror)


def open_sink(url: str, token: str, project: str, spool: str | os.PathLike[str], max_bytes: int) -> Sink:
    if url.startswith("file:"):
        return FileSink(url)
    from loopledger.producers.shipper import shipper_for  # which needs this module

    return shipper_for(url, token, project, os.fspath(spool), max_bytes)
