"""Events, version 1: the one wire format of the spool, HTTP, files and Kafka.

New fields get defaults, and the type of an existing field never changes.
"""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from loopledger.schemas.cases import Expected
from loopledger.schemas.limits import MAX_ID_CHARS, MAX_LABELS
from loopledger.schemas.scores import Layer

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARS)]
OptionalId = Annotated[str, Meta(max_length=MAX_ID_CHARS)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Labels = Annotated[dict[str, str], Meta(max_length=MAX_LABELS)]
Kind = Literal["initial", "continuation"]
StepStatus = Literal["ok", "error", "cancelled"]
Status = Literal["ok", "error", "cancelled", "waiting"]


class RunKey(NamedTuple):
    project: str
    run_id: str


class Usage(Struct, omit_defaults=True, frozen=True, gc=False):
    """The tokens of one model call. `input_tokens` includes the cached ones."""

    input_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_write_1h_tokens: Count | None = None  # the part of the writes that is kept for an hour


class Cut(Struct, gc=False):
    """The size and hash of a field's JSON before the producer shortened it."""

    bytes: int
    sha256: str


class BaseEvent(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    run_id: Id
    time: Annotated[datetime, Meta(tz=True)]
    v: Literal[1] = 1
    project: Id = "default"
    writer: OptionalId = ""
    cut: dict[str, Cut] | None = None


class RunEvent(BaseEvent, kw_only=True):
    seq: Count
    iteration_id: Literal[""] = ""


class IterationEvent(BaseEvent, kw_only=True):
    seq: Count
    iteration_id: Id


class RunStarted(RunEvent, tag="run_started", kw_only=True):
    """A run was opened. Its case, labels and targets hold for each of its iterations."""

    case_id: str | None = None
    labels: Labels | None = None
    expected: Expected | None = None


class RunFinished(RunEvent, tag="run_finished", kw_only=True):
    """The run is over, which sets off run-level evaluators."""

    status: Status | None = None
    iterations: Count | None = None


class IterationStarted(IterationEvent, tag="iteration_started", kw_only=True):
    """One bounded pass began."""

    kind: Kind | None = None
    previous: str | None = None
    input: Any = None
    case_id: str | None = None
    labels: Labels | None = None
    expected: Expected | None = None
    through_stage: str | None = None


class IterationFinished(IterationEvent, tag="iteration_finished", kw_only=True):
    """The pass ended. It is complete once no writer's `seq` has a gap."""

    status: Status | None = None
    output: Any = None
    error: str | None = None
    assumed: bool = False  # the source has no sequence numbers, so a loss would not show


class StepStarted(IterationEvent, tag="step_started", kw_only=True):
    """One piece of work began."""

    step_id: Id
    stage: str
    name: str | None = None
    parent: str | None = None
    input: Any = None


class StepFinished(IterationEvent, tag="step_finished", kw_only=True):
    """One piece of work ended. Valid without a `step_started`."""

    step_id: Id
    stage: str
    name: str | None = None
    parent: str | None = None
    status: StepStatus | None = None
    output: Any = None
    error: str | None = None
    model: str | None = None
    served_model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class EffectCommitted(IterationEvent, tag="effect_committed", kw_only=True):
    """A tool call that was really executed."""

    tool: Id
    arguments: Any
    stage: str | None = None
    step_id: str | None = None
    call_id: str | None = None
    result: Any = None
    is_error: bool | None = None


class Withdrawn(IterationEvent, tag="withdrawn", kw_only=True):
    """The events of these writers no longer count in this run, as when a late span changes a trace."""

    writers: list[str]


class ScoreRecorded(BaseEvent, tag="score_recorded", kw_only=True):
    """A verdict made elsewhere, at any time. Its identity is its content; a null value is unknown."""

    metric: Id
    value: float | bool | None
    iteration_id: OptionalId = ""
    seq: Count | None = None
    source: str | None = None
    layer: Layer | None = None
    stage: str | None = None
    floor: float | None = None
    explanation: str | None = None
    label: str | None = None  # a verdict in words, such as a failure's cause
    iteration_number: Annotated[int, Meta(ge=1, le=2**31)] | None = None  # when the id is not known
    # These describe a subject that has no events of its own, as in a table of scores.
    kind: Kind | None = None
    case_id: str | None = None
    labels: Labels | None = None


Event = (
    RunStarted
    | IterationStarted
    | StepStarted
    | StepFinished
    | EffectCommitted
    | IterationFinished
    | RunFinished
    | ScoreRecorded
    | Withdrawn
)
