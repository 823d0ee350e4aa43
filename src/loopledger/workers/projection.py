"""Turns a run's score sheets into the rows that the views read."""

from collections.abc import Sequence
from functools import lru_cache

from loopledger.evaluators.composites import Composites
from loopledger.evaluators.sheet import Sheet
from loopledger.evaluators.triage import triage
from loopledger.ledger.subjects import StageRow, SubjectRow, effect_row, step_row
from loopledger.schemas.definitions import Definition, order_stages
from loopledger.schemas.iterations import Iteration
from loopledger.schemas.scores import StoredScore

UNKNOWN = ("error", "skipped")


def project_run(
    sheets: Sequence[Sheet], definition: Definition, composites: Composites, events: int, activation: int
) -> list[SubjectRow]:
    """`sheets` and the result have the run first, then its iterations."""
    rows = [_row(sheet, definition, composites) for sheet in sheets]
    run = rows[0]
    run.number, run.events, run.activation = len(rows) - 1, events, activation
    run.hard_fails = sum(row.hard_fails for row in rows)
    run.unscored = sum(row.unscored for row in rows)
    run.passed = _passed(rows)
    return rows


def _row(sheet: Sheet, definition: Definition, composites: Composites) -> SubjectRow:
    subject = sheet.subject
    scores, verdicts = sheet.current()
    row = SubjectRow(
        subject.project,
        subject.run_id,
        subject.iteration_id,
        subject.time,
        subject.state,
        kind=subject.kind,
        case_id=subject.case_id,
        labels=subject.labels,
        status=subject.status,
        assumed=subject.assumed,
        duration_ms=subject.duration_ms,
        events=subject.events,
        conflicts=subject.conflicts,
        arrived_us=subject.arrived,
        abandoned_us=subject.arrived + int(definition.abandon_after_seconds * 1e6),
        owed=[evaluator.name for evaluator in sheet.owed],
        unscored=len(sheet.owed) + len([score for score in scores if score.outcome in UNKNOWN]),
        composites=composites.of(subject.kind, {score.metric: score.value for score in scores}),
        scores=scores,
        verdicts=verdicts,
    )
    quality = [score for score in scores if score.layer != "diagnostic" or score.floor is not None]
    if quality or sheet.owed:
        row.hard_fails = len([score for score in quality if score.hard_fail])
        row.stages = _stages(sheet, quality, definition)
        failing = {score.stage for score in quality if score.hard_fail} if row.hard_fails else ()
        row.first_failing_stage = next((stage[0] for stage in row.stages if stage[0] in failing), "")
    if isinstance(subject, Iteration):
        row.number, row.through_stage = subject.number, subject.through_stage
        row.steps = list(map(step_row, subject.steps))
        row.effects = list(map(effect_row, subject.effects))
        if subject.state == "complete":
            row.triage, row.triage_evidence = triage(subject, scores)
    return row


def _stages(sheet: Sheet, quality: list[StoredScore], definition: Definition) -> list[StageRow]:
    shares: dict[str, list[float]] = {}
    hard_fail: dict[str, bool] = {}
    unknown = {evaluator.stage for evaluator in sheet.owed}
    for score in quality:
        if score.value is not None:
            metric = definition.metric(score.metric)
            best = max(metric.scale) if metric and metric.scale else 1
            shares.setdefault(score.stage, []).append(score.value / (best or 1))
            if score.floor is not None:
                hard_fail[score.stage] = score.value < score.floor or hard_fail.get(score.stage, False)
        elif score.outcome in UNKNOWN:
            unknown.add(score.stage)
    started = tuple(dict.fromkeys([step.stage for step in sheet.subject.steps]))
    rows: list[StageRow] = []
    for stage in _in_order(definition.stages, started, frozenset(shares.keys() | unknown)):
        if stage in unknown:
            rows.append((stage, None, None, None))
        else:
            values = shares[stage]
            rows.append((stage, sum(values) / len(values), min(values), hard_fail.get(stage)))
    return rows


@lru_cache(maxsize=4096)
def _in_order(named: tuple[str, ...], started: tuple[str, ...], scored: frozenset[str]) -> list[str]:
    """Scores that have no stage are about the whole, and come last."""
    order = [stage for stage in order_stages(named, started) if stage and stage in scored]
    return order + sorted(scored.difference(order), key=lambda stage: (not stage, stage))


def _passed(rows: list[SubjectRow]) -> bool | None:
    run = rows[0]
    for score in run.scores:
        if score.metric == "reward" and score.outcome != "not_applicable":
            return None if score.value is None else score.value == 1
    if run.hard_fails:
        return False
    if run.state != "complete" or any(row.owed or row.status in ("error", "cancelled") for row in rows):
        return None
    outcomes = {score.outcome for row in rows for score in row.scores if score.floor is not None}
    return True if "scored" in outcomes and outcomes.isdisjoint(UNKNOWN) else None
