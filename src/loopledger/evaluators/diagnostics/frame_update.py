"""A frame against the earlier ones of its run: did the diagnosis move?"""

from typing import Any

from loopledger.evaluators.builtin import builtin, metrics
from loopledger.evaluators.diagnostics.frame_shape import check_of, hypotheses_of, statement_of
from loopledger.evaluators.text import content_words, excerpt, is_blank
from loopledger.schemas.scores import Score

STAGE = "frame_update"

Frame = dict[str, Any]


def _repeated_check(frame: Frame, earlier_frames: list[Frame]) -> Score | None:
    check = check_of(frame)
    if not (asked := content_words(check)):
        return None
    for back, earlier in enumerate(reversed(earlier_frames), 1):
        if content_words(check_of(earlier)) == asked:
            when = "the previous frame" if back == 1 else f"{back} frames back"
            return Score("repeated_next_check", 1.0, f"repeats the check of {when}: {excerpt(check)}")
    return Score("repeated_next_check", 0.0)


def _stands_still(before: dict[str, Any], after: dict[str, Any]) -> bool:
    if before.get("status") != after.get("status") or before.get("confidence") != after.get("confidence"):
        return False
    old, new = content_words(statement_of(before)), content_words(statement_of(after))
    # Under one id, half the words in common is a rewording; fewer is another hypothesis in its place.
    same_id = "id" in after and before.get("id") == after["id"]
    return old == new or (same_id and 2 * len(old & new) >= len(old | new))


def _unmoved(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> Score | None:
    if not before:
        return None
    if len(before) == len(after) and all(map(_stands_still, before, after)):
        return Score("hypotheses_unmoved", 1.0, "the hypotheses kept their order, status and confidence")
    return Score("hypotheses_unmoved", 0.0)


def _dropped(previous: Frame, frame: Frame) -> Score | None:
    if is_blank(previous.get("competing_interpretation")):
        return None
    if is_blank(frame.get("competing_interpretation")):
        return Score("dropped_competing_interpretation", 1.0, "the competing interpretation is gone")
    return Score("dropped_competing_interpretation", 0.0)


def _rejected(hypotheses: list[dict[str, Any]]) -> int:
    return sum([hypothesis.get("status") == "rejected" for hypothesis in hypotheses])


def _score(frame: Frame, earlier_frames: list[Frame]) -> list[Score]:
    previous = earlier_frames[-1]
    before, after = hypotheses_of(previous), hypotheses_of(frame)
    dropped = _dropped(previous, frame)
    scores = [s for s in (_repeated_check(frame, earlier_frames), _unmoved(before, after), dropped) if s]
    if not scores:
        return []
    # A rival that was just ruled out may go.
    excused = dropped if _rejected(after) > _rejected(before) else None
    faults = [score.explanation for score in scores if score.value and score is not excused]
    return [*scores, Score("frame_progress", 1 - len(faults) / len(scores), "; ".join(faults))]


frame_update_checks = builtin(
    "frame_update_checks",
    _score,
    stage=STAGE,
    kinds="continuation",
    metrics=(
        *metrics(
            STAGE,
            "diagnostic",
            repeated_next_check="The next check has the same words as an earlier one",
            hypotheses_unmoved="No hypothesis changed after the observation",
            dropped_competing_interpretation="The previous frame's competing interpretation is gone",
        ),
        *metrics(STAGE, "gate", frame_progress="Share of: a new check, moved hypotheses, a kept rival"),
    ),
)
