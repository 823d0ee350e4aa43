"""The cluster's topics, and creating them."""

import asyncio
from collections.abc import Collection, Iterable
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from loopledger.producers.kafka import KafkaAddress
from loopledger.producers.transport import NotDelivered
from loopledger.schemas.errors import UsageError

EVENTS = "events"
SPANS = "spans"
REJECTED = "rejected"  # what a gateway refused, on its way to the view of that name
ITERATIONS = "iterations"  # wake-ups for the free evaluators
JUDGE = "judge"  # wake-ups for the paid ones

INPUT = (EVENTS, SPANS, REJECTED)
WAKE_UPS = (ITERATIONS, JUDGE)

PARTITIONS = 12
REPLICAS = 3
ANSWER_SECONDS = 10

# A broker that has just started may not know a topic yet. A group that forms then assigns none of its
# partitions, and consumes nothing until its leader next reads the metadata: by default, in five minutes.
METADATA_MS = 3000

# A wake-up that expires costs nothing: the sweep finds its work.
_AN_HOUR = {"retention.ms": "3600000", "segment.ms": "3600000"}


async def create_topics(address: KafkaAddress, names: Collection[str]) -> None:
    """Creates those that are missing. Raises `NotDelivered` if Kafka cannot be reached."""
    admin = AIOKafkaAdminClient(**address.connection(), client_id="loopledger")
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await admin.start()
            existing = await admin.list_topics()
            if missing := [name for name in names if address.topic(name) not in existing]:
                replicas = min(REPLICAS, len((await admin.describe_cluster())["brokers"]))
                answer = await admin.create_topics([_new_topic(address, name, replicas) for name in missing])
                _check(answer.topic_errors)
    except (errors.KafkaError, OSError) as error:
        raise NotDelivered(f"Kafka: {str(error) or f'no answer in {ANSWER_SECONDS} s'}") from error
    finally:
        await admin.close()


def _new_topic(address: KafkaAddress, name: str, replicas: int) -> NewTopic:
    # With one replica in sync, acks=all would promise no more than acks=1.
    settings = {"min.insync.replicas": str(replicas // 2 + 1), **(_AN_HOUR if name in WAKE_UPS else {})}
    return NewTopic(address.topic(name), 1 if name == REJECTED else PARTITIONS, replicas, None, settings)


def _check(outcomes: Iterable[tuple[Any, ...]]) -> None:
    """The client returns each topic's error, and raises none."""
    for topic, code, *_ in outcomes:
        error = errors.for_code(code)
        if error.retriable:
            raise error(topic)
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise UsageError(f"Kafka refused to create {topic} ({error.message}): create that topic yourself")
