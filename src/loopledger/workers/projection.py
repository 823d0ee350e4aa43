"""Turns a run's score sheets into the rows that the views read."""

from collections.abc import Sequence
from typing import cast

from loopledger.evaluators.composites import Composites
from loopledger.evaluators.sheet import Sheet
from loopledger.evaluators.stages import first_failing_stage, is_quality, stage_rows
from loopledger.evaluators.triage import triage_run
from loopledger.ledger.subjects import SubjectRow, effect_row, step_row
from loopledger.schemas.definitions import Definition
from loopledger.schemas.iterations import Iteration, Run
from loopledger.schemas.scores import UNKNOWN


def project_run(
    sheets: Sequence[Sheet], definition: Definition, composites: Composites, events: int, activation: int
) -> list[SubjectRow]:
    """`sheets` and the result have the run first, then its iterations."""
    rows = [_row(sheet, definition, composites) for sheet in sheets]
    findings = triage_run(cast(Run, sheets[0].subject), [row.scores for row in rows], definition)
    for row, finding in zip(rows, findings, strict=True):
        row.triage, row.triage_evidence = finding
    run = rows[0]
    run.number, run.events, run.activation = len(rows) - 1, events, activation
    run.hard_fails = sum(row.hard_fails for row in rows)
    run.unscored = sum(row.unscored for row in rows)
    run.passed = _passed(rows, any(sheet.owed or sheet.lacking for sheet in sheets))
    return rows


def _row(sheet: Sheet, definition: Definition, composites: Composites) -> SubjectRow:
    subject = sheet.subject
    scores, verdicts = sheet.current()
    waiting = [evaluator.stage for evaluator in sheet.owed] + [each.stage for each in sheet.lacking]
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
        unscored=len(waiting) + len([score for score in scores if score.outcome in UNKNOWN]),
        composites=composites.of(subject.kind, {score.metric: score.value for score in scores}),
        scores=scores,
        verdicts=verdicts,
    )
    quality = list(filter(is_quality, scores))
    if quality or waiting:
        if waiting:
            own_stages = sheet.own_stages()
            waiting = [own_stages.get(stage, stage) for stage in waiting]
        # Without steps, the order in which verdicts were given is all that tells of the stages' order.
        started = [step.stage for step in subject.steps] or [each.stage or "" for each in subject.verdicts]
        row.stages = stage_rows(quality, tuple(dict.fromkeys(started)), definition, waiting)
        row.hard_fails = len([score for score in quality if score.hard_fail])
        if row.hard_fails:
            row.first_failing_stage = first_failing_stage(quality, row.stages)
    if isinstance(subject, Iteration):
        row.number, row.through_stage = subject.number, subject.through_stage
        row.steps = list(map(step_row, subject.steps))
        row.effects = list(map(effect_row, subject.effects))
    return row


def _passed(rows: list[SubjectRow], is_waiting: bool) -> bool | None:
    run = rows[0]
    for score in run.scores:
        if score.metric == "reward" and score.outcome != "not_applicable":
            return None if score.value is None else score.value == 1
    if run.hard_fails:
        return False
    if run.state != "complete" or is_waiting or any(row.status in ("error", "cancelled") for row in rows):
        return None
    outcomes = {score.outcome for row in rows for score in row.scores if score.floor is not None}
    return True if "scored" in outcomes and outcomes.isdisjoint(UNKNOWN) else None
