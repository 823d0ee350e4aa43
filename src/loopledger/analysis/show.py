"""One run as a tree: iterations, steps, effects and scores, with why anything was not scored."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from loopledger.analysis.subjects import ABANDONED
from loopledger.evaluators.base import why_not
from loopledger.evaluators.sheet import Sheet, open_sheets
from loopledger.ledger.definitions import read_activations
from loopledger.ledger.fold import distinct, fold_run
from loopledger.ledger.reads import of_runs, read_entries, read_evaluations
from loopledger.ledger.store import Store, literal
from loopledger.schemas.definitions import Definition
from loopledger.schemas.errors import InputError
from loopledger.schemas.events import RunKey
from loopledger.schemas.iterations import Effect, Iteration, Step
from loopledger.schemas.scores import HUMAN, StoredScore


class ShownScore(Struct):
    metric: str
    stage: str
    layer: str | None
    outcome: str
    value: float | None
    floor: float | None
    hard_fail: bool
    explanation: str
    detail: str
    source: str
    evaluator_version: str


class Node(Struct):
    """A run, or one of its iterations."""

    project: str
    run_id: str
    iteration_id: str
    number: int
    kind: str
    time: datetime
    state: str
    status: str
    case_id: str
    labels: dict[str, str]
    duration_ms: float | None
    input: Any
    output: Any
    error: str | None
    passed: bool | None
    first_failing_stage: str
    triage: str
    triage_evidence: str
    conflicts: int
    cut: list[str]
    steps: list[Step]
    effects: list[Effect]
    scores: list[ShownScore]  # the current ones, then those that people gave
    not_scored: dict[str, str]  # evaluator to reason; `*` stands for all of them
    iterations: list["Node"] = []


class _Standing(Struct, array_like=True):
    iteration_id: str = ""
    abandoned: bool = False
    passed: bool | None = None
    first_failing_stage: str = ""
    triage: str = ""
    triage_evidence: str = ""
    owed: list[str] = []


def show_run(store: Store, project: str, run_id: str) -> Node:
    """From the logs. The start of an id is enough where only one run has it. Raises InputError."""
    entries = read_entries(store, project, [run_id])
    if not entries:
        run_id = _completed(store, project, run_id)
        entries = read_entries(store, project, [run_id])
    active = read_activations(store, project)
    run = fold_run(RunKey(project, run_id), distinct(entries[run_id]), active.definition)
    sheets = open_sheets(run, active, read_evaluations(store, project, [run_id]))
    query = f"""
        SELECT iteration_id, CAST({ABANDONED} AS Bool), passed, first_failing_stage,
            triage, triage_evidence, owed
        FROM subjects FINAL WHERE {of_runs(project, [run_id])}"""
    standing = {row.iteration_id: row for row in store.typed(query, _Standing)}
    root, *children = (
        _node(sheet, standing.get(sheet.subject.iteration_id, _Standing()), active.definition)
        for sheet in sheets
    )
    root.iterations = children
    return root


def _completed(store: Store, project: str, start: str) -> str:
    where = f"project = {literal(project)} AND startsWith(run_id, {literal(start)})"
    found: list[str] = [
        run_id for (run_id,) in store.rows(f"SELECT DISTINCT run_id FROM event_log WHERE {where} LIMIT 4")
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"several runs start with {start!r}, such as {', '.join(sorted(found))}")
    elsewhere = store.rows(f"SELECT project FROM subjects WHERE run_id = {literal(start)} LIMIT 1")
    hint = f"; project {elsewhere[0][0]!r} has one" if elsewhere else ""
    raise InputError(f"project {project!r} has no run {start!r}{hint}")


def _node(sheet: Sheet, standing: _Standing, definition: Definition) -> Node:
    subject = sheet.subject
    is_iteration = isinstance(subject, Iteration)
    current, others = sheet.current()
    last = len(definition.stages)
    current.sort(key=lambda score: (not score.stage, definition.stage_order.get(score.stage, last)))
    state = "abandoned" if standing.abandoned and subject.state == "open" else subject.state
    return Node(
        subject.project,
        subject.run_id,
        subject.iteration_id,
        subject.number if isinstance(subject, Iteration) else 0,
        subject.kind,
        subject.time,
        state,
        subject.status,
        subject.case_id,
        subject.labels,
        subject.duration_ms,
        subject.input,
        subject.output,
        subject.error,
        standing.passed,
        standing.first_failing_stage,
        standing.triage,
        standing.triage_evidence,
        subject.conflicts,
        subject.cut,
        subject.steps if is_iteration else [],
        subject.effects if is_iteration else [],
        [_shown(score) for score in current + [score for score in others if score.source == HUMAN]],
        _not_scored(sheet, state, standing.owed, definition),
    )


def _shown(score: StoredScore) -> ShownScore:
    return ShownScore(
        score.metric,
        score.stage,
        score.layer,
        score.outcome,
        score.value,
        score.floor,
        score.hard_fail,
        score.explanation,
        score.detail,
        score.source,
        score.version,
    )


_UNREADY = {
    "open": "it has not finished",
    "abandoned": "it went silent before it finished",
    "incomplete": "it finished, but some of its events have not arrived",
    "complete": "it has no events, only recorded scores",
}


def _not_scored(sheet: Sheet, state: str, owed: list[str], definition: Definition) -> dict[str, str]:
    if not sheet.ready:
        return {"*": _UNREADY[state]}
    level = "iteration" if sheet.subject.iteration_id else "run"
    evaluated = {(past.evaluator, past.version, past.digest) for past in sheet.history}
    reasons = {}
    for evaluator in definition.evaluators:
        if (
            evaluator.level != level
            or (evaluator.name, evaluator.version, sheet.digest(evaluator)) in evaluated
        ):
            continue
        waiting = (
            "waiting for the judge" if evaluator.name in owed else "not yet; `loopledger evaluate` does it"
        )
        reasons[evaluator.name] = why_not(evaluator, sheet.inputs, definition.stage_order) or waiting
    return reasons
