"""What to append so that the ledger shows a trace's present mapping, and nothing of an earlier one.

A group's writer is a hash of its events. So equal groups are one, different ones never conflict, and a
late span only costs the groups that it changes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import structs
from xxhash import xxh3_64_intdigest

from loopledger.ingest.otlp.mapping import Mapped
from loopledger.ingest.otlp.span import Span
from loopledger.schemas.events import EffectCommitted, Event, StepFinished, StepStarted, Withdrawn

PREFIX = "otlp-"

Line = tuple[Event, bytes]  # an event, and its JSON

_encode = msgspec.json.Encoder().encode


class History:
    """The events that earlier mappings of one trace wrote, in whichever run."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._events = [event for event in events if event.writer.startswith(PREFIX)]
        self._withdrawn = {
            writer
            for event in self._events
            if type(event) is Withdrawn
            for writer in (event.writer, *event.writers)
        }
        self._standing = {
            event.writer: event for event in self._events if event.writer not in self._withdrawn
        }

    def restore(self, outlines: Iterable[Span]) -> Iterator[Span]:
        """The reverse of `outline`."""
        events = sorted(self._events, key=lambda event: (event.writer in self._standing, event.writer))
        inputs = {event.step_id: event.input for event in events if type(event) is StepStarted}
        outputs = {event.step_id: event.output for event in events if type(event) is StepFinished}
        for event in events:
            if type(event) is EffectCommitted and event.step_id:
                inputs[event.step_id], outputs[event.step_id] = event.arguments, event.result
        for span in outlines:
            yield structs.replace(
                span,
                input=inputs.get(span.span_id) if span.input is True else span.input,
                output=outputs.get(span.span_id) if span.output is True else span.output,
            )

    def changes(self, mapped: Mapped) -> list[Line]:
        """The events that are missing, then the withdrawal of those that no longer hold."""
        changes: list[Line] = []
        stale = dict(self._standing)
        for depth, events in mapped.groups:
            bodies = list(map(_encode, events))
            writer = f"{PREFIX}{min(depth, 255):02x}{xxh3_64_intdigest(b''.join(bodies)):016x}"
            while writer in self._withdrawn:  # a mapping has come back, and a withdrawal is for ever
                writer += "+"
            if stale.pop(writer, None) is None or _may_be_torn(events):
                ending = b',"writer":"%b"}' % writer.encode()
                for event, body in zip(events, bodies, strict=True):
                    event.writer = writer
                    changes.append((event, body[:-1] + ending))
        by_run: dict[str, list[Event]] = defaultdict(list)
        for writer in sorted(stale):
            by_run[stale[writer].run_id].append(stale[writer])
        return changes + [(event, _encode(event)) for event in map(_withdrawal, by_run.values())]


def _may_be_torn(events: list[Event]) -> bool:
    """An insert that spans the end of a month is two, and a kill may have come between them."""
    return len({(event.time.year, event.time.month) for event in events}) > 1


def _withdrawal(events: list[Event]) -> Withdrawn:
    writers = [event.writer for event in events]
    return Withdrawn(
        project=events[0].project,
        run_id=events[0].run_id,
        iteration_id=events[0].iteration_id,
        writer=f"{PREFIX}{xxh3_64_intdigest(_encode(writers)):016x}",
        seq=0,
        time=min(event.time for event in events),
        writers=writers,
    )


def outline(span: Span) -> Span:
    """The span with True in place of the input and output that its step's events hold."""
    if span.role == "note":
        return span
    return structs.replace(
        span, input=None if span.input is None else True, output=None if span.output is None else True
    )
