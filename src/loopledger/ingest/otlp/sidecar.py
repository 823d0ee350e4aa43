"""A second process that checks large requests, since mapping and scoring need all of the server's GIL.

Unlike a pool's worker, it ends with its pipe, so a server that is killed leaves nothing behind.
"""

import gc
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

from loopledger.ingest.otlp.intake import CheckedSpans
from loopledger.ingest.otlp.requests import Export
from loopledger.schemas.errors import InputError

_PIPE_BYTES = 2**20


class Sidecar:
    """Starts on first use. Blocks, and takes one call at a time."""

    def __init__(self) -> None:
        self._process: Any = None

    def check(self, export: Export) -> CheckedSpans:
        """As `export.check()`. Raises OSError if the process has gone; the next call starts another."""
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pipesize=_PIPE_BYTES,
                start_new_session=True,  # Ctrl-C is for the server, which still has requests to answer
            )
        try:
            _send(self._process.stdin, export)
            answer: CheckedSpans | InputError = _receive(self._process.stdout)
        except OSError:
            self.close()
            raise
        if isinstance(answer, InputError):
            raise answer
        return answer

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()


def _send(pipe: IO[bytes], value: object) -> None:
    data = pickle.dumps(value)
    pipe.write(len(data).to_bytes(8) + data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    size = int.from_bytes(pipe.read(8))
    if not size or len(data := pipe.read(size)) < size:
        raise BrokenPipeError
    return pickle.loads(data)


def _serve() -> None:
    gc.set_threshold(200_000)
    with suppress(BrokenPipeError):
        while export := _receive(sys.stdin.buffer):
            try:
                _send(sys.stdout.buffer, export.check())
            except InputError as error:
                _send(sys.stdout.buffer, error)


if __name__ == "__main__":
    _serve()
