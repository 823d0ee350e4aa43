"""What a reader of a file yields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct

from loopledger.schemas.events import Event


@dataclass(frozen=True)
class ReadOptions:
    project: str = "default"  # for input that names none
    labels: Mapping[str, str] = field(default_factory=dict)


class Lines(NamedTuple):
    """Whole lines of native events, not checked yet."""

    data: bytes
    first_line: int  # from 1


class Draft(NamedTuple):
    """Events converted from another format, which may lack times.

    The ledger fixes one time per `key` at its first import and passes that same time to `build` ever
    after, so that a second import builds the same events.
    """

    key: str  # from the content
    place: str  # where in the file, such as `line 7`
    build: Callable[[datetime], Sequence[Event]]
    size: int = 0  # characters of input that it holds


class SentSpan(Struct, gc=False):
    """An OpenTelemetry span as it was sent: not checked, not masked."""

    place: str
    trace_id: str
    span_id: str
    start_ns: int
    attributes: dict[str, Any]
    resource: dict[str, Any]
    name: str = ""
    end_ns: int = 0
    parent_id: str = ""
    local_parent: bool = False
    error: str | None = None  # the message, if its status is an error
    events: Sequence[tuple[str, dict[str, Any]]] = ()
    is_log: bool = False  # a log record, as one event of the span with these ids

    @classmethod
    def of_log(
        cls,
        place: str,
        trace_id: str,
        span_id: str,
        time_ns: int,
        name: str,
        attributes: dict[str, Any],
        body: Any,
        resource: dict[str, Any],
    ) -> "SentSpan":
        name = str(attributes.pop("event.name", None) or name)
        event = attributes | (body if isinstance(body, dict) else {"content": body})
        return cls(place, trace_id, span_id, time_ns, {}, resource, name, events=[(name, event)], is_log=True)


class Rejection(NamedTuple):
    """A part of the input that was refused. The rest is still read."""

    place: str
    reason: str
    excerpt: str


Item = Lines | Draft | SentSpan | Rejection
