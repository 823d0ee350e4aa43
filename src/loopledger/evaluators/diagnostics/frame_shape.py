"""One frame by itself: whether it has the loop's shape, and whether a reader can act on it."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.builtin import builtin, contract_metrics, metrics, verdict
from loopledger.evaluators.text import excerpt, is_blank, text_of
from loopledger.schemas.scores import Score

STAGE = "final_answer"

Text = Annotated[str, Meta(pattern=r"\S")]


class _Hypothesis(Struct, forbid_unknown_fields=True, gc=False):
    id: Text
    text: Text
    status: Literal["active", "weakened", "rejected"]
    source: Literal["primary_incident", "alternative_context", "theory_mechanism"]
    confidence: Literal["low", "medium", "high"]
    rejection_reason: Text | None = None

    def __post_init__(self) -> None:
        if (self.status == "rejected") != (self.rejection_reason is not None):
            raise ValueError("A rejected hypothesis, and no other, has a `rejection_reason`")


class _Interpretation(Struct, forbid_unknown_fields=True, gc=False):
    supports_primary_if: Text
    supports_competing_if: Text
    inconclusive_if: Text | None = None


class _Frame(Struct, forbid_unknown_fields=True, gc=False):
    problem_understanding: Text
    similar_practical_context: Text
    hypotheses: Annotated[list[_Hypothesis], Meta(min_length=2, max_length=3)]
    first_check: Text
    result_interpretation: _Interpretation
    competing_interpretation: Text | None


def check_of(frame: dict[str, Any]) -> str:
    return text_of(frame.get("first_check") or frame.get("next_check"))


def hypotheses_of(frame: dict[str, Any]) -> list[dict[str, Any]]:
    """As objects, also where they were recorded as plain strings or keyed by id."""
    recorded = frame.get("hypotheses") or []
    if type(recorded) is not list:
        recorded = list(recorded.values()) if type(recorded) is dict else [recorded]
    return [item if type(item) is dict else {"text": item} for item in recorded]


def statement_of(hypothesis: dict[str, Any]) -> str:
    return text_of(hypothesis.get("text", hypothesis))


def _shape_problems(frame: dict[str, Any]) -> list[str]:
    try:
        msgspec.convert(frame, _Frame)
    except msgspec.ValidationError as error:
        return [excerpt(str(error).replace("`str` matching regex '\\\\S'", "text that is not blank"))]
    return []


def _explains_both_outcomes(reading: Any) -> bool:
    if type(reading) is dict and ("supports_primary_if" in reading or "supports_competing_if" in reading):
        primary = text_of(reading.get("supports_primary_if")).strip()
        competing = text_of(reading.get("supports_competing_if")).strip()
        return bool(primary and competing) and primary != competing
    return not is_blank(reading)


def _actionable(frame: dict[str, Any]) -> Score:
    """Only the parts that the frame has keys for count, so another shape is no fault."""
    parts = {}
    if "hypotheses" in frame:
        statements = {statement_of(hypothesis).strip() for hypothesis in hypotheses_of(frame)}
        parts["fewer than two distinct hypotheses"] = len(statements - {""}) >= 2
    if "first_check" in frame or "next_check" in frame:
        parts["no next check"] = not is_blank(check_of(frame))
    if "result_interpretation" in frame:
        parts["no reading of each outcome"] = _explains_both_outcomes(frame["result_interpretation"])
    faults = [fault for fault, sound in parts.items() if not sound]
    return Score("frame_actionable", 1 - len(faults) / len(parts), "; ".join(faults))


def frame_checks(certainty_phrases: list[str], strict: bool) -> Evaluator:
    phrases = [phrase.casefold() for phrase in certainty_phrases]

    def score(frame: dict[str, Any]) -> list[Score]:
        text = text_of(frame).casefold()
        claims = [f"says {phrase!r}" for phrase in phrases if phrase in text]
        return [
            verdict("frame_well_formed", _shape_problems(frame) + claims),
            verdict("frame_leaves_cause_open", claims),
            _actionable(frame),
        ]

    declared = (
        *contract_metrics(STAGE, strict, frame_well_formed="The frame has exactly the loop's shape"),
        *metrics(
            STAGE,
            "gate",
            frame_leaves_cause_open="The frame has none of the phrases that claim certainty",
            frame_actionable="Share of: rival hypotheses, a next check, a reading of each outcome",
        ),
    )
    return builtin("frame_checks", score, stage=STAGE, metrics=declared, settings=(phrases, strict))
