"""Recording to memory, for unit tests."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from loopledger.producers.encoding import Redactor
from loopledger.producers.recorder import Recorder, captures
from loopledger.producers.sinks import Sink
from loopledger.schemas.events import Event


class Recording(Sink):
    """Events in the order of their recording."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []  # each ends in a newline

    def write(self, line: bytes) -> None:
        self.lines.append(line)

    @property
    def events(self) -> list[Event]:
        return msgspec.json.Decoder(Event).decode_lines(b"".join(self.lines))


class MemoryRecorder(Recorder):
    """A recorder with no disk, thread or network. The off switch does not apply to it."""

    def __init__(self, *, project: str | None = None, redact: Redactor | None = None) -> None:
        super().__init__(project=project, redact=redact, enabled=False)
        self.enabled = True
        self._sink = self._recording = Recording()

    @property
    def lines(self) -> list[bytes]:
        return self._recording.lines

    @property
    def events(self) -> list[Event]:
        return self._recording.events

    def _divert(self, line: bytes) -> None:
        super()._divert(line)
        self._sink.write(line)


@contextmanager
def capture() -> Iterator[Recording]:
    """Takes what any recorder in the process records during the block, even one that is switched off.

    Nothing of it is spooled or shipped.
    """
    recording = Recording()
    captures.append(recording.write)
    try:
        yield recording
    finally:
        captures.remove(recording.write)
