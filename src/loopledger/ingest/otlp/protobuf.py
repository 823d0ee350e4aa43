"""Spans and log records from OTLP's protobuf encoding.

The outer messages are only cut into their fields, and each span is parsed by itself. So one bad span
spoils no other, and a request is refused before it can take many times its size in memory.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from loopledger.ingest.items import Rejection, SentSpan
from loopledger.ingest.otlp import wire
from loopledger.schemas.errors import InputError

_COUNT_BEFORE_PARSING_BYTES = 2**20
_FIXED_SIZES = {1: 8, 5: 4}
_BROKEN = "not OTLP protobuf: it is broken or cut off"


def decode(body: bytes, *, logs: bool = False) -> Iterator[SentSpan | Rejection]:
    """Raises InputError if the frame around the spans is broken, possibly after some spans."""
    decoder = _Decoder()
    read, what = (decoder.log_record, "log record") if logs else (decoder.span, "span")
    count = 0
    for group in decoder.fields(body, 1):
        try:
            resource = decoder.resource(b"".join(decoder.fields(group, 1)))
        except (DecodeError, ValueError) as error:
            raise InputError(f"a resource cannot be read: {error}") from None
        for scope in decoder.fields(group, 2):
            for record in decoder.fields(scope, 2):
                count += 1
                decoder.budget.spend(wire.VALUES_PER_SPAN)
                try:
                    yield read(record, resource, f"{what} {count}")
                except (DecodeError, ValueError) as error:
                    yield Rejection(f"{what} {count}", str(error), "")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for position, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return value, at + position + 1
    raise InputError(_BROKEN)


class _Decoder:
    def __init__(self) -> None:
        self.budget = wire.Budget()

    def fields(self, data: bytes, wanted: int) -> Iterator[bytes]:
        return (data[start:end] for number, start, end in self._frames(data) if number == wanted)

    def _frames(self, data: bytes) -> Iterator[tuple[int, int, int]]:
        """The number, start and end of each field that has a length."""
        at = 0
        while at < len(data):
            self.budget.spend(1)
            tag, at = _varint(data, at)
            if tag & 7 in _FIXED_SIZES:
                at += _FIXED_SIZES[tag & 7]
            elif tag & 7 == 0:
                _, at = _varint(data, at)
            elif tag & 7 == 2:
                size, at = _varint(data, at)
                at += size
                if at <= len(data):
                    yield tag >> 3, at - size, at
            else:
                raise InputError(_BROKEN)
            if at > len(data) or tag < 8:
                raise InputError(_BROKEN)

    def _parse(self, message: Any, data: bytes) -> Any:
        if len(data) > _COUNT_BEFORE_PARSING_BYTES:
            self._count(message.DESCRIPTOR, data, 0)
        return message.FromString(data)

    def _count(self, descriptor: Any, data: bytes, depth: int) -> None:
        if depth > 3 * wire.MAX_VALUE_NESTING:
            raise ValueError(wire.TOO_DEEP)
        view: Any = memoryview(data)
        for number, start, end in self._frames(view):
            field = descriptor.fields_by_number.get(number)
            if field and field.message_type:
                self._count(field.message_type, view[start:end], depth + 1)

    def resource(self, data: bytes) -> dict[str, Any]:
        return self._attributes(self._parse(Resource, data).attributes)

    def span(self, data: bytes, resource: dict[str, Any], place: str) -> SentSpan:
        span = self._parse(Span, data)
        status, events = span.status, span.events
        self.budget.spend(len(events))
        return SentSpan(
            place,
            span.trace_id.hex(),
            span.span_id.hex(),
            span.start_time_unix_nano,
            self._attributes(span.attributes),
            resource,
            span.name,
            span.end_time_unix_nano,
            span.parent_span_id.hex(),
            span.flags & wire.REMOTE_FLAGS == wire.LOCAL_PARENT,
            status.message if status.code == wire.ERROR_CODE else None,
            [(event.name, self._attributes(event.attributes)) for event in events] if events else (),
        )

    def log_record(self, data: bytes, resource: dict[str, Any], place: str) -> SentSpan:
        record = self._parse(LogRecord, data)
        return SentSpan.of_log(
            place,
            record.trace_id.hex(),
            record.span_id.hex(),
            record.time_unix_nano or record.observed_time_unix_nano,
            record.event_name,
            self._attributes(record.attributes),
            self._value(record.body, 0),
            resource,
        )

    def _attributes(self, pairs: Any, depth: int = 0) -> dict[str, Any]:
        self.budget.spend(len(pairs))
        return {
            pair.key: (value := pair.value).string_value or value.int_value or self._value(value, depth)
            for pair in pairs
        }

    def _value(self, value: Any, depth: int) -> Any:
        if depth > wire.MAX_VALUE_NESTING:
            raise ValueError(wire.TOO_DEEP)
        match value.WhichOneof("value"):
            case "array_value":
                self.budget.spend(len(value.array_value.values))
                return [self._value(item, depth + 1) for item in value.array_value.values]
            case "kvlist_value":
                return self._attributes(value.kvlist_value.values, depth + 1)
            case "bytes_value":
                return wire.bytes_as_text(value.bytes_value)
            case None:
                return None
            case field:
                return getattr(value, field)
