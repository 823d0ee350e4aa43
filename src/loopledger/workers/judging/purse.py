"""One process's share of a budget. A call starts only once the most that it can cost is set aside."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any

from loopledger.ledger.spend import Holder, Others

InThread = Callable[..., Awaitable[Any]]

SPARE = 1.5  # of the calls at hand, so that most calls need no write
GLANCE_SECONDS = 0.25


class Purse:
    """The ledger holds a claim that covers what was spent and set aside, so a kill frees no money."""

    def __init__(self, holder: Holder, account: str, limit: float, in_thread: InThread) -> None:
        self.calls = 0  # in flight
        self._holder = holder
        self._account = account
        self._limit = limit
        self._in_thread = in_thread
        self._spent = self._reserved = self._waiting = self._claimed = 0.0
        self._written = (0.0, 0.0)
        self._others, self._others_read_at = Others(0, False), -GLANCE_SECONDS
        self._turn = asyncio.Lock()

    async def reserve(self, usd: float) -> bool:
        """Waits while calls in flight, here or elsewhere, may yet leave room. False if none is left."""
        self._waiting += usd
        try:
            async with self._turn:
                while self._spent + self._reserved + usd > self._claimed:
                    if time.monotonic() - self._others_read_at > GLANCE_SECONDS:
                        await self._read_others()
                    if self._spent + self._reserved + usd <= self._limit - self._others.claimed_usd:
                        await self._claim_more()
                        continue
                    hopeless = not self.calls and not self._others.may_give_back
                    await self._write(self._spent + self._reserved)
                    if hopeless or self._spent + usd > self._limit:
                        return False
                    await asyncio.sleep(0.02)
                self._reserved += usd
                self.calls += 1
                return True
        finally:
            self._waiting = round(self._waiting - usd, 12)

    def settle(self, reserved_usd: float, spent_usd: float) -> None:
        self.calls -= 1
        self._reserved = self._reserved - reserved_usd if self.calls else 0
        self._spent += spent_usd

    async def tidy(self) -> None:
        """Give back what is not needed, and show that this process lives."""
        async with self._turn:
            needed = min(self._claimed, self._spent + SPARE * (self._reserved + self._waiting))
            await self._write(max(needed, self._spent + self._reserved), again=bool(self.calls))

    async def _claim_more(self) -> None:
        before = self._claimed
        wanted = self._spent + SPARE * (self._reserved + self._waiting)
        await self._write(min(wanted, self._limit - self._others.claimed_usd))
        await self._read_others()
        if self._claimed > self._limit - self._others.claimed_usd:  # another claimed at the same moment
            await self._write(before)
            await asyncio.sleep(random.uniform(0, GLANCE_SECONDS))

    async def _read_others(self) -> None:
        self._others = await self._in_thread(self._holder.others_dollars, self._account)
        self._others_read_at = time.monotonic()

    async def _write(self, claimed: float, again: bool = False) -> None:
        self._claimed = claimed
        if again or self._written != (self._spent, claimed):
            self._written = self._spent, claimed
            await self._in_thread(self._holder.claim_dollars, self._account, *self._written)
