"""Messages that name runs to look at. One that is lost only delays its work until the next sweep."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from zlib import crc32

import msgspec

from loopledger.producers.kafka import KafkaAddress, KafkaSender
from loopledger.producers.transport import NotDelivered
from loopledger.schemas.events import RunKey
from loopledger.workers import telemetry
from loopledger.workers.cluster.topics import ANSWER_SECONDS

log = logging.getLogger(__name__)

# Faust's cost is per message, so runs share keys, and one message names many of them.
KEYS = 256
RUNS_PER_MESSAGE = 64  # with the longest ids, still under a broker's limit


class WakeUp(msgspec.Struct):
    runs: list[RunKey]
    swept: bool = False  # found by a sweep, so it gives way to live work


decode = msgspec.json.Decoder(WakeUp).decode


def key_of(run: RunKey) -> bytes:
    """Always the same for a run, which therefore has one owner."""
    return b"%d" % (crc32(run.run_id.encode()) % KEYS)


def messages(runs: Iterable[RunKey], swept: bool = False) -> Iterator[tuple[bytes, bytes]]:
    by_key = defaultdict(list)
    for run in runs:
        by_key[key_of(run)].append(run)
    for key, named in by_key.items():
        for start in range(0, len(named), RUNS_PER_MESSAGE):
            yield key, msgspec.json.encode(WakeUp(named[start : start + RUNS_PER_MESSAGE], swept))


class Waker:
    def __init__(self, address: KafkaAddress) -> None:
        self._address = address
        self._sender = KafkaSender(address, ANSWER_SECONDS)

    async def wake(self, topic: str, runs: Iterable[RunKey], swept: bool = False) -> None:
        """Returns once Kafka has the wake-ups, or has failed to take them."""
        try:
            if batch := list(messages(runs, swept)):
                await self._sender.send(self._address.topic(topic), batch)
        except NotDelivered as error:
            log.warning("leaving work to the sweep: %s", error)
            telemetry.ERRORS.labels("kafka").inc()

    async def aclose(self) -> None:
        await self._sender.close()
