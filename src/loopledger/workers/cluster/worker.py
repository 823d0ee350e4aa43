"""The worker: Faust's agents wake the free lane and the judge's, and one worker at a time does the chores."""

import asyncio
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from loopledger.config.project import Project
from loopledger.ledger.store import Store
from loopledger.ledger.writer import Written
from loopledger.producers.kafka import KafkaAddress
from loopledger.schemas.events import RunKey
from loopledger.workers import telemetry
from loopledger.workers.chores import run_chores
from loopledger.workers.cluster import topics
from loopledger.workers.cluster.agents import Agents, Lane
from loopledger.workers.cluster.lag import GroupLag, Timeouts
from loopledger.workers.cluster.waiting import insist
from loopledger.workers.cluster.wakeups import Waker, WakeUp
from loopledger.workers.runner import Runner
from loopledger.workers.scorer import Scorer
from loopledger.workers.traces import run_mapper


class Worker:
    """Any number can share a group. What one was told of and did not finish, the sweep finds."""

    def __init__(
        self, store: Store, project: Project, default_project: str, address: KafkaAddress, timeouts: Timeouts
    ) -> None:
        self._runner = Runner(store, project)
        self._default_project = default_project
        self._address = address
        self._waker = Waker(address)
        self._owed: set[RunKey] = set()
        self._has_owed = asyncio.Event()
        self._scorer = Scorer(self._runner, self._on_owed)
        self._scorer.backlog = telemetry.Backlog("scoring", timeouts.stalled)
        lanes: dict[str, Lane] = {topics.ITERATIONS: self._wake_free}
        self._judge = None
        if any(evaluator.paid for evaluator in project.evaluators):
            from loopledger.workers.judging import JudgeLane

            judge = self._judge = JudgeLane(self._runner)
            lanes[topics.JUDGE] = lambda wake_up: judge.wake(wake_up.runs)
            telemetry.LAG.labels("judging").set_function(lambda: judge.backlog)
        self._agents = Agents(address, timeouts, lanes, self._on_assigned)
        self._lag = GroupLag(address, self._agents.group, lanes, lambda: self._agents.owned, timeouts.stalled)

    @property
    def problem(self) -> str | None:
        return self._lag.problem or self._scorer.backlog.problem

    def jobs(self) -> list[Coroutine[Any, Any, None]]:
        """They run until cancelled."""
        chores = run_chores(
            self._runner,
            partial(self._waker.wake, topics.ITERATIONS, swept=True),
            partial(self._waker.wake, topics.JUDGE, swept=True),
            is_my_turn=self._leads,
        )
        mapper = run_mapper(self._runner, self._on_mapped, self._leads)
        lanes = [self._scorer.run(), self._pass_on_owed(), *([self._judge.run()] if self._judge else [])]
        return [self._join(), self._lag.run(), *lanes, chores, mapper]

    async def drain(self, seconds: float) -> None:
        """Paid calls end while their runs are still ours, so that the next owner does not pay again."""
        if self._judge:
            await self._judge.drain(seconds)
        for step in (self._agents.stop, self._scorer.settled):
            with suppress(TimeoutError):
                await asyncio.wait_for(step(), seconds / 4)

    async def _join(self) -> None:
        await insist("ledger", partial(asyncio.to_thread, self._runner.active, self._default_project))
        await self._agents.run()

    def _wake_free(self, wake_up: WakeUp) -> None:
        (self._scorer.catch_up if wake_up.swept else self._scorer.wake)(wake_up.runs)

    async def _on_mapped(self, written: Written) -> None:
        await self._waker.wake(topics.ITERATIONS, written.runs)

    def _on_owed(self, runs: set[RunKey]) -> None:
        self._owed |= runs
        self._has_owed.set()

    async def _pass_on_owed(self) -> None:
        """Through Kafka, because another worker may own the run's paid work."""
        async with aclosing(self._waker):
            while await self._has_owed.wait():
                self._has_owed.clear()
                runs, self._owed = self._owed, set()
                await self._waker.wake(topics.JUDGE, runs)

    def _leads(self) -> bool:
        return (self._address.topic(topics.ITERATIONS), 0) in (self._agents.owned or ())

    def _on_assigned(self) -> None:
        if self._judge:
            self._judge.release(partial(self._agents.owns, topics.JUDGE))
        if not self._leads():
            telemetry.OWED.clear()
