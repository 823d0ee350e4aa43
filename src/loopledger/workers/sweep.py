"""Finds the work that the ledger owes, whatever became of the wake-ups."""

from loopledger.ledger.store import literal
from loopledger.schemas.events import RunKey
from loopledger.workers.runner import Runner

# Longer than an insert can take plus the difference between two writers' clocks.
MARGIN_US = 300 * 10**6


def unfolded(runner: Runner, project: str | None = None, *, older_than_seconds: float = 0) -> list[RunKey]:
    """Runs with events that their rows do not reflect. Looks only past the mark that earlier sweeps left.

    `older_than_seconds` passes over runs whose wake-up is probably still on its way.
    """
    store, now = runner.store, runner.clock()
    settled = store.value("SELECT max(settled_us) FROM sweep_mark")
    only = f"AND project = {literal(project)}" if project is not None else ""
    touched = (
        f"(project, run_id) IN (SELECT project, run_id FROM event_log WHERE received_us >= {settled} {only})"
    )
    stale = store.rows(f"""
        SELECT project, run_id, first_us FROM (
            SELECT project, run_id, uniqExact(hash) AS stored,
                minIf(received_us, received_us >= {settled}) AS first_us
            FROM event_log WHERE {touched} GROUP BY project, run_id
        ) AS logged
        LEFT JOIN (
            SELECT project, run_id, argMax(events, revision) AS folded
            FROM subjects WHERE iteration_id = '' AND {touched} GROUP BY project, run_id
        ) AS shown USING (project, run_id)
        WHERE stored > folded AND (project, run_id) NOT IN (SELECT project, run_id FROM erased)
        SETTINGS optimize_aggregation_in_order = 1""")
    mark = min([now - MARGIN_US, *(first_us for _, _, first_us in stale)])
    if project is None and mark > settled + MARGIN_US / 10:
        store.insert("sweep_mark", ["settled_us"], [(mark,)])
    ripe = now - older_than_seconds * 1e6
    return [
        RunKey(name, run_id) for name, run_id, first_us in stale if not older_than_seconds or first_us <= ripe
    ]


def settle(runner: Runner) -> None:
    """Moves the mark to now, when all is folded and no other process can have an insert on its way."""
    if runner.store.is_alone:
        runner.store.insert("sweep_mark", ["settled_us"], [(runner.clock(),)])


def outdated(runner: Runner, project: str, limit: int | None = None) -> list[RunKey]:
    """Runs last scored under an earlier definition, newest first. None if this runner could not mend that."""
    active = runner.active(project)
    if not runner.has_every_evaluator(active):
        return []
    query = f"""
        SELECT project, run_id FROM subjects FINAL
        WHERE project = {literal(project)} AND iteration_id = '' AND activation < {active.number}
        ORDER BY time DESC {f"LIMIT {limit}" if limit else ""}"""
    return runner.store.typed(query, RunKey)


def owing(runner: Runner) -> list[RunKey]:
    """Runs with work for the judge's lane, longest waiting first."""
    query = """
        SELECT project, run_id FROM subjects FINAL WHERE notEmpty(owed)
        GROUP BY ALL ORDER BY min(arrived_us)"""
    return runner.store.typed(query, RunKey)
