"""The writer's loop: read, insert, wake the workers, and only then commit."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from loopledger.config.project import Project
from loopledger.ledger.store import Store
from loopledger.producers.kafka import KafkaAddress
from loopledger.schemas.errors import LedgerError
from loopledger.workers import telemetry
from loopledger.workers.cluster import topics
from loopledger.workers.cluster.batches import Batches
from loopledger.workers.cluster.lag import GroupLag, Timeouts
from loopledger.workers.cluster.waiting import insist
from loopledger.workers.cluster.wakeups import Waker

log = logging.getLogger(__name__)

T = TypeVar("T")

BATCH_BYTES = 16 * 2**20
BATCH_MESSAGES = 50_000
MESSAGES_PER_READ = 64  # the client counts messages, not bytes, and each may hold a megabyte
IDLE_MS = 1000
BATCH_SECONDS = 0.2  # between batches that are not full: every insert makes a part for ClickHouse to merge


class KafkaWriter:
    """Any number can share a group. What one stored and did not commit, the next stores again."""

    def __init__(
        self, store: Store, project: Project, default_project: str, address: KafkaAddress, timeouts: Timeouts
    ) -> None:
        self._batches = Batches(store, project, default_project, address)
        self._address = address
        self._timeouts = timeouts
        self._group = f"{address.prefix}.writers"
        self._waker = Waker(address)
        self._joined: AIOKafkaConsumer | None = None
        self._next_batch_at = 0.0
        self._storing = asyncio.Lock()
        self._stopping = False
        self._stopped = asyncio.Event()
        self._lag = GroupLag(address, self._group, topics.INPUT, self._owned, timeouts.stalled)

    @property
    def problem(self) -> str | None:
        return self._lag.problem

    def jobs(self) -> list[Coroutine[Any, Any, None]]:
        """They run until cancelled."""
        return [self._run(), self._lag.run()]

    async def drain(self, seconds: float) -> None:
        """Finishes the batch in hand, commits it, and leaves the group."""
        self._stopping = True
        with suppress(TimeoutError):
            await asyncio.wait_for(self._storing.acquire(), seconds)
            await asyncio.wait_for(self._stopped.wait(), seconds / 4)  # a commit waits for a dead broker

    def _owned(self) -> set[TopicPartition] | None:
        return self._joined.assignment() if self._joined else None

    async def _run(self) -> None:
        async with aclosing(self._waker):
            while not self._stopping:
                try:
                    await self._consume()
                except errors.KafkaError as error:
                    # A failed read may have moved positions past messages that it never returned.
                    log.warning("reading again from the last commit: %s", error)
                    telemetry.ERRORS.labels("kafka").inc()
                    await asyncio.sleep(1)
        self._stopped.set()

    async def _consume(self) -> None:
        consumer = AIOKafkaConsumer(
            *map(self._address.topic, topics.INPUT),
            **self._address.connection(),
            client_id="loopledger-writer",
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # any other choice passes over lost messages in silence
            isolation_level="read_committed",
            session_timeout_ms=int(self._timeouts.session * 1000),
            heartbeat_interval_ms=int(self._timeouts.heartbeat * 1000),
            request_timeout_ms=int((self._timeouts.session + 30) * 1000),
            max_poll_interval_ms=2**31 - 1,  # waiting for ClickHouse is no reason to leave the group
            metadata_max_age_ms=topics.METADATA_MS,
            fetch_max_bytes=BATCH_BYTES // 2,
        )
        try:
            await consumer.start()
            self._joined = consumer
            while not self._stopping:
                await self._move_batch(consumer)
        finally:
            self._joined = None
            await _stop(consumer)

    async def _move_batch(self, consumer: AIOKafkaConsumer) -> None:
        messages = await self._read(consumer)
        if self._stopping:
            return
        if messages:
            self._next_batch_at = time.monotonic() + BATCH_SECONDS
            async with self._storing:
                runs = await _in_ledger(self._batches.store, messages)
                await self._waker.wake(topics.ITERATIONS, runs)
        # Positions, not the messages' offsets: a transaction's marker takes an offset too. A rebalance
        # puts positions back to the last commit, so none is ever ahead of the ledger.
        with suppress(errors.CommitFailedError):
            await consumer.commit()

    async def _read(self, consumer: AIOKafkaConsumer) -> list[ConsumerRecord]:
        """Up to a batch. It waits for the first message, and for more until the next batch is due."""
        messages: list[ConsumerRecord] = []
        size = 0
        while size < BATCH_BYTES and len(messages) < BATCH_MESSAGES:
            wait_ms = max(self._next_batch_at - time.monotonic(), 0) * 1000 if messages else IDLE_MS
            try:
                read = await consumer.getmany(timeout_ms=wait_ms, max_records=MESSAGES_PER_READ)
            except errors.NoOffsetForPartitionError as error:
                consumer.seek(error.args[0], 0)
                continue
            except errors.OffsetOutOfRangeError as error:
                await self._move_to_oldest(consumer, *error.args[0].popitem())
                continue
            if not read:
                break
            for part in read.values():
                messages += part
                size += sum([message.serialized_value_size for message in part])
        return messages

    async def _move_to_oldest(self, consumer: AIOKafkaConsumer, partition: TopicPartition, due: int) -> None:
        oldest = (await consumer.beginning_offsets([partition]))[partition]
        name = f"{partition.topic} partition {partition.partition}"
        if due < oldest:
            await _in_ledger(self._batches.record_lost, partition, due, oldest - 1)
            log.error("offsets %d to %d of %s expired unread; see lost_ranges", due, oldest - 1, name)
            telemetry.ERRORS.labels("lost_range").inc()
        else:
            log.error("%s ends before offset %d, which was due; reading it again from its start", name, due)
            telemetry.ERRORS.labels("kafka").inc()
        consumer.seek(partition, oldest)


async def _stop(consumer: AIOKafkaConsumer) -> None:
    """With the broker down, `stop` may hang, or raise a stray CancelledError and leave its connections."""
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(consumer.stop(), return_exceptions=True), 2)
    await consumer._client.close()


async def _in_ledger(call: Callable[..., T], *arguments: Any) -> T:
    """No refusal, such as of a changed password, is a reason to drop events: /healthz tells of the stall."""
    return await insist("ledger", partial(asyncio.to_thread, call, *arguments), despite=LedgerError)
