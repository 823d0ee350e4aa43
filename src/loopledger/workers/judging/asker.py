"""Gets a reply to a request: within the budget and the API's limits, with every attempt on record."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import uuid4

from msgspec import structs

from loopledger.evaluators.judge.verdicts import Reply
from loopledger.ledger.spend import Call, Holder, append_calls
from loopledger.schemas.errors import LedgerError
from loopledger.workers.judging.claude import Answer, Claude
from loopledger.workers.judging.purse import Purse
from loopledger.workers.judging.throttle import Later, Throttle, within
from loopledger.workers.judging.work import Request
from loopledger.workers.runner import Runner

log = logging.getLogger(__name__)

T = TypeVar("T")

LOG_EVERY_SECONDS = 0.025  # at most: back-to-back inserts would take a core from the free scores
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 8
LONGEST_RETRY_AFTER_SECONDS = 300  # a longer one pauses the lane


class OverBudget(Exception):
    """Its text says which budget."""


@dataclass
class Judged:
    """What the judge did."""

    calls: int = 0
    failed_calls: int = 0
    cost_usd: float = 0
    scores: int = 0
    errors: int = 0
    skipped: int = 0
    over_budget: str | None = None  # these two say why work is left
    paused: str | None = None

    def count(self, call: Call) -> None:
        self.calls += 1
        self.failed_calls += bool(call.error)
        self.cost_usd += call.cost_usd or 0


def log_calls(runner: Runner, calls: list[Call]) -> None:
    """Of a call about a run that was erased meanwhile, only the spend is kept."""
    erased = runner.tombstones.current()
    blank = {"request": "", "run_id": "", "iteration_id": "", "reply": ""}
    append_calls(
        runner.store,
        [
            structs.replace(call, **blank, error=call.error and "failed")
            if (call.project, call.run_id) in erased
            else call
            for call in calls
        ],
    )


class Asker:
    """`budget` is a command's own, in place of the daily one. A `patient` asker waits out outages."""

    def __init__(self, runner: Runner, budget: float | None = None, *, patient: bool = False) -> None:
        self.claude = Claude(runner.project)
        self.settings = runner.project.file.judge
        self.throttle = Throttle(self.settings.concurrency)
        self.holder = Holder(runner.store)
        self.judged = Judged()
        self._runner = runner
        self._budget = budget
        self._patient = patient
        self._ledger_is_down = False
        self._purses: dict[str, Purse] = {}
        self._unlogged: list[Call] = []
        self._logging, self._log_at = asyncio.Lock(), 0.0

    async def in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        """Ledger work, all of which can be repeated."""
        while True:
            try:
                result = await asyncio.to_thread(function, *arguments)
            except LedgerError as error:
                if not self._patient:
                    raise
                if not self._ledger_is_down:
                    log.warning("the judge is waiting for the ledger: %s", error)
                self._ledger_is_down = True
                await asyncio.sleep(1)
            else:
                self._ledger_is_down = False
                return result

    async def ask(self, request: Request, wanted: Callable[[], bool] = lambda: True) -> Reply:
        """Returns once the reply is in the ledger. Raises Later or OverBudget."""
        answer = await self._attempt(request, wanted)
        for retry in range(self.settings.retries):
            if not answer.passing:
                break
            backoff = min(FIRST_BACKOFF_SECONDS * 2**retry, LONGEST_BACKOFF_SECONDS) * random.uniform(0.75, 1)
            await within(self.throttle.closed, answer.retry_after if answer.retry_after > 0 else backoff)
            answer = await self._attempt(request, wanted)
        return answer.reply

    async def _attempt(self, request: Request, wanted: Callable[[], bool]) -> Answer:
        # The slot is held until the reply is on disk, so a kill repeats at most `concurrency` calls.
        async with self.throttle.slot():
            purse, most = self._purse(), self.claude.pricing.at_most(request)
            if not await purse.reserve(most):
                raise OverBudget(self._shortfall(most))
            if self.claude.lacks:
                self.throttle.pause(self.claude.lacks)
            if self.throttle.halted or not wanted():
                purse.settle(most, 0)
                raise Later
            origin, started = request.origin(self._runner.clock()), time.monotonic()
            answer = await self.claude.ask(request)
            call = answer.enter_in(Call(request.key, uuid4().hex, *origin))
            call.duration_ms = (time.monotonic() - started) * 1000
            purse.settle(most, most if answer.cost_usd is None else answer.cost_usd)
            paused = self._adapt(answer, started)
            await self._log(call)
        if paused:
            raise Later
        return answer

    def _adapt(self, answer: Answer, started: float) -> bool:
        """True if the answer pauses the lane."""
        if answer.pause or answer.retry_after > LONGEST_RETRY_AFTER_SECONDS:
            reason = answer.pause or f"the API asks for a wait of {answer.retry_after:,.0f} s"
            self.throttle.pause(reason, min(answer.retry_after, 86400))
            return True
        if answer.throttled:
            self.throttle.pushed_back(started, answer.retry_after)
        elif answer.usage is not None:
            self.throttle.served()
        return False

    async def _log(self, call: Call) -> None:
        """Calls that end close together share an insert."""
        self.judged.count(call)
        group = self._unlogged
        group.append(call)
        async with self._logging:
            if group is self._unlogged:
                await asyncio.sleep(self._log_at - time.monotonic())
                self._unlogged, self._log_at = [], time.monotonic() + LOG_EVERY_SECONDS
                await self.in_thread(log_calls, self._runner, group)

    def _account(self) -> str:
        if self._budget is not None:
            return self.holder.id
        return datetime.fromtimestamp(self._runner.clock() / 1e6, UTC).date().isoformat()

    def _purse(self) -> Purse:
        if (account := self._account()) not in self._purses:
            limit = self.settings.daily_budget if self._budget is None else self._budget
            self._purses[account] = Purse(self.holder, account, limit, self.in_thread)
        return self._purses[account]

    def _shortfall(self, most: float) -> str:
        budget = (
            "the budget"
            if self._budget is not None
            else f"the daily budget of ${self.settings.daily_budget:g}"
        )
        return f"{budget} has no room for another call, which can cost ${most:.2f}"

    async def tidy(self) -> None:
        for purse in list(self._purses.values()):
            await purse.tidy()
