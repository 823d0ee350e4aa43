"""Outlasts an outage of Kafka or ClickHouse."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from loopledger.schemas.errors import LedgerError, LedgerUnavailable
from loopledger.workers import telemetry

log = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_PAUSE_SECONDS = 2
QUIET_SECONDS = 30


async def insist(
    part: str, call: Callable[[], Awaitable[T]], despite: type[LedgerError] = LedgerUnavailable
) -> T:
    """Repeats the call until it works, however long that takes. `part` labels the failures in /metrics."""
    pause = 0.1
    while True:
        try:
            return await call()
        except despite as error:
            log.warning("trying again in %.1f s: %s", pause, error)
            telemetry.ERRORS.labels(part).inc()
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def quiet_retries() -> None:
    """In an outage the clients log each of their many tries. Show each kind of line now and then."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_NoRepeats())


class _NoRepeats(logging.Filter):
    def __init__(self) -> None:
        self._shown: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.name.startswith(("aiokafka", "urllib3")):
            if record.created < self._shown.get(place, 0) + QUIET_SECONDS:
                return False
            self._shown[place] = record.created
        return True
