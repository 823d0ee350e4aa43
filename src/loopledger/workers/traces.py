"""Maps the traces whose spans have stopped coming, and appends their events.

The order makes a kill harmless: log the trace, append its events, and only then let go of its spans.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import Checked
from loopledger.ingest.otlp.mapping import Mapped, Rules, map_trace
from loopledger.ingest.otlp.revisions import History, outline
from loopledger.ingest.otlp.span import Span
from loopledger.ingest.otlp.tree import distinct
from loopledger.ledger import spans as ledger
from loopledger.ledger.erasure import erase
from loopledger.ledger.spans import ERASED, Logged, Waiting
from loopledger.ledger.writer import Writer, Written
from loopledger.schemas.errors import LoopledgerError
from loopledger.schemas.events import Event, RunKey, ScoreRecorded
from loopledger.workers.runner import Runner

log = logging.getLogger(__name__)

ORIGIN = "OTLP"
UNMAPPABLE = "it cannot be mapped, which is a fault in loopledger; its spans are kept for a later release"
BATCH_BYTES = 12 * 2**20
BATCH_TRACES = 5000
TRACES_PER_PASS = 50_000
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
    done: set[int] = field(default_factory=set)  # the inbox's rows that can go


def batches(traces: Iterable[Waiting]) -> Iterator[tuple[str, list[str]]]:
    """Trace ids of one project, as many as are good to hold in memory."""
    ids: dict[str, list[str]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    for project, trace_id, size in traces:
        ids[project].append(trace_id)
        sizes[project] += size
        if sizes[project] >= BATCH_BYTES or len(ids[project]) >= BATCH_TRACES:
            del sizes[project]
            yield project, ids.pop(project)
    yield from ids.items()


class Mapper:
    """Blocks. Any number may work on one ledger."""

    def __init__(self, runner: Runner) -> None:
        self.settings = settings = runner.project.file.otlp
        self._runner = runner
        self._store = runner.store
        self._writer = Writer(runner.store, runner.clock)
        self._rules = Rules(settings.stages, settings.ignore, settings.filtered)
        self._unmappable: set[tuple[str, str]] = set()

    def due(self, *, hurry: bool = False) -> list[Waiting]:
        """With `hurry`, a trace that has its root does not wait to settle."""
        now = self._runner.clock()
        settle = 0 if hurry else self.settings.settle_after.total_seconds()
        timeout = self.settings.root_timeout.total_seconds()
        found = ledger.due(self._store, now - int(settle * 1e6), now - int(timeout * 1e6), TRACES_PER_PASS)
        return [trace for trace in found if trace[:2] not in self._unmappable]

    def settle(self, project: str, trace_ids: Collection[str]) -> Settled:
        """Map these traces now. The caller stores the rejections, and then clears `done`."""
        settled = Settled(project)
        changed = self._map(trace_ids, settled)
        for _ in range(ROUNDS):
            # Another mapper may have seen other spans meanwhile. Whichever ends last mends that here.
            if not (contested := ledger.mapped_repeatedly(self._store, project, changed)):
                break
            changed = self._map(
                contested, Settled(project, settled.written, runs=settled.runs, done=settled.done)
            )
        return settled

    def _map(self, trace_ids: Collection[str], settled: Settled) -> list[str]:
        """Returns the traces for which something was written."""
        project = settled.project
        waiting: dict[str, list[tuple[int, list[Span]]]] = defaultdict(list)
        for row in ledger.read_waiting(self._store, project, trace_ids):
            waiting[row[1][0].trace_id].append(row)
        logged = ledger.read_logged(self._store, project, trace_ids)
        earlier = ledger.read_events(self._store, project, logged)
        erased = self._writer.tombstones.current()
        rows: list[Logged] = []
        changes: dict[str, list[Event]] = {}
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
            rows += _news(trace_id, mapped, spans, before)
            settled.done.update([digest for digest, _ in pieces])
        if exposed:
            erase(self._store, project, exposed)
        ledger.log_traces(self._store, project, rows, self._runner.clock())
        self._append([event for events in changes.values() for event in events], settled)
        return [trace_id for trace_id, events in changes.items() if events]

    def _append(self, events: list[Event], settled: Settled) -> None:
        """Spans were masked and checked as they came. That leaves a verdict's scale."""
        plain: list[Event] = [event for event in events if type(event) is not ScoreRecorded]
        checked = Checked(plain, list(map(_encode, plain)))
        if verdicts := [event for event in events if type(event) is ScoreRecorded]:
            checker = self._runner.project.checker(settled.project)
            checked.extend(checker.check(b"\n".join(map(_encode, verdicts))))
            settled.rejections += [each._replace(place="an evaluation") for each in checked.rejections]
        if checked.events:
            settled.written.append(self._writer.append(checked))

    def release(self, done: Collection[int]) -> None:
        ledger.clear_waiting(self._store, done)

    def settle_and_reject(self, project: str, trace_ids: Collection[str]) -> Settled:
        settled = self.settle(project, trace_ids)
        self._writer.reject(project, ORIGIN, settled.rejections)
        return settled


def _news(trace_id: str, mapped: Mapped, spans: list[Span], before: list[Logged]) -> list[Logged]:
    """The row that the trace log lacks, if any. It keeps nothing of a trace that is ignored."""
    outlines = list(map(outline, spans))
    if not before:
        return [Logged(trace_id, mapped.run_id, outlines)] if mapped.groups or not spans else []
    known = {_encode(span) for row in before if row.run_id == mapped.run_id for span in row.spans}
    if before[-1].run_id != mapped.run_id:
        return [Logged(trace_id, mapped.run_id, outlines)]
    fresh = [span for span in outlines if _encode(span) not in known]
    return [Logged(trace_id, mapped.run_id, fresh)] if fresh else []


async def map_due(mapper: Mapper, on_written: OnWritten, *, hurry: bool = False) -> int:
    """One pass. Returns how many traces were due."""
    traces = await asyncio.to_thread(mapper.due, hurry=hurry)
    done: set[int] = set()
    for project, trace_ids in batches(traces):
        settled = await asyncio.to_thread(mapper.settle_and_reject, project, trace_ids)
        done |= settled.done
        for written in settled.written:
            await on_written(written)
    await asyncio.to_thread(mapper.release, done)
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
            if due < BATCH_TRACES // 10:
                await asyncio.sleep(pause)
