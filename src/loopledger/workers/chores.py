"""What `serve` and `worker` do now and then: the sweep, the monitor, retention and erasure."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from loopledger.ledger.erasure import expire, finish_erasures
from loopledger.schemas.errors import LoopledgerError
from loopledger.schemas.events import RunKey
from loopledger.workers import sweep, telemetry
from loopledger.workers.monitor import LOOKS_PER_WINDOW, Watch
from loopledger.workers.runner import Runner
from loopledger.workers.webhook import Webhook

log = logging.getLogger(__name__)

Wake = Callable[[list[RunKey]], Awaitable[None]]

SWEEP_SECONDS = 5.0
OUTDATED_PER_SWEEP = 10_000
IDLE_PER_BUSY = 30  # on a large ledger a chore comes round less often, and keeps to a small share of a core


async def repeat(name: str, chore: Callable[[], Awaitable[object]], seconds: float) -> None:
    """Now, and then every `seconds`, until cancelled. A failure is logged and counted."""
    while True:
        began = time.monotonic()
        try:
            await chore()
        except Exception as error:
            log.warning("the %s failed: %s", name, error, exc_info=not isinstance(error, LoopledgerError))
            telemetry.ERRORS.labels(name).inc()
            await asyncio.sleep(min(seconds, SWEEP_SECONDS))
        else:
            await asyncio.sleep(max(seconds, min(IDLE_PER_BUSY * (time.monotonic() - began), 60)))


async def run_chores(
    runner: Runner,
    wake_free: Wake,
    wake_paid: Wake,
    *,
    sweep_seconds: float = SWEEP_SECONDS,
    is_my_turn: Callable[[], bool] = lambda: True,
) -> None:
    """Until cancelled. Any number of processes may run them; `is_my_turn` only saves repeated work."""
    grace = 0.0  # after a start, no wake-up is on its way

    def owed() -> tuple[list[RunKey], list[RunKey]]:
        free = sweep.unfolded(runner, older_than_seconds=grace)
        for project in runner.projects:
            free += sweep.outdated(runner, project, OUTDATED_PER_SWEEP)
        has_paid = any(evaluator.paid for evaluator in runner.project.evaluators)
        return free, sweep.owing(runner) if has_paid else []

    async def sweep_once() -> None:
        nonlocal grace
        if is_my_turn():
            free, paid = await asyncio.to_thread(owed)
            telemetry.OWED.labels("free").set(len(free))
            telemetry.OWED.labels("judge").set(len(paid))
            await wake_free(free)
            await wake_paid(paid)
            grace = sweep_seconds

    def retain() -> None:
        for project in runner.projects:
            if file.retention and (count := expire(runner.store, project, file.retention, runner.clock())):
                log.info("retention removed %d runs of project %r", count, project)

    def in_turn(chore: Callable[[], None]) -> Callable[[], Awaitable[None]]:
        async def when_my_turn() -> None:
            while not is_my_turn():
                await asyncio.sleep(sweep_seconds)
            await asyncio.to_thread(chore)

        return when_my_turn

    file = runner.project.file
    await asyncio.gather(
        repeat("sweep", sweep_once, sweep_seconds),
        repeat("erasure", in_turn(lambda: finish_erasures(runner.store)), 30),
        repeat("retention", in_turn(retain), 3600),
        *([_monitor(runner, is_my_turn)] if file.monitor.enabled else []),
    )


async def _monitor(runner: Runner, is_my_turn: Callable[[], bool]) -> None:
    settings = runner.project.file.monitor
    watch, webhook = Watch(runner.store, settings), Webhook()

    async def look() -> None:
        if is_my_turn():
            now = datetime.fromtimestamp(runner.clock() / 1e6, UTC)
            await webhook.send(await asyncio.to_thread(watch.look, now))

    await repeat("monitor", look, min(min(settings.windows).total_seconds() / LOOKS_PER_WINDOW, 30))
