"""Group commit: requests that arrive while one insert runs share the next."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from loopledger.workers.telemetry import Backlog

Item = TypeVar("Item")
Result = TypeVar("Result")

GROUP_BYTES = 16 * 2**20


class GroupCommit(Generic[Item, Result]):
    """`commit` gives a result per item. If it raises, each of the group's callers gets the error."""

    def __init__(self, name: str, commit: Callable[[list[Item]], Awaitable[Sequence[Result]]]) -> None:
        self.backlog = Backlog(name)
        self._commit = commit
        self._waiting: list[tuple[Item, int, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(self, item: Item, size: int) -> Result:
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, size, answer))
        self.backlog.waiting(len(self._waiting))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            count, size = 0, 0
            while count < len(self._waiting) and size < GROUP_BYTES:
                size += self._waiting[count][1]
                count += 1
            items, _, answers = zip(*self._waiting[:count], strict=True)
            try:
                results = await self._commit(list(items))
            except Exception as error:
                for answer in answers:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                self.backlog.progressed()
                for answer, result in zip(answers, results, strict=True):
                    if not answer.done():
                        answer.set_result(result)
            del self._waiting[:count]
            self.backlog.waiting(len(self._waiting))
