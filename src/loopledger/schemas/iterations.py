"""Iterations and runs, as folded from their events."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from loopledger.schemas.cases import Expected
from loopledger.schemas.events import ScoreRecorded, Usage

# The views add `abandoned`: open, and silent past the time-out. They leave out what was `removed`.
State = Literal["open", "incomplete", "complete", "removed"]


class Step(Struct, gc=False):
    step_id: str
    stage: str
    time: datetime
    name: str = ""
    parent: str | None = None
    input: Any = None
    status: str = "open"  # until its end arrives; then ok, error or cancelled
    output: Any = None
    error: str | None = None
    model: str | None = None
    served_model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None  # None too where a nested step carries it, so that sums are right
    cost_usd: float | None = None  # None when the price is unknown
    duration_ms: float | None = None


class Effect(Struct, gc=False):
    tool: str
    arguments: Any = None
    result: Any = None
    is_error: bool = False
    stage: str = ""
    step_id: str = ""
    call_id: str = ""
    time: datetime | None = None


class Subject(Struct, kw_only=True):
    """What can be scored: an iteration or a run."""

    project: str
    run_id: str
    time: datetime
    iteration_id: str = ""
    kind: str = ""  # empty on a run
    state: State = "open"
    status: str = ""  # empty until it finishes
    assumed: bool = False  # its completeness was assumed, not proved by sequence numbers
    case_id: str = ""
    labels: dict[str, str] = {}
    expected: Expected | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    steps: list[Step] = []  # by start; on a run, those of all its iterations
    effects: list[Effect] = []  # likewise
    verdicts: list[ScoreRecorded] = []  # oldest first
    duration_ms: float | None = None
    through_stage: str = ""  # later stages were switched off; on a run, in its last iteration
    cut: list[str] = []  # what the producer shortened, such as `retrieval.output`
    events: int = 0  # verdicts aside; 0 where the subject is known from verdicts alone
    conflicts: int = 0  # events that lost to other content under the same identity
    arrived: int = 0  # when its latest event first reached the ledger, in microseconds since 1970


class Iteration(Subject, kw_only=True):
    number: int = 0
    previous_id: str = ""
    previous: "Iteration | None" = None


class Run(Subject, kw_only=True):
    iterations: list[Iteration] = []
