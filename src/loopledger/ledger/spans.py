"""Where spans wait until their trace is mapped, and what is kept of them afterwards."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from loopledger.ingest.otlp.intake import CheckedSpans, check_lines
from loopledger.ingest.otlp.span import Span
from loopledger.ledger.reads import of_runs
from loopledger.ledger.store import Store, literal, now_us
from loopledger.ledger.writer import Writer
from loopledger.schemas.errors import LedgerError
from loopledger.schemas.events import Event
from loopledger.schemas.masking import Masker

ERASED = ""  # in place of a run id
KAFKA_ORIGIN = "Kafka, topic spans"

_INBOX = ("project", "trace_id", "hash", "arrived_us", "has_root", "bytes", "spans")
_LOG = ("project", "trace_id", "run_id", "hash", "mapped_us", "spans")
_CLEAR_TRIES = 10
_SYNC = "SETTINGS mutations_sync = 2"
_encode = msgspec.json.Encoder().encode


class Waiting(NamedTuple):
    project: str
    trace_id: str
    bytes: int


class Logged(NamedTuple):
    """A row of the trace log."""

    trace_id: str
    run_id: str
    spans: list[Span]
    mapped_us: int


def store_spans(store: Store, batches: Iterable[CheckedSpans], arrived_us: int) -> None:
    """Returns once the spans are on disk. The rejections are the caller's."""
    rows = []
    for checked in batches:
        for (project, trace_id), piece in checked.pieces.items():
            spans = b"[%b]" % b",".join(piece.lines)
            digest = xxh3_64_intdigest(spans)
            rows.append(
                (project, trace_id, digest, arrived_us, piece.has_root, len(spans), msgspec.Raw(spans))
            )
    store.insert("span_inbox", _INBOX, rows)


def store_values(store: Store, values: Iterable[bytes], masker: Masker) -> int:
    """Store what the Kafka topic holds, and return how many spans that was. Can be repeated."""
    checked = check_lines(b"\n".join(values), masker)
    Writer(store).reject("default", KAFKA_ORIGIN, checked.rejections)
    store_spans(store, [checked], now_us())
    return checked.count


def due(store: Store, settled_us: int, timed_out_us: int, done: Collection[int], limit: int) -> list[Waiting]:
    """The traces that have been silent since the first moment and have their root, or since the second.

    One that was mapped before does not wait for its root again. The longest silent come first.
    `done` are the hashes of rows that are mapped, and not cleared yet.
    """
    query = f"""
        WITH waiting AS (SELECT * EXCEPT spans FROM span_inbox WHERE hash NOT IN {_hashes(done)})
        SELECT project, trace_id, sum(bytes) FROM waiting GROUP BY project, trace_id
        HAVING max(arrived_us) <= {timed_out_us} OR max(arrived_us) <= {settled_us} AND (
            max(has_root) OR (project, trace_id) IN (
                SELECT project, trace_id FROM trace_log WHERE (project, trace_id) IN (
                    SELECT project, trace_id FROM waiting GROUP BY ALL
                    HAVING NOT max(has_root) AND max(arrived_us) <= {settled_us})))
        ORDER BY max(arrived_us) LIMIT {limit}"""
    return store.typed(query, Waiting) if store.value("SELECT count() FROM span_inbox") else []


def _hashes(hashes: Collection[int]) -> str:
    """As one string, which is much quicker to parse than thousands of numbers."""
    return f"CAST({literal(literal(hashes))}, 'Array(UInt64)')"


def _of_traces(project: str, trace_ids: Collection[str]) -> str:
    return f"project = {literal(project)} AND trace_id IN {literal(list(trace_ids))}"


def read_waiting(store: Store, project: str, trace_ids: Collection[str]) -> list[tuple[int, list[Span]]]:
    """Each row's hash and spans."""
    query = (
        "SELECT concat('[', toString(hash), ',', spans, ']') "
        f"FROM span_inbox PREWHERE {_of_traces(project, trace_ids)}"
    )
    return store.typed(query, tuple[int, list[Span]], "TabSeparatedRaw")


def clear_waiting(store: Store, hashes: Collection[int]) -> None:
    """Copy what stays out of the parts that have these rows, and drop the parts.

    A DELETE would wait for a background task on every part. A row that is copied twice does no harm.
    """
    going = f"hash IN {_hashes(hashes)}"
    query = f"SELECT _part, min({going}) FROM span_inbox GROUP BY _part HAVING max({going})"
    for _ in range(_CLEAR_TRIES if hashes else 0):
        parts = dict(store.typed(query, tuple[str, int]))
        if mixed := [part for part, is_done in parts.items() if not is_done]:
            store.execute(
                "INSERT INTO span_inbox SELECT * FROM span_inbox "
                f"WHERE _part IN {literal(mixed)} AND NOT {going} LIMIT 1 BY hash"
            )
        if sum(_drop_part(store, part) for part in parts) == len(parts):
            return


def drop_waiting(store: Store, project: str, trace_ids: Collection[str]) -> None:
    query = f"SELECT groupArray(hash) FROM span_inbox WHERE {_of_traces(project, trace_ids)}"
    clear_waiting(store, store.value(query))


def _drop_part(store: Store, part: str) -> bool:
    """False if a merge or another mapper came first."""
    try:
        store.execute(f"ALTER TABLE span_inbox DROP PART {literal(part)}")
    except LedgerError as error:
        if "NO_SUCH_DATA_PART" not in str(error):
            raise
        return False
    return True


def read_logged(store: Store, project: str, trace_ids: Collection[str]) -> dict[str, list[Logged]]:
    """By trace, oldest first."""
    query = (
        "SELECT concat('[', toJSONString(trace_id), ',', toJSONString(run_id), ',', spans, ',', "
        f"toString(mapped_us), ']') FROM trace_log PREWHERE {_of_traces(project, trace_ids)} "
        "ORDER BY mapped_us"
    )
    logged = defaultdict(list)
    for row in store.typed(query, Logged, "TabSeparatedRaw"):
        logged[row.trace_id].append(row)
    return dict(logged)


def log_traces(store: Store, project: str, rows: Sequence[Logged]) -> None:
    lines = []
    for trace_id, run_id, spans, mapped_us in rows:
        data = _encode(spans)
        digest = xxh3_64_intdigest(run_id.encode() + data)
        lines.append((project, trace_id, run_id, digest, mapped_us, msgspec.Raw(data)))
    store.insert("trace_log", _LOG, lines)


def mapped_repeatedly(store: Store, project: str, trace_ids: Collection[str]) -> list[str]:
    query = (
        f"SELECT trace_id FROM trace_log WHERE {_of_traces(project, trace_ids)} "
        "GROUP BY trace_id HAVING min(hash) != max(hash)"
    )
    return [trace_id for (trace_id,) in store.rows(query)] if trace_ids else []


def read_events(store: Store, project: str, logged: dict[str, list[Logged]]) -> dict[str, list[Event]]:
    """The events of each trace, in every run that it has been in."""
    events = defaultdict(list)
    if pairs := {(row.run_id, trace_id) for trace_id, rows in logged.items() for row in rows}:
        query = (
            f"SELECT body FROM event_log PREWHERE project = {literal(project)} "
            f"AND (run_id, iteration_id) IN {literal(sorted(pairs))}"
        )
        found: list[Event] = store.typed(query, Event, "TabSeparatedRaw")  # type: ignore[arg-type]
        for event in found:
            events[event.iteration_id].append(event)
    return events


def erase_spans(store: Store, project: str, run_ids: Collection[str]) -> list[str]:
    """Call this before the runs' rows are deleted, and after any tombstones are written. Can be repeated.

    Returns further runs to delete with them: those that a trace made under its own id, before a late span
    named its conversation.
    """
    query = f"""
        SELECT trace_id, argMaxIf(run_id, mapped_us, run_id != '') AS present, groupUniqArray(run_id)
        FROM trace_log WHERE project = {literal(project)}
            AND trace_id IN (SELECT trace_id FROM trace_log WHERE {of_runs(project, run_ids)})
        GROUP BY trace_id HAVING present IN {literal(list(run_ids))}"""
    traces = store.rows(query)
    if buried := set(store.value(f"SELECT groupArray(run_id) FROM erased WHERE {of_runs(project, run_ids)}")):
        _bar(store, project, buried, [trace_id for trace_id, present, _ in traces if present in buried])
    going = {ERASED, *run_ids}
    former = [(run_id, trace_id) for trace_id, _, runs in traces for run_id in runs if run_id not in going]
    if shared := [(run_id, trace_id) for run_id, trace_id in former if run_id != trace_id]:
        _blank(store, project, shared)
    return [run_id for run_id, trace_id in former if run_id == trace_id]


def _bar(store: Store, project: str, run_ids: Collection[str], mapped: list[str]) -> None:
    """Remove the runs' waiting spans, and mark their traces: a late span need not name its conversation."""
    ids = literal(list(run_ids))
    names_run = f"arrayExists(span -> JSONExtractString(span, 'run_id') IN {ids}, JSONExtractArrayRaw(spans))"
    waiting = store.value(
        "SELECT groupUniqArray(trace_id) FROM span_inbox "
        f"WHERE project = {literal(project)} AND (trace_id IN {ids} OR {names_run})"
    )
    if trace_ids := {*mapped, *waiting}:
        log_traces(store, project, [Logged(trace_id, ERASED, [], now_us()) for trace_id in trace_ids])
        drop_waiting(store, project, trace_ids)


def _blank(store: Store, project: str, iterations: list[tuple[str, str]]) -> None:
    """Empty what traces left in other conversations. The events stay, since a run's count must not fall."""
    nothing = """concat('{"type":"withdrawn","writers":[],"seq":0,"time":', JSONExtractRaw(body, 'time'),
        ',"project":', toJSONString(project), ',"run_id":', toJSONString(run_id),
        ',"iteration_id":', toJSONString(iteration_id), ',"writer":', toJSONString(writer), '}')"""
    for table, column, change, only in (
        ("event_log", "iteration_id", f"UPDATE body = {nothing}", "AND type != 'withdrawn'"),
        ("score_log", "iteration_id", "DELETE", ""),
        ("subjects", "iteration_id", "DELETE", ""),
        ("trace_log", "trace_id", "DELETE", ""),
    ):
        where = f"project = {literal(project)} AND (run_id, {column}) IN {literal(iterations)} {only}"
        store.execute(f"ALTER TABLE {table} {change} WHERE {where} {_SYNC}")
