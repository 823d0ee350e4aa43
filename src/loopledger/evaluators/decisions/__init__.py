"""Diagnosis decisions: their types, a deterministic validator, and reviews that retry and replay."""

from loopledger.evaluators.decisions.protocols import CURRENT_PROTOCOL, validate
from loopledger.evaluators.decisions.records import (
    Context,
    Contradiction,
    Countercheck,
    Decision,
    DecisionBasis,
    Evidence,
    Failure,
    Hypothesis,
)
from loopledger.evaluators.decisions.review import Attempt, Request, Review

__all__ = [
    "CURRENT_PROTOCOL",
    "Attempt",
    "Context",
    "Contradiction",
    "Countercheck",
    "Decision",
    "DecisionBasis",
    "Evidence",
    "Failure",
    "Hypothesis",
    "Request",
    "Review",
    "validate",
]
