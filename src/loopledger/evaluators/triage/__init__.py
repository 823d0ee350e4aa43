"""Gives each failed iteration its first cause."""

from collections.abc import Sequence

from loopledger.schemas.iterations import Iteration
from loopledger.schemas.scores import Score


def triage(iteration: Iteration, scores: Sequence[Score]) -> tuple[str, str]:
    """The cause and its evidence; both empty if the iteration did not fail."""
    if iteration.status == "error":
        return "harness", iteration.error or "the iteration ended in error"
    failed = [score.metric for score in scores if score.hard_fail]
    return ("needs_review", f"hard fail on {', '.join(failed)}") if failed else ("", "")
