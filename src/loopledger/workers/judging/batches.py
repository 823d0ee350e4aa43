"""Asks through the Message Batches API, at half price. A batch outlives the command that sent it."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import anthropic

from loopledger.evaluators.judge.verdicts import Reply
from loopledger.ledger import spend
from loopledger.ledger.spend import Batched, Call, Holder
from loopledger.schemas.errors import LoopledgerError
from loopledger.workers.judging.asker import Judged, log_calls
from loopledger.workers.judging.claude import Answer, Claude, with_limit
from loopledger.workers.judging.work import Request
from loopledger.workers.runner import Runner

log = logging.getLogger(__name__)

# The API takes 100,000 requests or 256 MB. A kill while one is being sent repeats only that one.
MOST_REQUESTS = 2000
MOST_BYTES = 64 * 2**20
LONGEST_POLL_SECONDS = 60


class Batches:
    """For commands only: its ledger calls block the loop."""

    def __init__(self, runner: Runner) -> None:
        self.claude = Claude(runner.project, batch=True)
        self.judged = Judged()
        self.failures: dict[str, Reply] = {}  # by request
        self._runner = runner
        self._holder = Holder(runner.store)
        retrying = self.claude.client.with_options(max_retries=self.claude.settings.retries)
        self._reads = retrying.messages.batches

    async def submit(self, requests: Iterable[Request], budget: float) -> int:
        """Sends those for which the budget has room at their dearest, and returns how many."""
        group: list[Request] = []
        sent = size = 0
        for request in requests:
            most = self.claude.pricing.at_most(request)
            if request.key in self.failures or most > budget:
                continue
            budget -= most
            group.append(request)
            size += request.size
            if len(group) == MOST_REQUESTS or size > MOST_BYTES:
                sent += await self._send(group)
                group, size = [], 0
        return sent + (await self._send(group) if group else 0)

    async def _send(self, requests: list[Request]) -> int:
        store, now = self._runner.store, self._runner.clock()
        keys = [request.key for request in requests]
        self._holder.claim_requests(keys)
        try:
            elsewhere = self._holder.others_requests(keys, now) | spend.read_replies(store, keys).keys()
            if not (requests := [request for request in requests if request.key not in elsewhere]):
                return 0
            settings = self.claude.settings
            body: Any = [{"custom_id": each.key, "params": with_limit(each, settings)} for each in requests]
            try:
                batch = await self.claude.client.messages.batches.create(requests=body)
            except Exception as error:
                raise self._stopped(error) from None
            erased = self._runner.tombstones.current()
            entries = [
                Batched(each.key, batch.id, *each.origin(now), each.question.suites) for each in requests
            ]
            spend.append_batched(
                store, [each for each in entries if (each.project, each.run_id) not in erased]
            )
        finally:
            self._holder.claim_requests([])
        return len(requests)

    async def collect(self, project: str) -> None:
        """Waits for each batch of the project whose results are not in the ledger, and puts them there."""
        pending: dict[str, dict[str, Batched]] = defaultdict(dict)
        for entry in spend.read_pending(self._runner.store, project):
            pending[entry.batch_id][entry.request] = entry
        for batch_id, entries in pending.items():
            log.info(
                "waiting for batch %s of %d calls; this can be interrupted and resumed",
                batch_id,
                len(entries),
            )
            try:
                answers = await self._results(batch_id, entries)
            except anthropic.NotFoundError:
                answers = {}
            except Exception as error:
                raise self._stopped(error) from None
            lost = Answer(Reply("", f"the API has no result of this call in batch {batch_id}"), cost_usd=None)
            calls = []
            for key, entry in entries.items():
                answer = answers.get(key, lost)
                calls.append(call := answer.enter_in(Call(*entry[:-1], batch_id=batch_id)))
                self.judged.count(call)
                if call.error:
                    self.failures[key] = answer.reply
            log_calls(self._runner, calls)

    async def _results(self, batch_id: str, entries: dict[str, Batched]) -> dict[str, Answer]:
        wait = 0.1
        while (await self._reads.retrieve(batch_id)).processing_status != "ended":
            await asyncio.sleep(wait := min(wait * 1.5, LONGEST_POLL_SECONDS))
        answers = {}
        async for line in await self._reads.results(batch_id):
            if entry := entries.get(line.custom_id):
                if line.result.type == "succeeded":
                    answer = self.claude.read(line.result.message, entry.model, entry.suites)
                else:
                    raw = self.claude.safe(line.result.to_json(indent=None))
                    answer = Answer(Reply(raw, f"the call ended in its batch as {line.result.type}"))
                answers[entry.request] = answer
        return answers

    def _stopped(self, error: Exception) -> LoopledgerError:
        answer = self.claude.failure(error)
        reason = self.claude.lacks or answer.pause or answer.reply.error
        return LoopledgerError(f"the judge stopped: {reason}. No work is lost: run the command again")
