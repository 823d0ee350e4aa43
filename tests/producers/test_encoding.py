import dataclasses
import hashlib
import json
from collections import OrderedDict, deque
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import MappingProxyType

import msgspec
import numpy
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopledger
from loopledger.ingest.lines import LineChecker
from loopledger.producers.encoding import MAX_EVENT_BYTES, WITHHELD, fit

SECRET = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf1"


class Reply(pydantic.BaseModel):
    day: date


@dataclasses.dataclass
class Node:
    next: object


class Colour(Enum):
    RED = "red"


class Hostile:
    def __repr__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise RuntimeError

    __bool__ = __len__ = __eq__ = __repr__
    __hash__ = object.__hash__


def cycle():
    node = Node(None)
    node.next = [node]
    return node


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def everywhere(recorder, value):
    """Records the value in each field that a caller fills, and returns what the ledger would take."""
    with (
        recorder.run(value, case_id=value, labels={"k": value}, expected=value) as run,
        run.iteration(input=value, previous=value, kind=value, labels=value) as iteration,
    ):
        with iteration.step(value, value, input=value, model=value) as step:
            step.effect(value, value, result=value, call_id=value, stage=value)
            with step.tool(value, value) as tool:
                tool.output = value
            step.record(value)
            step.output = step.error = step.usage = step.status = step.stop_reason = value
        iteration.output = value
        iteration.score(value, value, source=value, floor=value, explanation=value, label=value)
    checked = LineChecker().check(b"".join(recorder.lines))
    assert (checked.rejections, len(checked.events)) == ([], 9)
    assert max(map(len, recorder.lines)) <= MAX_EVENT_BYTES + 1
    return checked.events


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (Reply(day=date(2026, 3, 1)), {"day": "2026-03-01"}),
        (Node({1: (2,), None: {3}}), {"next": {"1": [2], "null": [3]}}),
        (b"\xff", "/w=="),
        (numpy.array([[1.5, numpy.nan]]), [[1.5, None]]),
        ([numpy.float32(0.5), numpy.int64(2), numpy.bool_(True), numpy.str_("a")], [0.5, 2, True, "a"]),
        (cycle(), {"next": ["[cycle]"]}),
        ({"k\udc00": "x\ud83d", "ok": "😀"}, {"k\ufffd": "x\ufffd", "ok": "😀"}),
        ("x\ud83d", "x\ufffd"),
        ([9054686819491029395, 2**64, 2**64 + 1], [9054686819491029395, 2**64, 2**64 + 1]),
        ([Decimal("1.10"), Path("/a"), Colour.RED, KeyError("k")], ["1.10", "/a", "red", "KeyError: 'k'"]),
        (deque([MappingProxyType(OrderedDict(a=1))]), [{"a": 1}]),
        ({(1, 2): float("inf")}, {"(1, 2)": None}),
        (Hostile(), "<Hostile>"),
        ("", ""),
    ],
    ids=range(14),
)
def test_any_value_can_be_recorded_anywhere(recorder, value, written):
    events = everywhere(recorder, value)
    assert events[1].input == events[2].input == events[3].arguments == events[4].result == written


@pytest.mark.parametrize(
    "make",
    [
        lambda: nested(150),
        lambda: nested(5000),
        lambda: 10**5000,
        lambda: "é" * 2**20,
        lambda: msgspec.Raw(b"{"),
    ],
)
def test_extreme_values_stay_within_the_ledgers_limits(recorder, make):
    assert everywhere(recorder, make())[5].output


def test_an_iterator_is_not_consumed(recorder):
    numbers = iter([1, 2])
    everywhere(recorder, numbers)
    assert list(numbers) == [1, 2]


def test_surrogates_and_large_integers_reach_the_ledger(recorder, ledger):
    with recorder.iteration() as iteration:
        for arguments in [{"k\udc00": "x\ud83d"}, *({"id": 2**64 + n} for n in range(99))]:
            iteration.effect("tool", arguments)
    ledger.load(recorder.lines)
    assert {text for [text] in ledger.rows("SELECT arguments FROM effects")} == {
        '{"k\ufffd":"x\ufffd"}',
        *(f'{{"id":{2**64 + n}}}' for n in range(99)),
    }


@pytest.mark.parametrize("size", [1_200_000, 20_000_000])
def test_a_large_body_is_cut_and_its_ids_ranks_and_usage_survive(recorder, recorded, ledger, size):
    ids = [f"doc-{number}" for number in range(74)]
    output = {
        "documents": [{"text": "😀 a" * (size // 74 // 6), "id": each, "score": 0.5} for each in ids],
        "ranked": {"theory": ids},
    }
    with recorder.iteration(expected={"ranked": {"theory": ["doc-73"]}}) as iteration:
        with iteration.step("retrieval") as step:
            step.output, step.usage = output, {"input_tokens": 7}
        with iteration.step("answer") as step:
            step.output = "small"
    large, small = recorded("step_finished")
    whole = msgspec.json.encode(output)
    assert large["cut"] == {"output": {"bytes": len(whole), "sha256": hashlib.sha256(whole).hexdigest()}}
    assert [(each["id"], each["score"]) for each in large["output"]["documents"]] == [(i, 0.5) for i in ids]
    assert set(large["output"]["documents"][0]["text"]) == set("😀 a")
    assert "cut" not in small
    ledger.load(recorder.lines)
    assert ledger.value("SELECT value FROM scores WHERE metric = 'first_strict_rank.theory'") == 74
    assert ledger.value("SELECT sum(input_tokens) FROM steps") == 7


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=200),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@settings(max_examples=50)
@given(JSON, st.integers(4, 400))
def test_a_fitted_value_is_within_its_budget(value, budget):
    assert len(msgspec.json.encode(fit(value, budget))) <= budget


def leak(recorder, text):
    with (
        pytest.raises(ValueError, match=SECRET),
        recorder.run(labels={"tag": text}) as run,
        run.iteration(input=text, expected={"effects": [{"tool": "t", "arguments": text}]}) as iteration,
        iteration.step("plan", input={"metadata": [{"deep": text}]}) as step,
    ):
        step.effect("login", {"password": text}, result=text)
        iteration.feedback(1, text)
        step.output = text
        raise ValueError(text)


@pytest.mark.parametrize(
    ("text", "redact"),
    [
        (SECRET, lambda value: json.loads(json.dumps(value).replace(SECRET, "***"))),
        (SECRET, lambda value: int(str(value))),
    ],
    ids=["a redactor", "a redactor that raises"],
)
def test_what_a_redactor_removes_never_reaches_the_spool_and_every_event_does(
    collector, tmp_path, caplog, text, redact
):
    collector.go_down()
    recorder = loopledger.Recorder(redact=redact)
    leak(recorder, text)
    assert recorder.close(0) == 8
    spooled = b"".join(path.read_bytes() for path in tmp_path.glob("spool/*/*"))
    assert len(LineChecker().check(spooled).events) == 8
    assert SECRET not in spooled.decode() + caplog.text


def test_a_credential_of_a_known_shape_never_leaves_the_machine(collector, caplog):
    recorder = loopledger.Recorder()
    leak(recorder, f"sk-ant-{SECRET}")
    assert (recorder.close(30), len(collector.events)) == (0, 8)
    assert SECRET not in str(collector.events) + caplog.text


def test_a_failed_redactor_withholds_the_content_and_leaves_the_agents_own_alone():
    def redact(value):
        value.clear()
        raise RuntimeError

    recorder, value = loopledger.MemoryRecorder(redact=redact), {"name": "Ada"}
    with recorder.iteration(input=value):
        pass
    assert (recorder.events[1].input, value) == (WITHHELD, {"name": "Ada"})


def test_a_credential_across_the_cut_is_masked(recorder):
    with recorder.iteration(input=f"postgres://app:{SECRET * 50_000}@db"):
        pass
    assert recorder.events[1].input == "postgres://app:[masked]@db"
