"""Gives each failed iteration or run its first cause in the decision tree."""

import re
from collections.abc import Sequence

from loopledger.evaluators.text import excerpt
from loopledger.evaluators.triage.causes import CAUSES, CORRECT_REFUSAL, LABEL_METRIC
from loopledger.evaluators.triage.rules import EVIDENCE_CHARS, Scores, described, explanations, interruptions
from loopledger.schemas.definitions import Definition
from loopledger.schemas.events import ScoreRecorded
from loopledger.schemas.iterations import Run, Subject
from loopledger.schemas.scores import HUMAN

Finding = tuple[str, str]  # the cause and its evidence

NOT_FAILED = ("", "")
_INTERRUPTIONS = CAUSES[: CAUSES.index("grader")]


def triage_run(run: Run, scores: Sequence[Scores], definition: Definition) -> list[Finding]:
    """`scores` and the result have the run first, then its iterations.

    A failure counts once: the run gets a cause only where none of its iterations has one.
    """
    findings = [NOT_FAILED]
    is_own = run.state == "complete"
    for position, iteration in enumerate(run.iterations, 1):
        finding = NOT_FAILED
        if iteration.state == "complete":
            finding = triage(iteration, scores[position], definition, run.verdicts)
        findings.append(finding)
        # The scores of a whole run mean nothing where its later stages were switched off.
        is_own = is_own and finding is NOT_FAILED and not iteration.through_stage
    if is_own and _may_have_failed(run, scores[0]):
        findings[0] = triage(run, scores[0], definition)
    return findings


def _may_have_failed(run: Run, scores: Scores) -> bool:
    """As in `runs.passed`, a reward has the last word."""
    if not scores and not run.verdicts:
        return run.status in ("error", "cancelled")
    return not any(score.metric == "reward" and score.value == 1 for score in scores)


def triage(
    subject: Subject,
    scores: Scores,
    definition: Definition,
    inherited: Sequence[ScoreRecorded] = (),
) -> Finding:
    """`inherited` are the run's verdicts: its label holds for each failed iteration that has none."""
    found = interruptions(subject)
    failed = [s for s in scores if s.floor is not None and s.value is not None and s.value < s.floor]
    label, said = _label(subject.verdicts) if subject.verdicts else NOT_FAILED
    if not found and not failed and label not in _INTERRUPTIONS:
        return NOT_FAILED
    if not label:
        label, said = _label(inherited)
    if failed:
        found = explanations(subject, scores, definition) | found
        found["needs_review"] = "; ".join(map(described, failed[:3]))
    if label == CORRECT_REFUSAL and found.keys().isdisjoint(("harness", "truncation")):
        return "", said
    if label in CAUSES:
        found.setdefault(label, said)
    cause = next(cause for cause in CAUSES if cause in found)
    if label in ("", cause):
        return cause, found[cause]
    why = "which the tree asks about later" if label in (*CAUSES, CORRECT_REFUSAL) else "which is not a cause"
    return cause, f"{found[cause]} (labelled {excerpt(label)}, {why})"


def _label(verdicts: Sequence[ScoreRecorded]) -> Finding:
    """The latest human label, and the evidence that it makes. `needs_review` takes a label back."""
    for verdict in reversed(verdicts):
        if verdict.metric == LABEL_METRIC and verdict.label and (verdict.source or "").lower() == HUMAN:
            label = re.sub(r"_(error|failure)$", "", "_".join(re.findall(r"[^\s_-]+", verdict.label.lower())))
            note = f": {excerpt(verdict.explanation, EVIDENCE_CHARS)}" if verdict.explanation else ""
            return NOT_FAILED if label == "needs_review" else (label, f"labelled {label}{note}")
    return NOT_FAILED
