"""Loads what the readers yield, and scores it."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import msgspec

from loopledger.ingest.items import Draft, Item, Lines, ReadOptions, Rejection
from loopledger.ingest.lines import EXCERPT_BYTES, Checked
from loopledger.ledger.writer import Writer
from loopledger.schemas.events import RunKey
from loopledger.workers.runner import Runner, Tally

BATCH_BYTES = 8 * 2**20
DRAFTS_AT_ONCE = 500

_encode_lines = msgspec.json.Encoder().encode_lines


@dataclass
class Imported:
    events: int = 0
    rejected: int = 0
    erased: int = 0
    runs: set[RunKey] = field(default_factory=set)
    tally: Tally = field(default_factory=Tally)


class Importer:
    """Scores one batch on a second thread while it reads and stores the next. Call `finish` last."""

    def __init__(
        self, runner: Runner, options: ReadOptions, on_rejection: Callable[[str, Rejection], None]
    ) -> None:
        self._runner = runner
        self._project = options.project
        self._on_rejection = on_rejection
        self._writer = Writer(runner.store, runner.clock)
        self._checker = runner.project.checker(options.project)
        self._native_checker = replace(self._checker, labels=options.labels)
        self._imported = Imported()
        self._batch = Checked()
        self._batch_bytes = 0
        self._revisit: set[RunKey] = set()
        self._scorer = ThreadPoolExecutor(1, "scorer")
        self._scoring: Future[Tally] | None = None
        runner.active(options.project)

    def load(self, origin: str, items: Iterable[Item]) -> None:
        """If the reader raises, what it yielded before is kept."""
        drafts: list[Draft] = []
        rejections: list[Rejection] = []
        try:
            for item in items:
                if isinstance(item, Lines):
                    rejections += self._add(self._native_checker.check(*item), len(item.data))
                elif isinstance(item, Draft):
                    drafts.append(item)
                else:
                    mask = self._checker.masker.mask_text
                    rejections.append(
                        Rejection(item.place, mask(item.reason), mask(item.excerpt)[:EXCERPT_BYTES])
                    )
                if len(drafts) >= DRAFTS_AT_ONCE:
                    rejections += self._build(drafts)
                    drafts = []
                if len(rejections) >= 10_000:
                    self._reject(origin, rejections)
                    rejections = []
        finally:
            self._reject(origin, rejections + self._build(drafts))

    def finish(self) -> Imported:
        with self._scorer:
            self._flush()
            self._await_scoring()
        revisited = self._runner.refresh(self._revisit)
        self._imported.tally.add(revisited)
        return self._imported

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
        self._batch_bytes += size
        if self._batch_bytes >= BATCH_BYTES:
            self._flush()
        return checked.rejections

    def _reject(self, origin: str, rejections: list[Rejection]) -> None:
        self._writer.reject(self._project, origin, rejections)
        self._imported.rejected += len(rejections)
        for rejection in rejections:
            self._on_rejection(origin, rejection)

    def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, Checked(), 0
        if not batch.events:
            return
        written = self._writer.append(batch)
        imported = self._imported
        imported.events += len(batch.events)
        imported.erased += written.erased
        # A run that is spread over the input waits for the end, or it would be folded once a batch.
        self._revisit |= written.runs.keys() & imported.runs
        new = written.runs.keys() - imported.runs
        imported.runs |= new
        self._await_scoring()
        self._scoring = self._scorer.submit(self._runner.refresh, new, [written])

    def _await_scoring(self) -> None:
        if self._scoring is not None:
            scoring, self._scoring = self._scoring, None
            self._imported.tally.add(scoring.result())
