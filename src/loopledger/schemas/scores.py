"""Scores, and what is known about a metric."""

from typing import Literal

from msgspec import Struct

Layer = Literal["judge", "gold", "gate", "diagnostic"]
Outcome = Literal["scored", "not_applicable", "skipped", "error"]

UNKNOWN = ("skipped", "error")  # the outcomes that stand for a value that nobody knows
HUMAN = "human"  # the source whose scores stay in the history and out of every rate


class Score(Struct, array_like=True, gc=False):
    """One metric on one iteration or run. Only the outcome `scored` has a value.

    A declared `Metric` sets stage, layer and floor. Otherwise they are these, else the evaluator's.
    """

    metric: str
    value: float | None = None
    explanation: str = ""
    outcome: Outcome = "scored"
    stage: str = ""
    layer: Layer | None = None
    floor: float | None = None
    detail: str = ""  # JSON for analysts, such as a judge's raw reply or the spread of its samples

    @property
    def hard_fail(self) -> bool:
        return self.value is not None and self.floor is not None and self.value < self.floor


class StoredScore(Score, array_like=True, gc=False):
    """A score with what made it. The order of the fields is that of the ledger's tuple."""

    source: str = ""
    evaluator: str = ""  # empty for a verdict made elsewhere
    version: str = ""


class Evaluation(Struct, array_like=True, gc=False):
    """One call of one evaluator on one subject: a row of the score log."""

    project: str
    run_id: str
    iteration_id: str
    evaluator: str
    version: str
    digest: int  # of the inputs
    written: int  # microseconds since 1970
    scores: list[StoredScore]

    @property
    def unsettled(self) -> int:
        """How many of its scores a second try could mend."""
        return sum(score.outcome in UNKNOWN for score in self.scores)


def not_applicable(metric: str, reason: str) -> Score:
    return Score(metric, None, reason, "not_applicable")


class Metric(Struct, frozen=True, omit_defaults=True):
    """A metric's place and scale. The name `ndcg` also covers `ndcg.theory`.

    Outside the diagnostic layer, higher is better.
    """

    name: str
    stage: str = ""
    layer: Layer | None = None
    floor: float | None = None  # below it is a hard fail; without one, the metric only explains
    scale: tuple[float, ...] = ()  # the only valid values, such as 0, 1 and 2
    kinds: tuple[str, ...] = ()  # the kinds of iteration that it is meant for; empty is all
    description: str = ""


class Composite(Struct, frozen=True, omit_defaults=True):
    """A value per iteration that is derived from its scores. A report gives its mean.

    Exactly one of `mean` and `when` is set. With an unknown input, the value is unknown.
    """

    name: str
    mean: tuple[str, ...] = ()  # the mean of these metrics
    when: str = ""  # 1 where this condition holds, else 0: `a >= 1 and not (b == 0 or c < 2)`
    kinds: tuple[str, ...] = ()
    stage: str = ""
    description: str = ""
