"""The only deletions: erasure of given runs, and retention."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import timedelta

import msgspec

from loopledger.ledger.migrate import COLUMNS
from loopledger.ledger.reads import of_runs
from loopledger.ledger.spans import erase_spans
from loopledger.ledger.store import Store, literal, now_us
from loopledger.schemas.events import RunKey

RUNS_AT_ONCE = 50_000
RECHECK_US = 3600 * 10**6  # longer than any write that was in flight at an erasure


def erase(store: Store, project: str, run_ids: Collection[str]) -> None:
    """Tombstones first, so that nothing brings the runs back. Can be repeated, as after a kill."""
    _bury(store, project, run_ids)
    related = erase_spans(store, project, run_ids)
    _bury(store, project, related)
    _delete_runs(store, project, [*run_ids, *related])
    # A refused line has no run of its own, but its start may name one.
    quoted = literal([msgspec.json.encode(run_id).decode() for run_id in run_ids])
    in_json = f"arrayExists(name -> position(input, name) > 0, {quoted})"
    in_table = f"hasAny(splitByRegexp('[,;\\t]', input), {literal(list(run_ids))})"
    # It is filed under its sender's project, whichever it names itself.
    named = literal(msgspec.json.encode(project).decode())
    ours = f"project = {literal(project)} OR position(input, {named}) > 0"
    _delete(store, "rejected_log", f"({ours}) AND ({in_json} OR {in_table})")


def finish_erasures(store: Store) -> None:
    """Deletes what was being written while its run was erased, and what a killed `erase` left."""
    recent = f"erased_us > {now_us() - RECHECK_US}"
    unfinished = (
        "(project, run_id) IN (SELECT project, run_id FROM subjects WHERE (project, run_id) IN tombstones)"
    )
    query = f"""
        WITH tombstones AS (SELECT project, run_id FROM erased)
        SELECT DISTINCT project, run_id FROM erased WHERE {recent} OR {unfinished}"""
    by_project = defaultdict(list)
    for project, run_id in store.typed(query, RunKey):
        by_project[project].append(run_id)
    for project, run_ids in by_project.items():
        _delete_runs(store, project, run_ids)


def expire(store: Store, project: str, age: timedelta, now: int) -> int:
    """Deletes the whole runs of which nothing has arrived for `age`, and returns how many.

    It goes by arrival, so old history that was just imported stays. It leaves no tombstones.
    """
    limit, ours = now - int(age.total_seconds() * 1e6), f"project = {literal(project)}"
    query = f"""
        SELECT run_id FROM subjects FINAL WHERE {ours} AND iteration_id = '' AND arrived_us < {limit}
            AND run_id NOT IN (
                SELECT run_id FROM event_log WHERE {ours} AND received_us >= {limit} AND run_id IN (
                    SELECT run_id FROM subjects WHERE {ours} AND iteration_id = '' AND arrived_us < {limit}))
        LIMIT {RUNS_AT_ONCE}"""
    count = 0
    while run_ids := [run_id for (run_id,) in store.rows(query)]:
        _delete_runs(store, project, [*run_ids, *erase_spans(store, project, run_ids)])
        count += len(run_ids)
    _delete(store, "rejected_log", f"{ours} AND received_us < {limit}")
    return count


def wait_for_old_parts(store: Store, seconds: float = 60) -> bool:
    """ClickHouse deletes by writing parts anew. True once those replaced so far are off the disk."""
    query = "SELECT table, name FROM system.parts WHERE database = currentDatabase() AND NOT active"
    deadline, waiting = time.monotonic() + seconds, set(store.typed(query, tuple[str, str]))
    while waiting and time.monotonic() < deadline:
        time.sleep(0.2)
        waiting &= set(store.typed(query, tuple[str, str]))
    return not waiting


def _bury(store: Store, project: str, run_ids: Collection[str]) -> None:
    store.insert(
        "erased", ("project", "run_id", "erased_us"), [(project, run_id, now_us()) for run_id in run_ids]
    )


def _delete_runs(store: Store, project: str, run_ids: Sequence[str]) -> None:
    """From every table that has runs. `subjects` comes last: it is how an unfinished deletion is found."""
    query = f"""
        SELECT table FROM {COLUMNS} WHERE name IN ('project', 'run_id') AND table != 'erased'
        GROUP BY table HAVING count() = 2 ORDER BY table = 'subjects', table"""
    for (table,) in store.rows(query):
        _delete(store, table, of_runs(project, run_ids))


def _delete(store: Store, table: str, condition: str) -> None:
    # A lightweight DELETE would only hide the rows.
    if store.rows(f"SELECT 1 FROM `{table}` WHERE {condition} LIMIT 1"):
        store.execute(f"ALTER TABLE `{table}` DELETE WHERE {condition} SETTINGS mutations_sync = 2")
