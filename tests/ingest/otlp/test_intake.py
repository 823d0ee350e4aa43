"""Decoding, masking, limits, and whatever else may arrive."""

import base64
import gzip
import io
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopledger.ingest.files import read
from loopledger.ingest.items import ReadOptions, Rejection
from loopledger.ingest.lines import LineChecker
from loopledger.ingest.otlp import conventions, json_form, protobuf, wire
from loopledger.ingest.otlp.intake import Intake
from loopledger.ingest.otlp.mapping import Rules, map_trace
from loopledger.ingest.otlp.revisions import History
from loopledger.ingest.otlp.tree import distinct
from loopledger.schemas.errors import InputError
from loopledger.schemas.masking import Masker
from tests.support.spans import (
    agent_turn,
    as_json,
    as_protobuf,
    chat,
    checked,
    export,
    log_record,
    span,
    stored,
    tool,
)

KEY = "sk-ant-" + "api03-Zq8" * 4
EVERY_TYPE = {
    "text": "é",
    "empty": "",
    "zero": 0,
    "big": -(2**63),
    "half": 0.5,
    "no": False,
    "bytes": b"\xff",
}
RICH = [
    span(
        9,
        1,
        "rich",
        EVERY_TYPE | {"nested": [EVERY_TYPE]},
        events=[("seen", EVERY_TYPE)],
        flags=0x101,
        status={"code": 2},
    ),
    *agent_turn(),
]


def taken(items):
    intake = Intake("default", Masker())
    for item in items:
        intake.add(item)
    return intake.take()


def from_file(data, name="spans.json"):
    return taken(read(io.BytesIO(data), name, ReadOptions()))


def field(number, data):
    size, length = len(data), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + data


def framed(message):
    return len(message).to_bytes(4) + message


def with_ids(spell):
    return [each | {key: spell(value) for key, value in each.items() if key.endswith("Id")} for each in RICH]


def in_snake_case(text):
    for name in ("resourceSpans", "scopeSpans", "traceId", "parentSpanId", "spanId", "stringValue"):
        text = text.replace(name, "".join(f"_{c.lower()}" if c.isupper() else c for c in name))
    return text


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.pb", as_protobuf(RICH)),
        ("a.pb", framed(as_protobuf(RICH[:2])) + framed(as_protobuf(RICH[2:]))),
        ("a.binpb.gz", gzip.compress(as_protobuf(RICH))),
        ("a.jsonl", as_json(RICH[:2]) + b"\r\n\r\n{}\r\n" + as_json(RICH[2:])),
        ("a.json", json.dumps([export(RICH[:2]), export(RICH[2:])], indent=2).encode("utf-8-sig")),
        ("a.json", ("\n" + json.dumps(export(RICH), indent=1)).encode("utf-16")),
        ("a.json", as_json(with_ids(str.upper))),
        ("a.json", as_json(with_ids(lambda id: base64.b64encode(bytes.fromhex(id)).decode()))),
        ("a.json", in_snake_case(as_json(RICH).decode()).encode()),
        (
            "a.json",
            as_json(
                [
                    each | {"later": [1], "links": None, "endTimeUnixNano": int(each["endTimeUnixNano"])}
                    for each in RICH
                ]
            ),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_encoding_gives_the_same_spans(name, data):
    assert len(stored(checked(RICH))) == 6
    assert from_file(data, name) == checked(RICH)


def test_log_records_in_both_encodings():
    logs = [log_record(1, "gen_ai.user.message", EVERY_TYPE, {"content": "Hello"})]
    assert stored(checked(logs))[0].input[0]["content"] == "Hello"
    assert taken(protobuf.decode(as_protobuf(logs), logs=True)) == checked(logs)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (span(7) | {"traceId": "0" * 32}, "trace id"),
        (span(7) | {"spanId": "abc"}, "span ids"),
        (span(7) | {"startTimeUnixNano": 1_790_000_000_000}, "nanoseconds"),
        (span(7) | {"attributes": {"a": 1}}, "$.attributes"),
        (span(7, attributes={"loopledger.kind": "second"}), "loopledger.kind must be one of"),
        (span(7, attributes={"loopledger.expected": '{"ranked": 1}'}), "loopledger.expected"),
        (span(7, attributes={"session.id": "x" * 2000}), "1024"),
        (span(7, attributes={f"loopledger.label.{n}": "x" for n in range(200)}), "128"),
        (span(7, attributes={"deep": json.loads("[" * 40 + "1" + "]" * 40)}), "30 levels"),
        (None, "Expected `object`"),
    ],
)
def test_a_bad_span_is_rejected_with_its_cause_and_spoils_no_other(bad, cause):
    result = checked([*agent_turn(), bad])
    assert result.count == 5
    ((place, reason, _),) = result.rejections
    assert place == "span 6" and cause in reason


def test_protobuf_with_text_that_is_not_utf8_loses_one_span():
    result = taken(protobuf.decode(as_protobuf(agent_turn()).replace(b"packed", b"pack\xff\xff")))
    assert (result.count, [each.place for each in result.rejections]) == (4, ["span 3"])


def test_lone_surrogates_and_nan():
    odd = {"input.value": "a\ud83d", "output.value": '{"k\\udc00": NaN}', "ratio": float("inf")}
    (result,) = stored(checked([span(1, attributes=odd)]))
    assert (result.input, result.output, result.attributes) == ("a\ufffd", {"k\ufffd": None}, {"ratio": None})


def test_a_file_that_is_cut_off_keeps_what_came_before():
    result = from_file(as_json(agent_turn()) + b"\n" + as_json(agent_turn(2))[:-40])
    assert (result.count, [each.place for each in result.rejections]) == (5, ["line 2"])
    with pytest.raises(InputError, match="message 2 is empty or cut off"):
        from_file((framed(as_protobuf(RICH)) * 2)[:-1], "a.pb")


def test_credentials_are_masked_wherever_they_are():
    escaped = json.dumps({"inner": json.dumps({"token": KEY})}).replace("sk-", "\\u0073k-")
    attributes = tool("call", {"auth": KEY}, escaped) | {
        "session.id": KEY,
        "loopledger.label.owner": KEY,
        "map": {"list": [KEY], KEY: 1},
        "blob": KEY.encode(),
        "http.request.header.authorization": ["Token hunter2"],
    }
    thrown = [("exception", {"exception.message": KEY})]
    records = [
        span(1, None, KEY, attributes, events=thrown, status={"code": 2, "message": KEY}),
        span(2, None, KEY) | {"traceId": KEY},
    ]
    results = [checked(records, {"service.version": KEY}), taken(protobuf.decode(as_protobuf(records[:1])))]
    assert [result.count for result in results] == [1, 1] and results[0].rejections
    assert "api03" not in repr(results) and "hunter2" not in repr(results)


def test_the_projects_patterns_and_fields_are_masked_and_ids_survive():
    attributes = chat(1, 1) | {
        "app.user.email": "hidden",
        "pairs": {"email": "hidden"},
        "gen_ai.input.messages": "hidden",
        "output.value": '{"card": "4111111111111111", "email": "hidden"}',
    }
    records = [span(n, None, "named", attributes | {"session.id": f"hidden-{n}"}, trace=n) for n in (1, 2)]
    fields = ["email", "name", "gen_ai.input.messages", "session.id"]
    result = checked(records, patterns=[r"\d{16}"], fields=fields)
    assert "hidden" not in repr(result) and "4111" not in repr(result)
    one, two = stored(result)
    assert (one.span_id, one.name, one.role, one.usage.input_tokens) == (f"{1:016x}", "named", "model", 1)
    assert one.conversation != two.conversation


def test_broken_json_leaves_no_excerpt_to_leak():
    broken = b'{"resourceSpans":[{"resource":{"attributes":[{"key":"pin","value":{"stringValue":"hidden"}}'
    assert [each.excerpt for each in from_file(broken).rejections] == [""]


def test_a_span_past_the_limit_is_cut_and_keeps_its_ranking():
    documents = json.dumps([{"id": f"d{n}", "content": "text " * 4000} for n in range(74)])
    result = checked([span(1, attributes={"gen_ai.retrieval.documents": documents})], max_span_bytes=100_000)
    (cut,) = stored(result)
    assert cut.output["ranked"] == [f"d{n}" for n in range(74)]
    assert cut.cut["output"].bytes > 1_400_000 and next(iter(result.pieces.values())).size <= 100_000


@pytest.mark.parametrize(
    "decode",
    [
        lambda: protobuf.decode(field(1, field(2, field(2, b"") * 5000))),
        lambda: protobuf.decode(field(1, field(2, field(2, field(11, b"") * 600_000)))),
        lambda: protobuf.decode(field(1, field(1, field(1, field(2, field(5, field(1, b"") * 600_000)))))),
        lambda: json_form.decode(b'{"resourceSpans":[' + b"{}," * 100_000 + b"{}]}"),
    ],
)
def test_many_empty_values_are_refused(decode, monkeypatch):
    monkeypatch.setattr(wire, "MAX_VALUES", 20_000)
    with pytest.raises(wire.TooLarge, match="20,000 values"):
        list(decode())


def test_a_long_text_of_little_but_brackets_is_not_parsed():
    brackets = "[" + "{}," * 50_000 + "{}]"
    assert stored(checked([span(1, attributes={"input.value": brackets})]))[0].input == brackets


def assert_maps_to_valid_events(result):
    """An event that the ledger could not read back would spoil its whole run."""
    for trace_id in {each.trace_id for each in stored(result)}:
        spans = distinct(each for each in stored(result) if each.trace_id == trace_id)
        lines = History().changes(map_trace(spans, Rules()))
        read_back = LineChecker().check(b"\n".join(body for _, body in lines))
        assert read_back.rejections == []
        assert msgspec.to_builtins(read_back.events) == msgspec.to_builtins([event for event, _ in lines])


WORDS = st.sampled_from(
    [*conventions.ROLES, "user", "assistant", "text", "error", "7", "NaN", "", "{", "[1]"]
)
NAMES = st.sampled_from(
    [
        "role",
        "content",
        "parts",
        "text",
        "type",
        "id",
        "name",
        "score",
        "messages",
        "metadata",
        "args",
        "kwargs",
        "message",
    ]
)
VALUES = st.recursive(
    WORDS | st.text(max_size=3) | st.integers() | st.floats() | st.booleans(),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3) | inner.map(json.dumps)
    ),
    max_leaves=5,
)
KEYS = (
    st.sampled_from([key for keys in conventions.FIELDS.values() for key in keys[:3]])
    | NAMES
    | st.builds(
        str.__add__,
        st.sampled_from([*conventions.LISTS, *conventions.MAPS]),
        st.sampled_from([".0", ".1.message", ".0.role", ".0.content", ".0.name", ".0.content.0", ".x", ".٣"]),
    )
)
ATTRIBUTES = st.dictionaries(KEYS, VALUES, max_size=6)
EVENTS = st.lists(
    st.tuples(st.sampled_from(sorted({*conventions.EVENTS, "exception"})), ATTRIBUTES), max_size=1
)
SPANS = st.builds(span, st.integers(1, 3), st.integers(0, 3), st.text(max_size=2), ATTRIBUTES, events=EVENTS)


@settings(max_examples=200)
@given(st.lists(SPANS, min_size=1, max_size=3))
def test_any_attributes_give_valid_events_or_a_rejection(records):
    result = checked(records)
    assert result.count + len(result.rejections) == len(records)
    assert_maps_to_valid_events(result)


@settings(max_examples=200)
@pytest.mark.parametrize(
    ("decode", "body"),
    [(protobuf.decode, as_protobuf(RICH)), (json_form.decode, as_json(RICH))],
    ids=["protobuf", "json"],
)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 2), st.binary(max_size=2)), min_size=1, max_size=3))
def test_damaged_bytes_give_valid_events_or_a_message(decode, body, damages):
    for share, dropped, added in damages:
        at = int(share * len(body))
        body = body[:at] + added + body[at + dropped :]
    try:
        result = taken(decode(body))
    except InputError as error:
        assert str(error)
    else:
        assert all(type(each) is Rejection and each.reason for each in result.rejections)
        assert_maps_to_valid_events(result)
