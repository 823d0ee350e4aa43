"""The background thread that drains a spool to its destination."""

import atexit
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from random import Random

from loopledger.producers import values
from loopledger.producers.log import warn
from loopledger.producers.spool import Spool, spool_folder, suffix_for
from loopledger.producers.transport import NotDelivered, TokenRefused, Transport
from loopledger.schemas.masking import Masker

EXIT_SECONDS = 2.0
_LINGER_SECONDS = 0.02  # lets a burst of events share one request
_POLL_SECONDS = 2.0  # how soon the segments of a process that died are found
_MAX_BACKOFF_SECONDS = 5.0
_UNNAMED = suffix_for("default")

_masker = Masker()  # on the way out, which keeps its cost off the agent's thread
_shippers: dict[tuple[object, ...], "Shipper"] = {}
# A forked child keeps its parent's connections untouched: closing them would break them for the parent.
_inherited: list[Transport | None] = []


def shipper_for(url: str, token: str, project: str, root: str, max_bytes: int) -> "Shipper":
    """Recorders with the same settings share one shipper, so that making many costs no threads."""
    folder = spool_folder(root, _destination(url))
    key = (folder, url, token, project, max_bytes)
    shipper = _shippers.get(key) or _shippers.setdefault(key, Shipper(url, token, project, folder, max_bytes))
    shipper.users += 1
    shipper.wake()
    return shipper


def _destination(url: str) -> str:
    """The address without credentials or settings, so that mending those does not strand a spool."""
    place, _, query = url.partition("?")
    scheme, separator, rest = place.rpartition("://")
    place = scheme + separator + rest.rpartition("@")[2].rstrip("/").removesuffix("/v1/events")
    if scheme != "kafka":
        return place
    prefixes = [part.removeprefix("prefix=") for part in query.split("&") if part.startswith("prefix=")]
    prefix = prefixes[-1] if prefixes else os.environ.get("LOOPLEDGER_KAFKA_PREFIX")
    return f"{place}?prefix={prefix or 'loopledger'}"


class Shipper(Spool):
    """A spool that ships itself. A segment is deleted only once its lines are acknowledged."""

    def __init__(self, url: str, token: str, project: str, folder: str, max_bytes: int) -> None:
        self.users = 0
        self._url = url
        self._token = token
        self._destination = _destination(url)
        self._transport: Transport | None = None
        # Events that name no project go to that of the token, so they must wait for the same one.
        self._goes_by_token = bool(token) and project == "default"
        self._was_accepted = False
        owner = values.sha256(token.encode()) if self._goes_by_token else project
        super().__init__(folder, suffix_for(owner), max_bytes, self.wake)

    def reset(self) -> None:
        super().reset()
        if self._transport is not None:
            _inherited.append(self._transport)
        self._transport = None
        self._thread: threading.Thread | None = None
        self._news: SimpleQueue[None] = SimpleQueue()
        self._hurry: SimpleQueue[None] = SimpleQueue()
        self._failure = ""
        self._failed_at = 0.0

    def wake(self) -> None:
        """Tells the thread of a new segment, starting it if need be."""
        if self._thread is None:
            with self._lock:
                if self._thread is None:
                    self._start()
        if self._news.empty():
            self._news.put(None)

    def flush(self, timeout: float | None, *, until_failure: bool = False) -> int:
        started = time.monotonic()
        deadline = started + (values.number(timeout) or 0) if timeout is not None else float("inf")
        self.seal()
        waiting = [name for name in self._backlog() if self.is_ours_to_ship(name)]
        if waiting:
            self.wake()
        while waiting and time.monotonic() < deadline and self._transport is not None:
            if until_failure and self._failed_at > started:
                break
            self.wake()
            if self._hurry.empty():
                self._hurry.put(None)
            time.sleep(0.002)
            while waiting and not self.holds(waiting[0]):
                del waiting[0]
        remaining = sum(map(self.count_events, waiting))
        if remaining:
            warn(
                "%d events have not reached %s (%s). They stay in %s, for this process or the next to send.",
                *(remaining, self._destination, self._failure or "out of time", self.folder),
                topic=f"{self.folder}{remaining}",
            )
        return remaining

    def close(self, timeout: float) -> int:
        remaining = self.flush(timeout)
        self.users -= 1
        if self.users <= 0:
            self.stop()
        return remaining

    def stop(self) -> None:
        """Ends the thread. A later event or flush starts another."""
        thread, self._thread = self._thread, None
        self._news.put(None)
        self._hurry.put(None)
        if thread is not None and thread.is_alive():
            thread.join(0.2)

    def _backlog(self) -> list[str]:
        """A token is good for one project. It also takes over from a missing or mistyped token."""
        return [
            name
            for name in self.segments()
            if not self._token
            or name.endswith(self.suffix)
            or (self._goes_by_token and (name.endswith(_UNNAMED) or self._refusal_note(name).exists()))
        ]

    def _refusal_note(self, segment: str) -> Path:
        """A file that says that the server has never accepted the segment's token."""
        return Path(self.folder, f"refused{segment[-len(self.suffix) :].partition('.')[0]}")

    def _start(self) -> None:
        # The transport is made here, since a fork during an import on another thread can deadlock the child.
        self._thread = threading.Thread(target=self._run, name="loopledger-shipper", daemon=True)
        self._news, self._hurry = SimpleQueue(), SimpleQueue()
        try:
            self._transport = self._connect()
            self._thread.start()
        except Exception as error:
            self._transport = None
            self._fail(error)

    def _connect(self) -> Transport:
        if self._url.startswith("kafka://"):
            from loopledger.producers.kafka import KafkaTransport

            return KafkaTransport(self._url)
        from loopledger.producers.http import HttpTransport

        return HttpTransport(self._url, self._token)

    def _run(self) -> None:
        transport, news, hurry, jitter = self._transport, self._news, self._hurry, Random()
        assert transport is not None
        backoff = 0.0
        while self._thread is threading.current_thread():
            started = time.monotonic()
            try:
                self._ship_backlog(transport)
                backoff, self._failure = 0.0, ""
            except Exception as error:
                self._fail(error)
                self._failed_at = started
                backoff = min(_MAX_BACKOFF_SECONDS, backoff * 2 or 0.1)
                time.sleep(max(0.1, error.retry_after if isinstance(error, NotDelivered) else 0))
                _wait(hurry, backoff * jitter.uniform(0.5, 1))
                continue
            _wait(news, _POLL_SECONDS)
            _wait(hurry, _LINGER_SECONDS)
            # Sealing only after a success keeps an outage from leaving many small files.
            self.seal()
        with suppress(Exception):
            transport.close()

    def _ship_backlog(self, transport: Transport) -> None:
        def deliver(lines: bytes) -> None:
            try:
                reasons = transport.send(_masker.mask(lines))
            except TokenRefused:
                if self._goes_by_token and not self._was_accepted:
                    self._refusal_note(self.suffix).touch(0o600)
                raise
            if not self._was_accepted:
                self._refusal_note(self.suffix).unlink(missing_ok=True)
                self._was_accepted = True
            if reasons:
                warn(
                    "%s refused %d events, the first because: %r", self._destination, len(reasons), reasons[0]
                )

        for name in self._backlog():
            if self._thread is threading.current_thread():
                self.hand_over(name, deliver)

    def _fail(self, error: Exception) -> None:
        self._failure = _masker.mask_text(values.text(error) or type(error).__name__)
        warn(
            "cannot send to %s: %s. Events wait in %s.",
            *(self._destination, self._failure.rstrip("."), self.folder),
            topic=self._destination + self._failure,
        )


def _wait(signals: SimpleQueue[None], seconds: float) -> None:
    with suppress(Empty):
        signals.get(timeout=seconds)


def _after_fork() -> None:
    for shipper in _shippers.values():
        shipper.reset()


@atexit.register
def _at_exit() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    for shipper in list(_shippers.values()):
        if shipper._thread is not None:
            shipper.flush(deadline - time.monotonic(), until_failure=True)
            shipper.stop()


os.register_at_fork(after_in_child=_after_fork)
