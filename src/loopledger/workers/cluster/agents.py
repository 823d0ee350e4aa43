"""The Faust application: an agent per topic of wake-ups.

An agent only hands runs to its lane, and never waits. Faust commits past unfinished messages, so a commit
here does not mean that the work is done: the ledger knows what is owed.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, Callable, Mapping
from typing import Any

import faust
from aiokafka import TopicPartition

from loopledger.producers.kafka import KafkaAddress
from loopledger.schemas.events import RunKey
from loopledger.workers import telemetry
from loopledger.workers.cluster import topics, wakeups
from loopledger.workers.cluster.lag import Timeouts

log = logging.getLogger(__name__)

Lane = Callable[[wakeups.WakeUp], None]


class _App(faust.App):
    """It has no tables and sends nothing, so it needs neither a folder nor a producer."""

    logger = logging.getLogger("faust")  # else its chatter counts as ours

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc,valid-type]
        enable_kafka_producer = False

    async def on_first_start(self) -> None: ...


class Agents:
    """`lanes` are by topic. `on_assigned` is called after each rebalance."""

    def __init__(
        self,
        address: KafkaAddress,
        timeouts: Timeouts,
        lanes: Mapping[str, Lane],
        on_assigned: Callable[[], None],
    ) -> None:
        self.group = f"{address.prefix}.workers"
        self.owned: set[TopicPartition] | None = None  # until it has joined the group
        self._address = address
        self._timeouts = timeouts
        self._lanes = lanes
        self._on_assigned = on_assigned
        self._stopping = False
        self._app = self._new_app()

    def owns(self, topic: str, run: RunKey) -> bool:
        name = self._address.topic(topic)
        return (name, self._app.consumer.key_partition(name, wakeups.key_of(run))) in (self.owned or ())

    async def run(self) -> None:
        """Until stopped. Faust ends for good at errors that pass, such as a failed commit: start it anew."""
        while True:
            try:
                await self._app.start()
                await self._app.wait_until_stopped()
            except Exception as error:
                self._app.crash_reason = error
            self.owned = None
            if self._stopping:
                return
            log.warning("starting the agents again: %r", self._app.crash_reason)
            telemetry.ERRORS.labels("kafka").inc()
            await self._app.stop()
            await asyncio.sleep(1)
            self._app = self._new_app()

    async def stop(self) -> None:
        """Commits and leaves the group. With the broker down, it waits for it."""
        self._stopping = True
        await self._app.stop()

    def _new_app(self) -> faust.App:
        app = _App(
            self.group,
            env={},  # else variables meant for other programs, such as BROKER_URL, override these
            broker=[f"kafka://{server}" for server in self._address.servers],
            broker_client_id="loopledger-worker",
            broker_credentials=_credentials(self._address.connection()),
            broker_session_timeout=self._timeouts.session,
            broker_rebalance_timeout=self._timeouts.session,
            broker_heartbeat_interval=self._timeouts.heartbeat,
            broker_request_timeout=self._timeouts.session + 30,
            broker_commit_interval=1,
            consumer_metadata_max_age_ms=topics.METADATA_MS,
            stream_wait_empty=False,
            table_standby_replicas=0,  # which picks Kafka's plain round-robin assignor
            topic_allow_declare=False,
            topic_disable_leader=True,
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
        )
        for topic, lane in self._lanes.items():
            app.agent(app.topic(self._address.topic(topic), allow_empty=True), name=topic)(_agent(lane))
        app.on_partitions_assigned.connect(self._assigned)
        return app

    async def _assigned(self, *_: Any, **__: Any) -> None:
        self.owned = {TopicPartition(*partition) for partition in self._app.consumer.assignment()}
        self._on_assigned()


def _agent(lane: Lane) -> Callable[..., Any]:
    async def agent(stream: AsyncIterable[bytes | None]) -> None:
        async for value in stream:
            try:
                wake_up = wakeups.decode(value or b"")
            except (ValueError, RecursionError):
                log.warning("passing over a message that is no wake-up")
                telemetry.ERRORS.labels("wake_up").inc()
            else:
                lane(wake_up)

    return agent


def _credentials(connection: Mapping[str, Any]) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = connection.get("ssl_context")
    if "sasl_mechanism" in connection:
        return faust.SASLCredentials(
            username=connection["sasl_plain_username"],
            password=connection["sasl_plain_password"],
            mechanism=connection["sasl_mechanism"],
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
