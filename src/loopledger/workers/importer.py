"""Loads what the readers yield, and scores it."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import msgspec

from loopledger.ingest.items import Draft, Item, Lines, ReadOptions, Rejection, SentSpan
from loopledger.ingest.lines import EXCERPT_BYTES, Checked
from loopledger.ingest.otlp.intake import Intake
from loopledger.ledger.spans import Waiting, store_spans
from loopledger.ledger.writer import Writer, Written
from loopledger.schemas.errors import InputError
from loopledger.schemas.events import RunKey
from loopledger.schemas.limits import MAX_REJECTIONS
from loopledger.workers import traces
from loopledger.workers.runner import Runner, Tally

BATCH_BYTES = 8 * 2**20
DRAFTS_AT_ONCE = 500
SCORED_AT_ONCE = 2  # so that one computes while the other waits for ClickHouse

_encode_lines = msgspec.json.Encoder().encode_lines


@dataclass
class Imported:
    events: int = 0
    rejected: int = 0
    erased: int = 0
    runs: set[RunKey] = field(default_factory=set)
    tally: Tally = field(default_factory=Tally)


class Importer:
    """Scores batches on other threads while it reads and stores the next. Call `finish` last."""

    def __init__(
        self, runner: Runner, options: ReadOptions, on_rejection: Callable[[str, Rejection], None]
    ) -> None:
        self._runner = runner
        self._project = options.project
        self._on_rejection = on_rejection
        self._writer = Writer(runner.store, runner.clock)
        self._checker = runner.project.checker(options.project)
        self._native_checker = replace(self._checker, labels=options.labels)
        masked_fields = runner.project.file.masking.fields
        self._spans = Intake(options.project, self._checker.masker, masked_fields, options.labels)
        self._trace_bytes: Counter[str] = Counter()
        self._good = 0  # events and spans
        self._imported = Imported()
        self._batch = Checked()
        self._batch_bytes = 0
        self._revisit: set[RunKey] = set()
        self._scorer = ThreadPoolExecutor(SCORED_AT_ONCE, "scorer")
        self._scoring: deque[Future[Tally]] = deque()
        runner.active(options.project)

    def load(self, origin: str, items: Iterable[Item]) -> None:
        """If the reader raises, what it yielded before is kept."""
        drafts: list[Draft] = []
        draft_bytes = 0
        rejections: list[Rejection] = []
        good_before, rejected_before = self._good, self._imported.rejected
        try:
            for item in items:
                if isinstance(item, SentSpan):
                    rejections += self._add_span(item)
                elif isinstance(item, Lines):
                    rejections += self._add(self._native_checker.check(*item), len(item.data))
                elif isinstance(item, Draft):
                    drafts.append(item)
                    draft_bytes += item.size
                else:
                    mask = self._checker.masker.mask_text
                    rejections.append(
                        Rejection(item.place, mask(item.reason), mask(item.excerpt)[:EXCERPT_BYTES])
                    )
                if len(drafts) >= DRAFTS_AT_ONCE or draft_bytes >= BATCH_BYTES:
                    rejections += self._build(drafts)
                    drafts, draft_bytes = [], 0
                if len(rejections) >= 10_000:
                    self._reject(origin, rejections)
                    rejections = []
                    bad = self._imported.rejected - rejected_before
                    if bad > max(MAX_REJECTIONS, self._good - good_before):
                        raise InputError(
                            f"{origin}: over {MAX_REJECTIONS:,} parts were rejected, which is more than "
                            "were good; the rest was not read"
                        )
        finally:
            self._reject(origin, rejections + self._build(drafts) + self._store_spans())

    def finish(self) -> Imported:
        """Traces are mapped only now, since one may be spread over several files."""
        with self._scorer:
            self._flush()
            self._map_traces()
            self._await_scoring()
        revisited = self._runner.refresh(self._revisit)
        self._imported.tally.add(revisited)
        return self._imported

    def _add_span(self, span: SentSpan) -> list[Rejection]:
        self._spans.add(span)
        return self._store_spans() if self._spans.size >= BATCH_BYTES else []

    def _store_spans(self) -> list[Rejection]:
        checked = self._spans.take()
        store_spans(self._runner.store, [checked], self._runner.clock())
        self._good += checked.count
        for (_, trace_id), piece in checked.pieces.items():
            self._trace_bytes[trace_id] += piece.size
        return checked.rejections

    def _map_traces(self) -> None:
        mapper, imported = traces.Mapper(self._runner), self._imported
        waiting = (Waiting(self._project, *trace) for trace in self._trace_bytes.items())
        for batch in traces.batches(waiting):
            settled = mapper.settle(batch)
            self._report(traces.ORIGIN, settled.rejections)
            imported.events += settled.events
            imported.erased += settled.erased
            for written in settled.written:
                self._score(written)
        mapper.clear()

    def _build(self, drafts: list[Draft]) -> list[Rejection]:
        rejections = []
        times = self._writer.first_seen(self._project, [draft.key for draft in drafts]) if drafts else []
        for draft, time in zip(drafts, times, strict=True):
            data = _encode_lines(draft.build(time))
            refused = self._add(self._checker.check(data), len(data))
            rejections += [rejection._replace(place=draft.place) for rejection in refused]
        return rejections

    def _add(self, checked: Checked, size: int) -> list[Rejection]:
        self._batch.extend(checked)
        self._good += len(checked.events)
        self._batch_bytes += size
        if self._batch_bytes >= BATCH_BYTES:
            self._flush()
        return checked.rejections

    def _reject(self, origin: str, rejections: list[Rejection]) -> None:
        self._writer.reject(self._project, origin, rejections)
        self._report(origin, rejections)

    def _report(self, origin: str, rejections: list[Rejection]) -> None:
        self._imported.rejected += len(rejections)
        for rejection in rejections:
            self._on_rejection(origin, rejection)

    def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, Checked(), 0
        if not batch.events:
            return
        written = self._writer.append(batch)
        self._imported.events += len(batch.events)
        self._imported.erased += written.erased
        self._score(written)

    def _score(self, written: Written) -> None:
        imported = self._imported
        # A run that is spread over the input waits for the end, or it would be folded once a batch.
        self._revisit |= written.runs.keys() & imported.runs
        new = written.runs.keys() - imported.runs
        imported.runs |= new
        self._await_scoring(SCORED_AT_ONCE - 1)
        self._scoring.append(self._scorer.submit(self._runner.refresh, new, [written]))

    def _await_scoring(self, leaving: int = 0) -> None:
        while len(self._scoring) > leaving:
            self._imported.tally.add(self._scoring.popleft().result())
