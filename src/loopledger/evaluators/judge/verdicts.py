"""Turns the judge's replies into scores. Whatever is not a clean verdict is an error, with the raw reply."""

from collections.abc import Sequence
from statistics import median_low
from typing import Any, NamedTuple

import msgspec

from loopledger.evaluators.judge.suite import SCALE
from loopledger.schemas.scores import Score


class Reply(NamedTuple):
    text: str
    error: str = ""  # why none of it can be used


class Verdict(NamedTuple):
    score: int | None
    explanation: str


def read_verdicts(suites: Sequence[str], reply: Reply) -> list[Verdict]:
    if reply.error:
        return [Verdict(None, reply.error)] * len(suites)
    try:
        given = msgspec.json.decode(reply.text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return [Verdict(None, "the judge's reply is not a JSON object")] * len(suites)
    return [_verdict(given.get(suite)) for suite in suites]


def _verdict(given: Any) -> Verdict:
    match given:
        case {"evidence": str(evidence), "score": score}:
            if type(score) is int and score in SCALE:
                return Verdict(score, evidence)
            return Verdict(None, f"the judge's score {score!r:.40} is not 0, 1 or 2")
    return Verdict(None, "the judge's reply lacks the evidence or the score of this suite")


def scores_of(suites: Sequence[str], replies: Sequence[Reply]) -> list[Score]:
    """The median of the samples, the lower of two middle ones. More than half of them must be valid."""
    scores = []
    samples = [read_verdicts(suites, reply) for reply in replies]
    for suite, verdicts in zip(suites, zip(*samples, strict=True), strict=True):
        values = [verdict.score for verdict in verdicts if verdict.score is not None]
        detail: dict[str, Any] = {}
        if len(replies) > 1:
            detail["samples"] = [verdict.score for verdict in verdicts]
            detail["spread"] = max(values) - min(values) if values else None
        value = median_low(values) if len(values) * 2 > len(replies) else None
        chosen = [verdict.score for verdict in verdicts].index(value)
        if value is None:
            detail["reply"] = replies[chosen].text
        scores.append(
            Score(
                suite,
                value,
                verdicts[chosen].explanation,
                "error" if value is None else "scored",
                detail=msgspec.json.encode(detail).decode() if detail else "",
            )
        )
    return scores
