"""A span as it is stored, and as it travels through Kafka: a line of JSON.

New fields get defaults. The line borrows an event's keys, which is how the masker knows the ids and
times that it must leave alone.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from loopledger.ingest.otlp.conventions import Role
from loopledger.schemas.cases import Expected
from loopledger.schemas.events import Cut, Id, Kind, Labels, OptionalId, Status, Usage

FIRST_US = 365 * 86400 * 10**6  # 1971
LAST_US = 229 * FIRST_US  # 2198

Moment = Annotated[int, Meta(ge=FIRST_US, le=LAST_US)]


class Verdict(Struct, array_like=True, gc=False):
    metric: Id
    value: float | None
    label: str | None = None
    explanation: str | None = None
    by_human: bool = False


class Span(Struct, tag_field="type", tag="span", omit_defaults=True, gc=False):
    project: Id
    trace_id: Id = field(name="iteration_id")
    span_id: Id = field(name="step_id")
    conversation: OptionalId = field(name="run_id")
    time: tuple[Moment, Moment]  # start and end, in microseconds since 1970
    name: str = field(name="span_name")
    parent: OptionalId = ""
    role: Role = field(default="plumbing", name="kind")
    local_parent: bool = False  # the parent is known to be in the same process
    stage: OptionalId = ""
    input: Any = None
    output: Any = None
    error: str | None = None
    model: str | None = None
    served_model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
    tool: OptionalId = ""
    call_id: str | None = None
    verdicts: list[Verdict] | None = None
    cut: dict[str, Cut] | None = None
    attributes: Any = None  # those that no convention explains
    # These describe the span's iteration.
    iteration_kind: Kind | None = None
    status: Status | None = None
    case_id: str | None = None
    expected: Expected | None = None
    labels: Labels | None = None
    resource_labels: Labels | None = None
