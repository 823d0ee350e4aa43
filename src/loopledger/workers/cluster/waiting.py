"""Outlasts an outage of Kafka or ClickHouse."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from loopledger.schemas.errors import LedgerError, LedgerUnavailable
from loopledger.workers import telemetry

log = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_PAUSE_SECONDS = 5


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
