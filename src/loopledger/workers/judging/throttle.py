"""How many calls may be in flight, and whether any may start."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

log = logging.getLogger(__name__)

PROBE_SECONDS = 60


class Later(Exception):
    """The call was not made, and its work is still due."""


async def within(event: asyncio.Event, seconds: float | None) -> None:
    """Wait for the event, or until the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Throttle:
    """Halves when the API pushes back, and grows by one for each round of calls that it serves."""

    def __init__(self, most: int) -> None:
        self.limit = float(most)
        self.active = 0
        self.paused: str | None = None
        self.closed = asyncio.Event()
        self._most = most
        self._halved_at = self._held_until = self._paused_until = 0.0
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()

    @property
    def halted(self) -> bool:
        return self.closed.is_set() or time.monotonic() < self._paused_until

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """First come, first served. After a pause, one call probes alone. Raises Later when halted."""
        async with self._turn:
            while True:
                if self.halted:
                    raise Later
                held = self._held_until - time.monotonic()
                if held <= 0 and self.active < (1 if self.paused else int(self.limit)):
                    break
                self._changed.clear()
                await within(self._changed, held if held > 0 else None)
            self.active += 1
        try:
            yield
        finally:
            self.active -= 1
            self._changed.set()

    def served(self) -> None:
        self.limit = min(self.limit + 1 / self.limit, self._most)
        if self.paused and not self.halted:
            self.paused = None
            log.info("the judge is working again")

    def pushed_back(self, started: float, seconds: float) -> None:
        """Calls that were in flight together halve the limit once."""
        now = time.monotonic()
        if started >= self._halved_at:
            self.limit, self._halved_at = max(min(self.limit, self.active) / 2, 1), now
        self._held_until = max(self._held_until, now + seconds)

    def pause(self, reason: str, seconds: float = 0) -> None:
        if self.paused is None:
            log.error("the judge is paused: %s. No work is lost", reason)
        self.paused = reason
        self._paused_until = time.monotonic() + max(seconds, PROBE_SECONDS)
        self._changed.set()

    def close(self) -> None:
        self.closed.set()
        self._changed.set()
