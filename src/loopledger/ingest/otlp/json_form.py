"""Spans and log records from OTLP's JSON encoding, and from protobuf's own JSON with its base64 ids."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from loopledger.ingest.items import Rejection, SentSpan
from loopledger.ingest.otlp import wire
from loopledger.ingest.records import parse_json
from loopledger.schemas.errors import InputError

_BASE64_LENGTHS = (11, 12, 22, 24)  # of 8 and 16 bytes, padded or not; in hex they are 16 and 32
_UNDERSCORE = re.compile("_([a-z])")


class _Message(msgspec.Struct, rename="camel", gc=False):
    """Any field may be null or left out."""


class _Array(_Message):
    values: "list[_Value] | None" = None


class _Map(_Message):
    values: "list[_Pair] | None" = None


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    bytes_value: bytes | None = None
    array_value: _Array | None = None
    kvlist_value: _Map | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Attributed(_Message):
    attributes: list[_Pair] | None = None


class _Event(_Attributed):
    name: str | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Event):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    flags: int | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    status: _Status | None = None
    events: list[_Event] | None = None


class _LogRecord(_Attributed):
    trace_id: str | None = None
    span_id: str | None = None
    time_unix_nano: int | None = None
    observed_time_unix_nano: int | None = None
    event_name: str | None = None
    body: _Value | None = None


class _Scope(_Message):
    spans: list[Any] | None = None
    log_records: list[Any] | None = None


class _Group(_Message):
    resource: _Attributed | None = None
    scope_spans: list[_Scope] | None = None
    instrumentation_library_spans: list[_Scope] | None = None  # the name before 2022
    scope_logs: list[_Scope] | None = None


class _Request(_Message):
    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None


def decode(body: bytes) -> Iterator[SentSpan | Rejection]:
    """A request's body. Raises InputError unless it has OTLP's frame around the spans."""
    wire.Budget().spend(sum(map(body.count, (b"{", b"[", b","))) // 4)  # a value takes four of these
    try:
        request = parse_json(body.decode("utf-8-sig").strip() or "{}")
    except ValueError as error:
        raise InputError(f"not JSON: {error}") from None
    return decode_value(request)


def decode_value(request: Any) -> Iterator[SentSpan | Rejection]:
    if isinstance(request, dict) and ("resource_spans" in request or "resource_logs" in request):
        request = _in_camel_case(request)
    budget, count = wire.Budget(), 0
    try:
        frame = msgspec.convert(request, _Request, strict=False)
        groups = [*(frame.resource_spans or ()), *(frame.resource_logs or ())]
        resources = [_attributes(group.resource and group.resource.attributes) for group in groups]
    except ValueError as error:
        raise InputError(f"not OTLP: {error}") from None
    for group, resource in zip(groups, resources, strict=True):
        for scope in group.scope_spans or group.instrumentation_library_spans or group.scope_logs or ():
            read, what = (_span, "span") if scope.spans else (_log_record, "log record")
            records = scope.spans or scope.log_records or ()
            budget.spend(wire.VALUES_PER_SPAN * len(records))
            for record in records:
                count += 1
                try:
                    yield read(record, resource, f"{what} {count}")
                except ValueError as error:
                    yield Rejection(f"{what} {count}", str(error), "")


def _in_camel_case(value: Any) -> Any:
    """Only OTLP's own names are keys: an attribute's name is a value."""
    if isinstance(value, dict):
        return {_UNDERSCORE.sub(lambda at: at[1].upper(), key): _in_camel_case(value[key]) for key in value}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value


def _span(record: Any, resource: dict[str, Any], place: str) -> SentSpan:
    span = msgspec.convert(record, _Span, strict=False)
    status = span.status or _Status()
    failed = str(status.code) in (str(wire.ERROR_CODE), "STATUS_CODE_ERROR")
    return SentSpan(
        place,
        _id(span.trace_id),
        _id(span.span_id),
        span.start_time_unix_nano or 0,
        _attributes(span.attributes),
        resource,
        span.name or "",
        span.end_time_unix_nano or 0,
        _id(span.parent_span_id),
        (span.flags or 0) & wire.REMOTE_FLAGS == wire.LOCAL_PARENT,
        status.message or "" if failed else None,
        [(event.name or "", _attributes(event.attributes)) for event in span.events or ()],
    )


def _log_record(record: Any, resource: dict[str, Any], place: str) -> SentSpan:
    log = msgspec.convert(record, _LogRecord, strict=False)
    return SentSpan.of_log(
        place,
        _id(log.trace_id),
        _id(log.span_id),
        log.time_unix_nano or log.observed_time_unix_nano or 0,
        log.event_name or "",
        _attributes(log.attributes),
        _value(log.body, 0),
        resource,
    )


def _id(text: str | None) -> str:
    if text and len(text) in _BASE64_LENGTHS:
        with suppress(ValueError):
            return base64.urlsafe_b64decode(text + "==").hex()
    return (text or "").lower()


def _attributes(pairs: list[_Pair] | None, depth: int = 0) -> dict[str, Any]:
    return {pair.key: _value(pair.value, depth) for pair in pairs or ()}


def _value(value: _Value | None, depth: int) -> Any:
    if value is None:
        return None
    if value.string_value is not None:
        return value.string_value
    if depth > wire.MAX_VALUE_NESTING:
        raise ValueError(wire.TOO_DEEP)
    if value.array_value is not None:
        return [_value(item, depth + 1) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values, depth + 1)
    if value.bytes_value is not None:
        return wire.bytes_as_text(value.bytes_value)
    scalars = value.int_value, value.double_value, value.bool_value
    return next((scalar for scalar in scalars if scalar is not None), None)
