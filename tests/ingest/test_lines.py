import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopledger.ingest.lines import LineChecker
from loopledger.schemas.limits import MAX_LABELS, MAX_LINE_BYTES, MAX_NESTING
from tests.support.events import effect, iteration, verdict
from tests.support.ledger import lines_of

STARTED, EFFECT, FINISHED = iteration("r", "i", effect("search"))


def nested(depth):
    return json.dumps(EFFECT | {"arguments": "@"}).replace('"@"', "[" * depth + "]" * depth).encode()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{not json", "not JSON"),
        (b"[1, 2]", "Expected `object`"),
        (b'{"type": "step_done"}', "step_done"),
        (STARTED | {"time": "2026-03-01T12:00:00"}, "timezone"),
        (STARTED | {"time": "0001-01-01T00:00:00Z"}, "years"),
        (STARTED | {"seq": -1}, "seq"),
        (STARTED | {"v": 2}, "$.v"),
        (STARTED | {"run_id": 7}, "run_id"),
        (STARTED | {"labels": {str(n): "" for n in range(MAX_LABELS + 1)}}, str(MAX_LABELS)),
        (lines_of([STARTED])[:-2] + b',"unknown":"\xff"}', "UTF-8"),
        (nested(MAX_NESTING), "nested deeper"),
        (nested(1_000_000), "nested deeper"),
        (EFFECT | {"result": "x" * MAX_LINE_BYTES}, "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_rejected_with_its_cause_and_its_neighbours_are_kept(line, cause):
    checked = LineChecker().check(lines_of([STARTED, line, FINISHED]))
    assert len(checked.events) == 2
    [(place, reason, excerpt)] = checked.rejections
    assert place == "line 2"
    assert cause in reason
    assert 0 < len(excerpt) <= 1000


def test_brackets_in_text_are_no_nesting():
    assert (
        LineChecker().check(lines_of([EFFECT | {"result": '"[' * 5000}, nested(MAX_NESTING - 1)])).rejections
        == []
    )


def test_lone_surrogates_and_nan_are_replaced_and_emoji_stay(ledger):
    arguments = {"k\udc00": "x\ud83d", "fine": "\U0001f600", "ratio": float("nan")}
    events = iteration("r", "i", effect("search", arguments), *[effect("other")] * 97)
    assert ledger.load([json.dumps(event).encode() for event in events]).rejected == 0
    assert ledger.value("SELECT count() FROM events") == 100
    stored = ledger.value("SELECT arguments FROM effects WHERE tool = 'search'")
    assert json.loads(stored) == {"k\ufffd": "x\ufffd", "fine": "\U0001f600", "ratio": None}


def test_a_verdict_off_its_scale_is_rejected(ledger):
    assert ledger.load([verdict("r", "i", "final_no_root_cause_claim", 7)]).rejected == 1
    assert "off the scale" in ledger.value("SELECT reason FROM rejected")


def test_a_token_for_one_project_writes_to_no_other():
    unnamed = {name: value for name, value in STARTED.items() if name != "project"}
    checked = LineChecker(project="a", only_project=True).check(
        lines_of([unnamed, STARTED | {"project": "b"}])
    )
    assert [event.project for event in checked.events] == ["a"]
    assert "only" in checked.rejections[0].reason


SPLINTERS = st.sampled_from(
    [b'"', b"\\", b"{", b"]", b"\\ud800", b"\x00", b"\r", b"1e999", b"9" * 5000, b"NaN", b","]
)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 160), st.integers(0, 3), SPLINTERS | st.binary(max_size=3)), max_size=3)
)
def test_a_damaged_line_is_kept_as_valid_json_or_rejected(edits):
    line = lines_of([EFFECT]).strip()
    for at, removed, added in edits:
        line = line[:at] + added + line[at + removed :]
    checked = LineChecker().check(line)
    assert len(checked.bodies) + len(checked.rejections) == sum(
        bool(part.strip()) for part in line.split(b"\n")
    )
    for body in checked.bodies:
        with suppress(msgspec.ValidationError):  # a number out of range, in a field that nothing reads
            assert msgspec.json.decode(body)["type"] == "effect_committed"
