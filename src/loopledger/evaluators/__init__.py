"""Functions from an iteration or run to scores, with no storage or broker."""

from loopledger.evaluators.base import Evaluator, Pack, evaluator
from loopledger.evaluators.gates import gate
from loopledger.schemas.cases import Expected
from loopledger.schemas.iterations import Effect, Step
from loopledger.schemas.scores import Composite, Metric, Score, not_applicable

__all__ = [
    "Composite",
    "Effect",
    "Evaluator",
    "Expected",
    "Metric",
    "Pack",
    "Score",
    "Step",
    "evaluator",
    "gate",
    "not_applicable",
]
