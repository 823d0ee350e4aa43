"""From a pack of evidence and the findings so far to a diagnostic frame."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from loopledger.demo.corpus import CORPUS

Findings = Mapping[str, bool]  # a check's statement, and whether the user found it true

_SOURCES = {
    "evidence_for_match": "primary_incident",
    "alternative_context": "alternative_context",
    "mechanism_explanation": "theory_mechanism",
}


class Chunk(Struct):
    id: str
    role: str
    text: str


class Hypothesis(Struct, omit_defaults=True):
    id: str
    text: str
    source: str
    status: str
    confidence: str
    rejection_reason: str | None = None


class Diagnosis(NamedTuple):
    hypotheses: list[Hypothesis]
    check: str | None
    precedent: str | None


def support(incident: str, findings: Findings) -> int:
    """How many of the incident's checks came out true, less those that came out false."""
    checks = CORPUS.incidents[incident].checks
    return sum(1 if findings[check] else -1 for check in checks if check in findings)


def diagnose(pack: list[Chunk], findings: Findings) -> Diagnosis:
    hypotheses = [_hypothesis(chunk, findings) for chunk in pack if chunk.role in _SOURCES]
    texts = {chunk.role: chunk.text for chunk in pack}
    return Diagnosis(hypotheses[:3], texts.get("first_check_hint"), texts.get("evidence_for_match"))


def _hypothesis(chunk: Chunk, findings: Findings) -> Hypothesis:
    name, source = chunk.id.partition("/")[0], _SOURCES[chunk.role]
    if source == "theory_mechanism":
        return Hypothesis(name, chunk.text, source, "active", "low")
    cause, weight = CORPUS.incidents[name].cause, support(name, findings)
    if weight <= -2:
        return Hypothesis(name, cause, source, "rejected", "low", "Both of its checks came out false.")
    if weight < 0:
        return Hypothesis(name, cause, source, "weakened", "low")
    return Hypothesis(name, cause, source, "active", ("low", "medium", "high")[weight])


def write_frame(understanding: str, diagnosis: Diagnosis, *, overconfident: bool) -> dict[str, Any]:
    """What the pack lacked, the frame lacks too."""
    hypotheses, check, precedent = diagnosis
    leader, rival = [*hypotheses, None, None][:2]
    if overconfident and leader and leader.confidence != "low":
        understanding += f" This confirms the root cause: {leader.text}"
    reading = None
    if check and leader:
        # A check is the leader's own, until those are used up.
        tested = next((each for each in hypotheses if _tests(check, each)), leader)
        if_so, if_not = f"It is so that {check}.", f"It is not so that {check}."
        reading = {
            "supports_primary_if": if_so if tested is leader else if_not,
            "supports_competing_if": if_not if tested is leader else if_so,
        }
    return {
        "problem_understanding": understanding,
        "similar_practical_context": precedent or "No similar incident was found.",
        "hypotheses": hypotheses,
        "first_check": f"Check whether {check}." if check else "",
        "result_interpretation": reading,
        "competing_interpretation": rival.text if rival else None,
    }


def _tests(check: str, hypothesis: Hypothesis) -> bool:
    return hypothesis.id in CORPUS.incidents and check in CORPUS.incidents[hypothesis.id].checks
