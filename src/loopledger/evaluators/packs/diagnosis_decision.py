"""Diagnosis decisions: the validator, run again on what was recorded, and the suites that need a reader."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from loopledger.evaluators.base import Pack
from loopledger.evaluators.builtin import builtin, metrics, read_settings, verdict
from loopledger.evaluators.decisions import Failure, Review, validate
from loopledger.schemas.masking import MASK
from loopledger.schemas.scores import Metric, Score, not_applicable

STAGE = "decision"

SUITES = tuple(
    Metric(name, STAGE, "judge", 1, (0, 1, 2), description=text)
    for name, text in {
        "decision_evidence_relevance": "The cited findings test what the cause predicts or needs",
        "decision_countercheck_adequacy": "The countercheck could have told the alternative from the cause",
        "decision_contradiction_completeness": "No finding that conflicts with the cause goes unmentioned",
        "decision_claims_within_coverage": "No claim reaches beyond what the evidence covers",
    }.items()
)


def _validity(failures: tuple[Failure, ...]) -> Score:
    return verdict("decision_valid", [f"{failure.code}: {failure.detail}" for failure in failures])


def _codes(failures: Iterable[Failure]) -> list[str]:
    return [failure.code for failure in failures]


def _counts(failures: Iterable[Failure]) -> list[Score]:
    return [Score(f"decision_failures.{code}", count) for code, count in Counter(_codes(failures)).items()]


def _unless_edited(score: Score, edited: bool) -> Score:
    """Masking or a cut on the way to the ledger is no fault of the review."""
    if edited and score.value == 0:
        return not_applicable(score.metric, "the recording was masked or shortened")
    return score


def _of_review(review: Review, edited: bool) -> list[Score]:
    replayed = review.replay()
    changed = [
        f"call {attempt.call_ref} had {_codes(attempt.failures or ())}, and replays with {_codes(now)}"
        for attempt, now in replayed
        if _codes(attempt.failures or ()) != _codes(now)
    ]
    altered = [
        f"the request of call {attempt.call_ref} does not have the hash {attempt.request_hash}"
        for attempt in review.altered_requests()
    ]
    if review.pending:
        validity = not_applicable("decision_valid", "the last call is pending")
    elif rejected := review.attempts[-1].failures:  # a stored rejection is never turned into an approval
        validity = _validity(rejected)
    else:
        validity = _unless_edited(_validity(replayed[-1][1]), edited)
    return [
        validity,
        _unless_edited(verdict("decision_request_intact", altered), edited),
        _unless_edited(verdict("decision_replays", changed), edited),
        Score("decision_attempts", len(review.attempts)),
        *_counts([failure for attempt in review.attempts for failure in attempt.failures or ()]),
    ]


def _score(decision: Any, cut: list[str]) -> list[Score]:
    context = decision.get("context") if type(decision) is dict else None
    if type(context) is not dict or "evaluation_protocol" not in context:
        return []  # another agent's use of the word
    review = Review.load(decision)
    shortened = any(name.endswith(".output") for name in cut)
    if review.attempts:
        return _of_review(review, shortened or MASK.encode() in msgspec.json.encode(decision))
    if "reply" not in decision:
        return [not_applicable("decision_valid", "the review has no attempt and no reply")]
    failures = validate(decision["reply"], review.context)
    validity = _unless_edited(_validity(failures), shortened)
    return [validity] if validity.value is None else [validity, *_counts(failures)]


_METRICS = (
    *metrics(
        STAGE,
        "gate",
        1,
        decision_valid="The last decision passes the validator, under the protocol that it was made with",
        decision_request_intact="Each request, rebuilt from the record, has its stored hash",
        decision_replays="Each reply gets the same failure codes again",
    ),
    *metrics(
        STAGE,
        "diagnostic",
        decision_attempts="Calls that the review has made",
        decision_failures="Failures with this code, over all attempts",
    ),
)


def pack(**settings: Any) -> Pack:
    read_settings("diagnosis-decision", settings, msgspec.Struct)
    checks = builtin("decision_checks", _score, stage=STAGE, metrics=_METRICS)
    return Pack(name="diagnosis-decision", metrics=SUITES, evaluators=(checks,))
