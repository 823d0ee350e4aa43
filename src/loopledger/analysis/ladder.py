"""Reads the bring-up ladder. The counting is in the views `ladder` and `ladder_runs`."""

from collections.abc import Collection, Sequence

import msgspec

from loopledger.ledger.reads import of_runs
from loopledger.ledger.store import Store, literal
from loopledger.schemas.ladder import Level


class Rung(msgspec.Struct):
    """A row of the view `ladder`."""

    level: int
    stage: str
    blast_radius: str
    required: int
    fingerprint: str
    state: str = "untested"
    passes: int = 0
    failure_rate_below: float | None = None
    runs: int = 0
    reds: int = 0
    errors: int = 0
    red_gate: str = ""
    red_stage: str = ""
    red_explanation: str = ""
    red_run_id: str = ""
    red_gate_was_green: int = 0  # in this many runs before that one, of any version
    cost_usd: float | None = 0
    tokens: int = 0


class Ladder(msgspec.Struct):
    version: str
    levels: list[Rung]


class Trial(msgspec.Struct):
    """A row of the view `ladder_runs`."""

    run_id: str
    version: str
    outcome: str
    cost_usd: float
    unpriced: int
    tokens: int


def read_ladder(store: Store, project: str, version: str | None, declared: Sequence[Level] = ()) -> Ladder:
    """Of `version`, else of the newest run's.

    `declared` is the project file's ladder. Where the ledger has yet to see it, a changed level has no count.
    """
    rows = store.records(f"SELECT * FROM ladder WHERE project = {literal(project)} ORDER BY level")
    latest = [row for row in rows if row["is_latest"]]
    if version is None:
        version = latest[0]["version"] if latest else ""
    counted = {row["fingerprint"]: msgspec.convert(row, Rung) for row in rows if row["version"] == version}
    rungs = []
    for number, level in enumerate(declared or _levels(store, project), 1):
        fresh = Rung(number, level.stage, level.blast_radius, level.required, level.fingerprint)
        fresh.state = "untested" if level.gates else "no_gate"
        rung = counted.get(level.fingerprint, fresh)
        rung.blast_radius, rung.required = level.blast_radius, level.required
        if rung.passes:
            rung.state = "promoted" if rung.passes >= level.required else "climbing"
        if rung.reds:
            rung.red_gate_was_green = _green_before(store, project, rung)
        rungs.append(rung)
    return Ladder(version, rungs)


def _levels(store: Store, project: str) -> list[Level]:
    query = f"SELECT * FROM ladder_levels WHERE project = {literal(project)} ORDER BY level"
    return store.typed(query, Level, "JSONEachRow")


def _green_before(store: Store, project: str, rung: Rung) -> int:
    count: int = store.value(f"""
        SELECT count() FROM (
            SELECT run_id FROM scores
            WHERE project = {literal(project)} AND metric = {literal(rung.red_gate)} AND outcome = 'scored'
                AND time < (SELECT min(time) FROM runs WHERE {of_runs(project, [rung.red_run_id])})
            GROUP BY run_id HAVING NOT max(hard_fail))""")
    return count


def read_trials(store: Store, project: str, level: int, run_ids: Collection[str]) -> list[Trial]:
    """Oldest first. A run that does not count at this level is left out."""
    query = f"""
        SELECT {", ".join(Trial.__struct_fields__)} FROM ladder_runs
        WHERE {of_runs(project, run_ids)} AND level = {level} ORDER BY time, run_id"""
    return store.typed(query, Trial, "JSONEachRow")


def why_no_verdict(store: Store, project: str, trial: Trial, stage: str) -> str:
    """What kept a run from being green or red."""
    where = of_runs(project, [trial.run_id])
    if trial.outcome == "unfinished":
        return "it did not finish, or some of its events are missing"
    if trial.outcome == "not_run":
        stages = store.value(f"SELECT arraySort(groupUniqArray(stage)) FROM steps WHERE {where}")
        if stage in stages:
            return f"no gate of stage {stage} applies to it: check `kinds`, `labels` and the expected calls"
        return f"it has no step of stage {stage}; its stages are: {', '.join(stages) or 'none'}"
    reasons = store.rows(f"""
        SELECT evidence FROM failures WHERE {where} AND cause = 'harness'
        UNION ALL
        SELECT concat('gate ', metric, ' could not be scored: ', explanation) FROM scores
        WHERE {where} AND layer = 'gate' AND outcome IN ('error', 'skipped')""")
    return "; ".join(sorted({reason for (reason,) in reasons})) or "it ended in error"
