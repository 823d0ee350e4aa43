"""Stores a batch of Kafka messages. It can be repeated, whole or in part, without counting twice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from aiokafka import ConsumerRecord, TopicPartition

from loopledger.config.project import Project
from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import EXCERPT_BYTES, Checked
from loopledger.ledger.spans import store_values
from loopledger.ledger.store import Store, now_us
from loopledger.ledger.writer import Writer
from loopledger.producers.kafka import KafkaAddress
from loopledger.schemas.events import RunKey
from loopledger.workers import telemetry
from loopledger.workers.cluster import refusals, topics

_LOST_COLUMNS = ("topic", "partition", "first_offset", "last_offset", "noticed_us")


class Batches:
    """Blocks, and raises the store's errors."""

    def __init__(self, store: Store, project: Project, default_project: str, address: KafkaAddress) -> None:
        self._writer = Writer(store)
        self._checker = project.checker(default_project)
        self._address = address

    def store(self, messages: Iterable[ConsumerRecord]) -> list[RunKey]:
        """Returns the runs that got events."""
        by_topic = defaultdict(list)
        refused: dict[tuple[str, str], list[Rejection]] = defaultdict(list)  # by project and origin
        for message in messages:
            if message.value and not message.value.isspace():
                by_topic[message.topic].append(message)
            else:
                refused[self._source(message)].append(self._rejection(message, "the message is empty"))
        checked = self._check(by_topic[self._address.topic(topics.EVENTS)], refused)
        self._read_refusals(by_topic[self._address.topic(topics.REJECTED)], refused)
        for (project, origin), rejections in refused.items():
            self._writer.reject(project, origin, rejections)
        if spans := by_topic[self._address.topic(topics.SPANS)]:
            store_values(self._writer.store, [message.value for message in spans], self._checker.masker)
        runs = list(self._writer.append(checked).runs) if checked.events else []
        telemetry.EVENTS.inc(len(checked.events))
        telemetry.REJECTED.inc(sum(map(len, refused.values())))
        return runs

    def record_lost(self, partition: TopicPartition, first: int, last: int) -> None:
        self._writer.store.insert("lost_range_log", _LOST_COLUMNS, [(*partition, first, last, now_us())])

    def _check(
        self, messages: Sequence[ConsumerRecord], refused: dict[tuple[str, str], list[Rejection]]
    ) -> Checked:
        checked = self._checker.check(b"\n".join([message.value for message in messages]))
        if checked.rejections:  # again, one by one, to say where each bad line was
            checked = Checked()
            for message in messages:
                checked.extend(own := self._checker.check(message.value))
                refused[self._source(message)] += [
                    Rejection(f"{_place(message)}, {place}", reason, excerpt)
                    for place, reason, excerpt in own.rejections
                ]
        return checked

    def _read_refusals(
        self, messages: Sequence[ConsumerRecord], refused: dict[tuple[str, str], list[Rejection]]
    ) -> None:
        for message in messages:
            try:
                refusal = refusals.decode(self._checker.masker.mask(message.value))
            except (ValueError, RecursionError):
                refused[self._source(message)].append(self._rejection(message, "no gateway wrote this"))
            else:
                refused[refusal.project, refusal.origin] += refusal.rejections

    def _source(self, message: ConsumerRecord) -> tuple[str, str]:
        return self._checker.project, f"Kafka {message.topic}"

    def _rejection(self, message: ConsumerRecord, reason: str) -> Rejection:
        excerpt = self._checker.masker.mask(message.value or b"")[:EXCERPT_BYTES]
        return Rejection(_place(message), reason, excerpt.decode(errors="replace"))


def _place(message: ConsumerRecord) -> str:
    return f"partition {message.partition}, offset {message.offset}"
