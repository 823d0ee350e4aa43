"""A consumer's lag as the broker sees it, asked on a connection of its own.

A consumer that has stopped fetching cannot tell that it is behind.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from loopledger.producers.kafka import KafkaAddress
from loopledger.workers import telemetry
from loopledger.workers.cluster.topics import ANSWER_SECONDS

LOOK_SECONDS = 1


@dataclass(frozen=True)
class Timeouts:
    session: float = 10  # of silence, before the group gives a member's partitions to the others
    stalled: float = telemetry.STALLED_AFTER_SECONDS  # of lag without progress, before /healthz fails

    @property
    def heartbeat(self) -> float:
        """Also how soon a member hears of a rebalance."""
        return min(self.session / 4, 1)


class Contact:
    """Whether something was heard from lately."""

    def __init__(self, what: str, patience: float) -> None:
        self._what = what
        self._patience = patience
        self._heard: float | None = None

    def heard(self) -> None:
        self._heard = time.monotonic()

    @property
    def problem(self) -> str | None:
        if self._heard is None:
            return f"no contact with {self._what} yet"
        seconds = time.monotonic() - self._heard
        return f"no contact with {self._what} for {seconds:.0f} s" if seconds > self._patience else None


class GroupLag:
    """Of the partitions that this process owns. `owned` gives None until it has joined its group."""

    def __init__(
        self,
        address: KafkaAddress,
        group: str,
        topics: Iterable[str],
        owned: Callable[[], Collection[TopicPartition] | None],
        patience: float,
    ) -> None:
        self._address = address
        self._group = group
        self._owned = owned
        self._contact = Contact(f"the Kafka group {group}", patience)
        self._backlogs = {address.topic(name): telemetry.Backlog(name, patience) for name in topics}
        self._committed: dict[TopicPartition, int | None] = {}

    @property
    def problem(self) -> str | None:
        stalled = (backlog.problem for backlog in self._backlogs.values())
        return self._contact.problem or "\n".join(filter(None, stalled)) or None

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            # It subscribes to nothing, so it never joins the group.
            client = AIOKafkaConsumer(
                **self._address.connection(),
                client_id="loopledger-lag",
                group_id=self._group,
                enable_auto_commit=False,
                isolation_level="read_committed",
            )
            try:
                await asyncio.wait_for(client.start(), ANSWER_SECONDS)
                while True:
                    async with asyncio.timeout(ANSWER_SECONDS):
                        await self._look(client)
                    await asyncio.sleep(LOOK_SECONDS)
            except (KafkaError, OSError):
                telemetry.ERRORS.labels("kafka").inc()
            finally:
                await client.stop()
            await asyncio.sleep(LOOK_SECONDS)

    async def _look(self, client: AIOKafkaConsumer) -> None:
        if (owned := self._owned()) is None:
            return
        committed = {partition: await client.committed(partition) for partition in owned}
        first, end = await client.beginning_offsets(owned), await client.end_offsets(owned)
        for topic, backlog in self._backlogs.items():
            ours = [partition for partition in owned if partition.topic == topic]
            if any(committed[each] != self._committed.get(each, committed[each]) for each in ours):
                backlog.progressed()
            backlog.waiting(sum(max(end[each] - max(committed[each] or 0, first[each]), 0) for each in ours))
        self._committed = committed
        self._contact.heard()
