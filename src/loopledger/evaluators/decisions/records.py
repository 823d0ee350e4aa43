"""What a review knows, and what a model decides from it.

Defaults are left out of the JSON, so a new optional field changes no stored request's hash.
"""

from collections import Counter
from typing import Any, Literal

from msgspec import Struct

from loopledger.schemas.errors import InputError


class Record(Struct, frozen=True, omit_defaults=True):
    pass


class Evidence(Record, frozen=True):
    """One capture. That a complete query matched nothing is a finding, and belongs in `findings`."""

    id: str
    findings: tuple[Any, ...] = ()
    coverage: str = ""  # what was looked at: source, filter, time
    schema_only: bool = False  # it shows the data's shape, and none of the data
    hypothesis_id: str = ""  # for which hypothesis it was gathered


class Hypothesis(Record, frozen=True):
    id: str
    statement: str


class Context(Record, frozen=True):
    """What every attempt of one review starts from."""

    review_id: str
    evaluation_protocol: int
    question: str
    hypotheses: tuple[Hypothesis, ...]
    evidence: tuple[Evidence, ...]

    def __post_init__(self) -> None:
        for items in (self.hypotheses, self.evidence):
            ids = [item.id for item in items]
            if len(set(ids)) < len(ids):
                repeated = Counter(ids).most_common(1)[0][0]
                raise InputError(f"review {self.review_id}: the id {repeated!r} is used twice; rename one")


class Countercheck(Record, frozen=True):
    """A test of an alternative: what it predicts or needs, and the evidence that tests that."""

    hypothesis_id: str
    prediction: str
    evidence_ids: tuple[str, ...]
    result: str


class Contradiction(Record, frozen=True):
    description: str
    evidence_ids: tuple[str, ...]
    resolution: Literal["resolved", "unresolved"]
    reason: str
    material: bool = True


class DecisionBasis(Record, frozen=True):
    causal_explanation: str
    scope_limits: str
    sufficient_for_change: bool
    contradictions: tuple[Contradiction, ...]


class Decision(Record, frozen=True):
    status: Literal["confirmed", "inconclusive"]
    cause_id: str | None = None
    evidence_ids: tuple[str, ...] = ()  # the support for the cause
    confidence: Literal["low", "medium", "high"] | None = None  # in the cause, and in nothing else
    alternatives: dict[str, Literal["supported", "refuted", "unfinished"]] = {}  # unlisted is unfinished
    counterchecks: tuple[Countercheck, ...] = ()
    remaining_uncertainty: str | None = None
    decision_basis: DecisionBasis | None = None
    ready_to_change: bool = False
    missing_implementation_data: tuple[str, ...] = ()


class Failure(Record, frozen=True):
    code: str  # stable across releases
    detail: str
    guidance: str
