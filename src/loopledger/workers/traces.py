"""Maps the traces whose spans have stopped coming, and appends their events.

The order makes a kill harmless: log the trace, append its events, and only then let go of its spans.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import Checked
from loopledger.ingest.otlp.mapping import Mapped, Rules, map_trace
from loopledger.ingest.otlp.revisions import History, Line, outline
from loopledger.ingest.otlp.span import Span
from loopledger.ingest.otlp.tree import distinct
from loopledger.ledger import spans as ledger
from loopledger.ledger.erasure import erase
from loopledger.ledger.spans import ERASED, Logged, Waiting
from loopledger.ledger.writer import Writer, Written
from loopledger.schemas.errors import LoopledgerError
from loopledger.schemas.events import RunKey, ScoreRecorded
from loopledger.workers.runner import Runner

log = logging.getLogger(__name__)

ORIGIN = "OTLP"
UNMAPPABLE = "it cannot be mapped, which is a fault in loopledger; its spans are kept for a later release"
MAX_TRACE_BYTES = 2**30  # a trace is mapped in memory
TOO_LARGE = f"its spans are over the limit of {MAX_TRACE_BYTES >> 30} GiB for one trace"
BATCH_BYTES = 12 * 2**20
BATCH_TRACES = 5000
TRACES_PER_PASS = 50_000
CLEAR_ROWS = 50_000
CLEAR_SECONDS = 5
BUSY_TRACES = 500  # in one pass
ROUNDS = 3  # two mappers with different rules would never agree

_encode = msgspec.json.Encoder().encode

OnWritten = Callable[[Written], Awaitable[None]]


@dataclass
class Settled:
    """What mapping a batch of traces did."""

    project: str
    written: list[Written] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    runs: set[RunKey] = field(default_factory=set)  # that the traces are in
    events: int = 0  # that the traces map to, new or not
    erased: int = 0  # those of them that belong to erased runs


def batches(traces: Iterable[Waiting]) -> Iterator[list[Waiting]]:
    """Traces of one project, as many as are good to hold in memory."""
    batch: dict[str, list[Waiting]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    for trace in traces:
        project = trace.project
        batch[project].append(trace)
        sizes[project] += trace.bytes
        if sizes[project] >= BATCH_BYTES or len(batch[project]) >= BATCH_TRACES:
            del sizes[project]
            yield batch.pop(project)
    yield from batch.values()


class Mapper:
    """Blocks. Any number may work on one ledger."""

    def __init__(self, runner: Runner) -> None:
        self.settings = settings = runner.project.file.otlp
        self._runner = runner
        self._store = runner.store
        self._writer = Writer(runner.store, runner.clock)
        self._rules = Rules(settings.stages, settings.ignore, settings.filtered)
        self._done: set[int] = set()
        self._cleared = time.monotonic()
        self._unmappable: set[tuple[str, str]] = set()

    def due(self, *, hurry: bool = False) -> list[Waiting]:
        """With `hurry`, a trace that has its root does not wait to settle."""
        now = self._runner.clock()
        settle = 0 if hurry else self.settings.settle_after.total_seconds()
        timeout = self.settings.root_timeout.total_seconds()
        found = ledger.due(
            self._store, now - int(settle * 1e6), now - int(timeout * 1e6), self._done, TRACES_PER_PASS
        )
        return [trace for trace in found if trace[:2] not in self._unmappable]

    def settle(self, batch: list[Waiting]) -> Settled:
        """Map these traces now."""
        project = batch[0].project
        settled = Settled(project)
        changed = self._map([trace.trace_id for trace in batch if trace.bytes <= MAX_TRACE_BYTES], settled)
        for _ in range(ROUNDS):
            # Another mapper may have seen other spans meanwhile. Whichever ends last mends that here.
            if not (contested := ledger.mapped_repeatedly(self._store, project, changed)):
                break
            changed = self._map(contested, Settled(project, settled.written, runs=settled.runs))
        if unchanged := settled.runs.difference(*(written.runs for written in settled.written)):
            # Whoever mapped them may have stopped before they were scored.
            settled.written.append(Written(0, {key: [] for key in unchanged}))
        too_large = [trace.trace_id for trace in batch if trace.bytes > MAX_TRACE_BYTES]
        settled.rejections += [Rejection(f"trace {trace_id}", TOO_LARGE, "") for trace_id in too_large]
        self._writer.reject(project, ORIGIN, settled.rejections)
        if too_large:
            ledger.drop_waiting(self._store, project, too_large)
        return settled

    def clear(self) -> None:
        """Let go of the spans that are mapped."""
        ledger.clear_waiting(self._store, self._done)
        self._done, self._cleared = set(), time.monotonic()

    def should_clear(self, *, is_busy: bool) -> bool:
        """Clearing copies spans that still wait, so it is done seldom, and after a burst."""
        is_time = not is_busy and time.monotonic() - self._cleared >= CLEAR_SECONDS
        return len(self._done) >= (1 if is_time else CLEAR_ROWS)

    def _map(self, trace_ids: Collection[str], settled: Settled) -> list[str]:
        """Returns the traces for which something was written."""
        project = settled.project
        waiting: dict[str, list[tuple[int, list[Span]]]] = defaultdict(list)
        for row in ledger.read_waiting(self._store, project, trace_ids):
            waiting[row[1][0].trace_id].append(row)
        logged = ledger.read_logged(self._store, project, trace_ids)
        earlier = ledger.read_events(self._store, project, logged)
        erased, now = self._writer.tombstones.current(), self._runner.clock()
        rows: list[Logged] = []
        changes: dict[str, list[Line]] = {}
        done: set[int] = set()
        exposed = []  # traces that had made a run of their own, and now turn out to be of an erased one
        for trace_id in waiting.keys() | logged.keys():
            pieces, before = waiting.get(trace_id, ()), logged.get(trace_id, [])
            history = History(earlier.get(trace_id, ()))
            known = history.restore(span for row in before for span in row.spans) if before else ()
            if not (spans := distinct([*known, *(span for _, piece in pieces for span in piece)])):
                continue
            try:
                mapped = map_trace(spans, self._rules)
            except Exception:
                log.exception("cannot map trace %s", trace_id)
                self._unmappable.add((project, trace_id))
                settled.rejections.append(Rejection(f"trace {trace_id}", UNMAPPABLE, ""))
                continue
            runs = {row.run_id for row in before}
            count = sum([len(group.events) for group in mapped.groups])
            settled.events += count
            if ERASED in runs or (project, mapped.run_id) in erased or (project, trace_id) in erased:
                mapped, spans = Mapped(ERASED, []), []
                settled.erased += count
                exposed += [trace_id] if trace_id in runs else []
            elif count:
                settled.runs.add(RunKey(project, mapped.run_id))
            changes[trace_id] = history.changes(mapped)
            rows += _news(trace_id, mapped, spans, before, now)
            done.update([digest for digest, _ in pieces])
        if exposed:
            erase(self._store, project, exposed)
        ledger.log_traces(self._store, project, rows)
        self._append([line for lines in changes.values() for line in lines], settled)
        self._done.update(done)
        return [trace_id for trace_id, lines in changes.items() if lines]

    def _append(self, lines: list[Line], settled: Settled) -> None:
        """Spans were masked and checked as they came. That leaves a verdict's scale."""
        plain = [line for line in lines if type(line[0]) is not ScoreRecorded]
        checked = Checked([event for event, _ in plain], [body for _, body in plain])
        if len(plain) < len(lines):
            verdicts = b"\n".join([body for event, body in lines if type(event) is ScoreRecorded])
            checked.extend(self._runner.project.checker(settled.project).check(verdicts))
            settled.rejections += [each._replace(place="an evaluation") for each in checked.rejections]
        if checked.events:
            settled.written.append(self._writer.append(checked))


def _news(trace_id: str, mapped: Mapped, spans: list[Span], before: list[Logged], now: int) -> list[Logged]:
    """The row that the trace log lacks, if any. It keeps nothing of a trace that is ignored."""
    outlines = list(map(outline, spans))
    if not before:
        return [Logged(trace_id, mapped.run_id, outlines, now)] if mapped.groups or not spans else []
    if before[-1].run_id == mapped.run_id:
        known = {_encode(span) for row in before if row.run_id == mapped.run_id for span in row.spans}
        if not (outlines := [span for span in outlines if _encode(span) not in known]):
            return []
    return [Logged(trace_id, mapped.run_id, outlines, max(now, before[-1].mapped_us + 1))]


async def map_due(mapper: Mapper, on_written: OnWritten, *, hurry: bool = False) -> int:
    """One pass. Returns how many traces were due."""
    traces = await asyncio.to_thread(mapper.due, hurry=hurry)
    todo = batches(traces)

    async def work() -> None:
        for batch in todo:
            settled = await asyncio.to_thread(mapper.settle, batch)
            for written in settled.written:
                await on_written(written)

    # One batch is mapped while the other waits for ClickHouse.
    for outcome in await asyncio.gather(work(), work(), return_exceptions=True):
        if outcome is not None:
            raise outcome
    if hurry or mapper.should_clear(is_busy=len(traces) >= BUSY_TRACES):
        await asyncio.to_thread(mapper.clear)
    return len(traces)


async def run_mapper(
    runner: Runner, on_written: OnWritten, is_my_turn: Callable[[], bool] = lambda: True
) -> None:
    """Until cancelled. It outlasts an outage of the ledger. `is_my_turn` only saves repeated work."""
    from loopledger.workers import telemetry  # which `import` has no use for

    mapper = Mapper(runner)
    pause = min(max(mapper.settings.settle_after.total_seconds() / 8, 0.05), 1)
    while True:
        try:
            due = await map_due(mapper, on_written) if is_my_turn() else 0
        except Exception as error:
            log.warning("mapping traces failed: %s", error, exc_info=not isinstance(error, LoopledgerError))
            telemetry.ERRORS.labels("traces").inc()
            await asyncio.sleep(1)
        else:
            telemetry.LAG.labels("traces").set(due)
            if due < BUSY_TRACES:
                await asyncio.sleep(pause)
