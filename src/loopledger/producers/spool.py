"""The disk spool: a folder per destination, of JSON Lines files called segments.

The format is stable, and docs/sdk.md states it. A process holds `flock` on a segment while it appends
to it or ships it. The system frees the lock when the process dies, and any other may then ship it.
"""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from zlib import crc32

from loopledger.producers import values
from loopledger.producers.log import warn
from loopledger.producers.sinks import Sink

SEGMENT_BYTES = 2 * 2**20
_SUFFIX = ".v1.jsonl"
_RECHECK_SECONDS = 0.1


def spool_folder(root: str, destination: str) -> str:
    """The folder for a destination. With no root given, it is in the user's state folder."""
    name = values.sha256(destination.encode())[:16]
    if root:
        return os.path.abspath(os.path.join(os.path.expanduser(root), name))
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    root = os.path.join(state, "loopledger", "spool")
    with suppress(OSError):
        os.makedirs(root, 0o700, exist_ok=True)
    if os.access(root, os.W_OK):
        return os.path.abspath(os.path.join(root, name))
    import tempfile  # containers and serverless hosts often have no writable home

    with suppress(OSError):
        root = tempfile.gettempdir()
    return os.path.join(root, f"loopledger-{os.getuid()}-{name}")


def suffix_for(owner: str) -> str:
    """The end of the names of the segments that belong to a project or a token."""
    return f"-{crc32(owner.encode()):08x}{_SUFFIX}"


class Spool(Sink):
    """Appends lines to this process's open segment, and lends sealed segments to the shipper."""

    def __init__(self, folder: str, suffix: str, max_bytes: int, on_segment: Callable[[], None]) -> None:
        self.folder = folder
        self.suffix = suffix
        self._max_bytes = max_bytes
        self._on_segment = on_segment
        self._descriptors: set[int] = set()
        self.reset()

    def reset(self) -> None:
        """Starts afresh. In a forked child, this lets go of the parent's segments."""
        for descriptor in list(self._descriptors):
            self._close(descriptor)
        # Reentrant, since a signal handler or a finalizer may record in the middle of a write.
        self._lock = threading.RLock()
        self._file = -1
        self._room = 0
        self._refuse_until = 0.0
        self._mark = f"-{os.urandom(6).hex()}"
        self._claimed = ""

    def write(self, line: bytes) -> None:
        """Appends a line, or counts it as dropped. On return it survives the death of the process."""
        size = len(line)
        with self._lock:
            try:
                if size > self._room:
                    self._open_segment(size)
                self._room -= size
                if os.write(self._file, line) != size:
                    raise OSError("the disk is full")
                return
            except OSError as error:
                self.dropped += 1
                self.seal()  # a torn line must stay the last of its segment
                reason = error.strerror or str(error)
        warn("events are being dropped. The spool %s cannot take them: %s.", self.folder, reason)

    def seal(self) -> None:
        """Closes the open segment, so that it can be shipped."""
        with self._lock:
            file, self._file, self._room = self._file, -1, 0
            if file >= 0:
                self._close(file)

    def segments(self) -> list[str]:
        """The names of all segments, oldest first."""
        try:
            self._check_folder()
            return sorted(name for name in os.listdir(self.folder) if name.endswith(_SUFFIX))
        except OSError:
            return []

    def is_ours_to_ship(self, name: str) -> bool:
        """False for a segment that another live process is writing or shipping."""
        if self._mark in name or name == self._claimed:
            return True
        with self._locked(name) as file:
            return file is not None or name == self._claimed

    def holds(self, name: str) -> bool:
        return os.path.exists(os.path.join(self.folder, name))

    def count_events(self, name: str) -> int:
        with suppress(OSError), open(os.path.join(self.folder, name), "rb") as file:
            return file.read().count(b"\n")
        return 0

    def hand_over(self, name: str, deliver: Callable[[bytes], None]) -> None:
        """Passes a segment's whole lines to `deliver`, and deletes it unless that raises or it is in use."""
        with self._locked(name) as file:
            if file is None:
                return
            self._claimed = name
            data = os.pread(file, os.fstat(file).st_size, 0)
            # A torn last line is an event whose call never returned.
            if lines := data[: data.rfind(b"\n") + 1]:
                deliver(lines)
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self.folder, name))
            self._refuse_until = 0.0

    @contextmanager
    def _locked(self, name: str) -> Iterator[int | None]:
        try:
            file = self._open_locked(name, os.O_RDONLY)
        except OSError:
            file = None
        owner = os.getpid()
        try:
            yield file
        finally:
            if file is not None and owner == os.getpid():
                self._close(file)

    def _open_locked(self, name: str, flags: int) -> int | None:
        """None if another process holds the segment, or has just deleted it."""
        file = os.open(os.path.join(self.folder, name), flags, 0o600)
        self._descriptors.add(file)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file).st_nlink:
                return file
        except BlockingIOError:
            pass
        except OSError:
            self._close(file)
            raise
        self._close(file)
        return None

    def _close(self, file: int) -> None:
        self._descriptors.discard(file)
        with suppress(OSError):
            os.close(file)

    def _check_folder(self) -> None:
        status = os.lstat(self.folder)
        if status.st_uid != os.geteuid():
            raise OSError("it belongs to another user; set LOOPLEDGER_SPOOL to a folder of your own")
        if status.st_mode & 0o077:
            os.chmod(self.folder, 0o700)

    def _used_bytes(self) -> int:
        used = 0
        for name in self.segments():
            with suppress(FileNotFoundError):
                used += os.stat(os.path.join(self.folder, name)).st_size
        return used

    def _open_segment(self, size: int) -> None:
        self.seal()
        is_recheck_due = time.monotonic() >= self._refuse_until
        room = self._max_bytes - self._used_bytes() if is_recheck_due else 0
        if room < size:
            if is_recheck_due and room < SEGMENT_BYTES // 16:
                self._refuse_until = time.monotonic() + _RECHECK_SECONDS
            raise OSError(f"it is full, at its limit of {self._max_bytes} bytes")
        if not os.path.isdir(self.folder):
            os.makedirs(os.path.dirname(self.folder), 0o700, exist_ok=True)
            os.makedirs(self.folder, 0o700, exist_ok=True)
        self._check_folder()
        file = None
        while file is None:  # a shipper may take the empty file before it is locked
            name = f"{time.time_ns():020}{self._mark}{self.suffix}"
            file = self._open_locked(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._on_segment()
        self.seal()  # a signal handler may have opened one meanwhile
        self._file, self._room = file, min(room, SEGMENT_BYTES)
