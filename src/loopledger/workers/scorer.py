"""Scores runs in the background of a long-running process, as their wake-ups come."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice

from loopledger.ledger.writer import Written
from loopledger.schemas.errors import LedgerUnavailable, LoopledgerError
from loopledger.schemas.events import RunKey
from loopledger.workers import telemetry
from loopledger.workers.runner import Runner, Tally

log = logging.getLogger(__name__)

EVENTS_IN_HAND = 100_000  # past this, events are read back from the ledger
EVENTS_AHEAD = 30_000  # past this, ingest gives way for a moment, since reading back costs more than waiting
GIVE_WAY_SECONDS = 3  # counted from the start of a refresh, so that a slow one holds nothing up for long
RUNS_WAITING = 1_000_000  # past this, the sweep finds them
RUNS_AT_ONCE = 2000
FAILURES_IN_A_ROW = 8
OLD_RUNS_AT_ONCE = 200  # few, because live work waits behind them

# A refresh folds the whole run, so a long one rests in proportion to its length before the next. Its
# events are then taken many at a time, and it cannot crowd out the other runs.
REST_SECONDS_PER_EVENT = 100e-6


class Scorer:
    """A slow evaluator delays scores, and holds up ingest for at most GIVE_WAY_SECONDS a refresh."""

    def __init__(self, runner: Runner, on_owed: Callable[[set[RunKey]], None] = lambda _: None) -> None:
        self.backlog = telemetry.Backlog("scoring")
        self._runner = runner
        self._on_owed = on_owed
        self._in_hand: list[Written] = []
        self._events_in_hand = 0
        self._woken: dict[RunKey, None] = {}
        self._old: dict[RunKey, None] = {}
        self._resting: set[RunKey] = set()
        self._put_off: set[RunKey] = set()  # woken while resting
        self._scoring = 0
        self._has_work = asyncio.Event()
        self._idle = asyncio.Event()
        self._hand_emptied = asyncio.Event()
        self._emptied_at = 0.0

    async def give_way(self) -> None:
        """For ingest, between inserts. Returns at once, unless scoring is both far behind and moving."""
        if self._events_in_hand >= EVENTS_AHEAD:
            self._hand_emptied.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._emptied_at + GIVE_WAY_SECONDS - time.monotonic()):
                    await self._hand_emptied.wait()

    def take(self, written: Written) -> None:
        """Score the runs that an insert touched."""
        if self._events_in_hand >= EVENTS_IN_HAND:
            self.wake(written.runs)
            return
        self._in_hand.append(written)
        self._events_in_hand += sum(map(len, written.runs.values()))
        self._signal()

    def wake(self, keys: Iterable[RunKey]) -> None:
        self._woken.update(dict.fromkeys(islice(keys, max(RUNS_WAITING - len(self._woken), 0))))
        self._signal()

    def catch_up(self, keys: Iterable[RunKey]) -> None:
        """Like `wake`, for what a sweep found: it gives way to live work."""
        self._old.update(dict.fromkeys(islice(keys, max(RUNS_WAITING - len(self._old), 0))))
        self._signal()

    async def settled(self) -> None:
        """Returns when all that was woken so far is scored."""
        self._signal()
        await self._idle.wait()

    async def run(self) -> None:
        """Until cancelled. It outlasts an outage of the ledger."""
        while True:
            await self._has_work.wait()
            in_hand, self._in_hand, self._events_in_hand = self._in_hand, [], 0
            self._hand_emptied.set()
            self._emptied_at = time.monotonic()
            keys = {key for written in in_hand for key in written.runs}
            keys.update(_pop(self._woken, RUNS_AT_ONCE), _pop(self._old, OLD_RUNS_AT_ONCE))
            self._put_off |= keys & self._resting
            keys -= self._resting
            self._scoring = len(keys)
            self._report()
            if not keys:
                if not (self._woken or self._old):
                    self._has_work.clear()
                    if not self._put_off:
                        self._idle.set()
                continue
            try:
                tally = await asyncio.to_thread(_refresh, self._runner, keys, in_hand)
            except LedgerUnavailable as error:
                log.warning("scoring waits for the ledger: %s", error)
                telemetry.ERRORS.labels("ledger").inc()
                self.wake(keys)
                await asyncio.sleep(1)
            else:
                self.backlog.progressed()
                telemetry.count(tally)
                self._on_owed(tally.owed)
                for key, events in tally.long_runs.items():
                    self._resting.add(key)
                    asyncio.get_running_loop().call_later(
                        events * REST_SECONDS_PER_EVENT, self._end_rest, key
                    )

    def _end_rest(self, key: RunKey) -> None:
        self._resting.discard(key)
        if key in self._put_off:
            self._put_off.discard(key)
            self.wake([key])

    def _signal(self) -> None:
        self._idle.clear()
        self._has_work.set()
        self._report()

    def _report(self) -> None:
        in_hand = sum([len(written.runs) for written in self._in_hand])
        self.backlog.waiting(self._scoring + in_hand + len(self._woken) + len(self._old) + len(self._put_off))


def _pop(queue: dict[RunKey, None], most: int) -> list[RunKey]:
    keys = list(islice(queue, most))
    for key in keys:
        del queue[key]
    return keys


def _refresh(runner: Runner, keys: Collection[RunKey], in_hand: Sequence[Written]) -> Tally:
    """A run that cannot be scored holds up no other. It stays owed, and each sweep tries it again.

    If one run after another fails, the fault is not theirs, and all of them wait.
    """
    tally, failures, groups = Tally(), 0, [list(keys)]
    while groups:
        group = groups.pop()
        try:
            tally.add(runner.refresh(group, in_hand))
        except LedgerUnavailable:
            raise
        except Exception as error:
            if len(group) > 1:
                groups += group[::2], group[1::2]
                continue
            failures += 1
            if failures == FAILURES_IN_A_ROW and not tally.runs:
                raise LedgerUnavailable(f"no run can be scored: {error}") from error
            log.error("cannot score %r: %s", *group, error, exc_info=not isinstance(error, LoopledgerError))
            telemetry.ERRORS.labels("scoring").inc()
    return tally
