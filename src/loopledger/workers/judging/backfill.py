"""The judge in the foreground: what a command would cost, and doing it."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from loopledger.ledger.definitions import Activated, Activations, read_activations
from loopledger.ledger.spend import read_replies
from loopledger.schemas.events import RunKey
from loopledger.workers.judging.asker import Judged
from loopledger.workers.judging.batches import Batches
from loopledger.workers.judging.lane import JudgeLane
from loopledger.workers.judging.pricing import Pricing
from loopledger.workers.judging.work import Backfill, Request, due_jobs
from loopledger.workers.runner import Runner

log = logging.getLogger(__name__)

RUNS_AT_ONCE = 200
DRAIN_SECONDS = 300


class Preview(Runner):
    """Reads sheets as if the project's definition were active, and leaves the ledger as it is."""

    def activate(self, name: str, *, replace_file: bool = False) -> Activations:
        active, ours = read_activations(self.store, name), self.project.definition
        new = {(each.name, each.version): Activated(each, active.number + 1, 0) for each in ours.evaluators}
        return active._replace(definition=ours, versions=active.versions | new)


def unanswered(runner: Runner, keys: Sequence[RunKey], backfill: Backfill) -> Iterator[Request]:
    """The calls that it would take: each distinct request that has no reply in the ledger."""
    seen: set[str] = set()
    for start in range(0, len(keys), RUNS_AT_ONCE):
        jobs = due_jobs(runner, keys[start : start + RUNS_AT_ONCE], backfill)
        requests = [request for job in jobs for request in job.requests]
        seen.update(read_replies(runner.store, {request.key for request in requests}))
        for request in requests:
            if request.key not in seen:
                seen.add(request.key)
                yield request


class Estimate(NamedTuple):
    calls: int
    likely_usd: float
    at_most_usd: float


def estimate(requests: Iterable[Request], pricing: Pricing) -> Estimate:
    costs = [(pricing.likely(request), pricing.at_most(request)) for request in requests]
    return Estimate(len(costs), sum(cost[0] for cost in costs), sum(cost[1] for cost in costs))


async def judge(
    runner: Runner,
    keys: Sequence[RunKey],
    backfill: Backfill,
    *,
    batch: bool = False,
    on_progress: Callable[[int, Judged], None] = lambda *_: None,
) -> Judged:
    """Until the work is done, the budget is spent or the lane pauses. `on_progress` gets the runs done.

    Batches that an earlier command left are collected first, and count against the budget. Cancelled once,
    it still finishes the calls in flight.
    """
    batches = Batches(runner)
    async with batches.claude.client:
        for project in (projects := {key.project for key in keys}):
            await batches.collect(project)
        # A round sets aside the most that its calls can cost. What they did not cost pays for the next.
        while batch and await batches.submit(
            unanswered(runner, keys, backfill), (backfill.budget or 0) - batches.judged.cost_usd
        ):
            for project in projects:
                await batches.collect(project)
    if backfill.budget is not None:
        backfill = replace(backfill, budget=0 if batch else backfill.budget - batches.judged.cost_usd)
    lane = JudgeLane(runner, replace(backfill, failures=batches.failures))
    judged = lane.judged
    vars(judged).update(vars(batches.judged))
    lane.wake(keys)
    running = asyncio.create_task(lane.run())
    try:
        while lane.backlog and not lane.paused and not running.done():
            await asyncio.wait([running], timeout=0.02)
            on_progress(len(keys) - lane.backlog, judged)
    except asyncio.CancelledError:
        log.info("finishing the calls in flight; Ctrl-C again gives them up")
        raise
    finally:
        if not running.done():
            await lane.drain(DRAIN_SECONDS)
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running
    judged.paused = lane.paused
    return judged
