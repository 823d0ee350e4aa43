"""Takes runs that are woken through to their paid scores."""

import asyncio
import logging
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from loopledger.evaluators.calls import call_all
from loopledger.evaluators.judge.panel import Panel
from loopledger.evaluators.judge.verdicts import Reply, scores_of
from loopledger.ledger.spend import LEASE_SECONDS, read_replies
from loopledger.schemas.events import RunKey
from loopledger.schemas.scores import Evaluation, Score
from loopledger.workers.judging.asker import Asker, OverBudget
from loopledger.workers.judging.throttle import Later, within
from loopledger.workers.judging.work import Backfill, Job, Request, due_jobs
from loopledger.workers.runner import Runner

log = logging.getLogger(__name__)

RUNS_AT_ONCE = 32  # read or written in one go: free scores wait for no more than this
MOST_OPEN_RUNS = 1024
PUBLISH_SECONDS = 1  # while calls go on: each write holds up free scores a little
RENEW_SECONDS = LEASE_SECONDS / 4

Outcome = Reply | Later | OverBudget


@dataclass
class _Open:
    wanted: bool = True
    again: bool = False  # woken meanwhile, or some of its work was put off


class JudgeLane:
    """Does what the ledger owes, or with `backfill`, what a command asks for. Lives on one event loop.

    Each reply is stored under its request's hash before anything is made of it, and that store is read before
    each call. So the lane can be cut short anywhere, and only the calls in flight are paid for again.
    """

    def __init__(self, runner: Runner, backfill: Backfill | None = None) -> None:
        self._runner = runner
        self._backfill = backfill
        self._asker = Asker(runner, backfill.budget if backfill else None, patient=backfill is None)
        self._throttle = self._asker.throttle
        self.judged = self._asker.judged
        self._queue: dict[RunKey, None] = {}
        self._put_off: dict[RunKey, None] = {}
        self._open: dict[RunKey, _Open] = {}  # from being read until their scores are in the views
        self._asking: dict[str, asyncio.Task[Outcome]] = {}
        self._claimed: set[str] = set()
        self._erased: frozenset[RunKey] = frozenset()
        self._evaluations: list[Evaluation] = []
        self._finished: dict[RunKey, bool] = {}  # to whether it had any work
        self._stirred, self._has_results = asyncio.Event(), asyncio.Event()
        self._warn_at = 0.0
        self._own_calls = asyncio.Semaphore(2)
        self._tasks: asyncio.TaskGroup | None = None

    @property
    def paused(self) -> str | None:
        """Why no call is being made. A call probes once a minute, and the work stays owed."""
        return self._throttle.paused

    @property
    def backlog(self) -> int:
        """Runs that it has yet to finish."""
        return len(self._queue) + len(self._put_off) + len(self._open)

    def wake(self, keys: Iterable[RunKey]) -> None:
        for key in keys:
            if key in self._open:
                self._open[key].again = self._open[key].wanted = True
            elif key not in self._put_off:
                self._queue[key] = None
        self._stirred.set()

    def release(self, keep: Callable[[RunKey], bool]) -> None:
        """Start no call for the other runs. Those in flight end as usual."""
        self._queue = dict.fromkeys(filter(keep, self._queue))
        self._put_off = dict.fromkeys(filter(keep, self._put_off))
        for key, run in self._open.items():
            run.wanted = run.wanted and keep(key)

    async def run(self) -> None:
        """Until cancelled."""
        try:
            async with asyncio.TaskGroup() as self._tasks:
                for loop in (self._feed, self._publish, self._tidy):
                    self._tasks.create_task(loop())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self._tasks = None
            await self._asker.claude.client.close()

    async def drain(self, timeout: float) -> None:
        """Start nothing new, and write the results of the calls in flight. Call it while `run` runs."""
        self._throttle.close()
        try:
            async with asyncio.timeout(timeout):
                while self._open and self._tasks:
                    await asyncio.sleep(0.01)
                await self._asker.tidy()
                if self._claimed:
                    await self._claim(set())
        except TimeoutError:
            log.warning("gave up on %d calls to the judge; their work is still due", self._throttle.active)

    async def _feed(self) -> None:
        renew_at = retry_at = 0.0
        ahead = 2 * self._asker.settings.concurrency
        while True:
            await within(self._stirred, 0.2)
            self._stirred.clear()
            # Only here: a call that ends after the stored replies were read must still be found.
            self._asking = {key: task for key, task in self._asking.items() if not task.done()}
            if time.monotonic() > retry_at:
                self._queue, self._put_off = self._put_off | self._queue if self._put_off else self._queue, {}
                retry_at = time.monotonic() + random.uniform(0.2, 0.8)
            if time.monotonic() > renew_at and (self._asking or self._claimed):
                await self._claim(set(self._asking))
                self._erased = await self._asker.in_thread(self._runner.tombstones.current)
                renew_at = time.monotonic() + RENEW_SECONDS
            has_room = len(self._asking) <= ahead and len(self._open) < MOST_OPEN_RUNS
            if self._queue and has_room and not self._throttle.halted:
                await self._start(list(islice(self._queue, RUNS_AT_ONCE)))
                self._stirred.set()

    async def _start(self, keys: list[RunKey]) -> None:
        assert self._tasks is not None
        for key in keys:
            del self._queue[key]
            self._open[key] = _Open()
        jobs = await self._asker.in_thread(due_jobs, self._runner, keys, self._backfill)
        requests = {request.key: request for job in reversed(jobs) for request in job.requests}
        known = await self._look_up(requests.keys() - self._asking.keys())
        by_run = defaultdict(list)
        for job in jobs:
            by_run[job.run].append(job)
            for request in job.requests:
                if request.key not in known and request.key not in self._asking:
                    self._asking[request.key] = self._tasks.create_task(self._ask(request))
        outcomes = known | {key: self._asking[key] for key in requests.keys() - known.keys()}
        for key in keys:
            self._tasks.create_task(self._see_through(key, by_run[key], outcomes))

    async def _look_up(self, keys: set[str]) -> dict[str, Outcome]:
        """What need not be asked here: the ledger has its reply, or another process is asking it."""
        if not keys:
            return {}
        in_thread, holder = self._asker.in_thread, self._asker.holder
        await self._claim(keys | self._asking.keys())
        taken = await in_thread(holder.others_requests, keys, self._runner.clock())
        stored = await in_thread(read_replies, self._runner.store, keys)
        if taken:
            await self._claim(self._claimed - taken)
        failures = self._backfill.failures if self._backfill else {}
        known: dict[str, Outcome] = {key: Later() for key in taken}
        known |= {key: failures[key] for key in keys if key in failures}
        return known | {key: Reply(text) for key, text in stored.items()}

    async def _claim(self, keys: set[str]) -> None:
        self._claimed = keys
        await self._asker.in_thread(self._asker.holder.claim_requests, keys)

    async def _ask(self, request: Request) -> Outcome:
        key = RunKey(request.project, request.run_id)
        run = self._open[key]
        try:
            return await self._asker.ask(request, lambda: run.wanted and key not in self._erased)
        except (Later, OverBudget) as reason:
            return reason
        finally:
            self._stirred.set()

    async def _see_through(
        self, key: RunKey, jobs: list[Job], outcomes: dict[str, Outcome | asyncio.Task[Outcome]]
    ) -> None:
        for job in jobs:
            found = [outcomes[request.key] for request in job.requests]
            scores = await self._scores(job, [await x if isinstance(x, asyncio.Task) else x for x in found])
            if scores is not None:
                self._evaluations.append(job.sheet.add(job.evaluator, scores, self._runner.clock()))
                self._has_results.set()
        self._finished[key] = bool(jobs)
        self._has_results.set()

    async def _scores(self, job: Job, outcomes: list[Outcome]) -> list[Score] | None:
        """None if nothing is to be written now."""
        if not isinstance(job.evaluator.function, Panel) and not job.scores:  # a user's own paid evaluator
            async with self._own_calls:
                if self._throttle.closed.is_set():
                    return None
                return (await asyncio.to_thread(call_all, job.evaluator, [job.sheet.inputs]))[0]
        if not job.requests:
            return job.scores
        if any(isinstance(outcome, Later) for outcome in outcomes):
            self._open[job.run].again = True
            return None
        if shortfall := next((str(each) for each in outcomes if isinstance(each, OverBudget)), None):
            if self._backfill is None and time.monotonic() > self._warn_at:
                log.warning("the judge is skipping work: %s", shortfall)
                self._warn_at = time.monotonic() + 3600
            self.judged.over_budget = shortfall
            if (self._backfill is None or self._backfill.skip_over_budget) and job.may_be_skipped:
                return job.skipped(shortfall)
            return None
        replies = [each for each in outcomes if isinstance(each, Reply)]
        return scores_of(job.requests[0].question.suites, replies) + job.scores

    async def _publish(self) -> None:
        while True:
            await self._has_results.wait()
            self._has_results.clear()
            evaluations, self._evaluations = self._evaluations, []
            finished, self._finished = self._finished, {}
            by_run = defaultdict(list)
            for evaluation in evaluations:
                by_run[evaluation.project, evaluation.run_id].append(evaluation)
            runs = list(by_run.values())
            for start in range(0, len(runs), RUNS_AT_ONCE):
                some = [each for run in runs[start : start + RUNS_AT_ONCE] for each in run]
                await self._asker.in_thread(self._runner.record, some)
            # A kill between the score log and the views leaves a run that is shown as owed, and is not.
            if self._backfill is None and (idle := [key for key, worked in finished.items() if not worked]):
                await self._asker.in_thread(self._runner.refresh, idle)
            self._count(evaluations)
            for key in finished:
                run = self._open.pop(key)
                if run.again and run.wanted:
                    self._put_off[key] = None
            self._stirred.set()
            next_at = time.monotonic() + PUBLISH_SECONDS
            while self._throttle.active and len(self._finished) < RUNS_AT_ONCE and time.monotonic() < next_at:
                await asyncio.sleep(0.02)

    def _count(self, evaluations: list[Evaluation]) -> None:
        outcomes = Counter(score.outcome for each in evaluations for score in each.scores)
        self.judged.scores += outcomes["scored"]
        self.judged.errors += outcomes["error"]
        self.judged.skipped += outcomes["skipped"]

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            await self._asker.tidy()
