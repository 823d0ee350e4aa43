"""Each stated limit gives a refusal that names it, and memory does not grow with the file."""

import gzip
import io
import json
import tracemalloc

import pytest

from loopledger.ingest import logs, records, tables, text
from loopledger.ingest.files import read
from loopledger.ingest.items import ReadOptions
from loopledger.ingest.yaml_values import parse_yaml
from loopledger.schemas.errors import InputError
from loopledger.schemas.limits import MAX_LINE_BYTES, MAX_NESTING, MAX_REQUEST_BYTES
from tests.support.files import example, json_lines, read_file

MIB = 2**20
EVENT = example("events.jsonl").splitlines(keepends=True)[0]
MESSAGE = '{"role":"user","content":"hi"}\n'
HEADER = "run_id,metric,score\n"


class Endless(io.RawIOBase):
    def __init__(self, start):
        self.start = io.BytesIO(start.encode())

    def readable(self):
        return True

    def readinto(self, buffer):
        buffer[:] = self.start.read(len(buffer)).ljust(len(buffer), b"x")
        return len(buffer)


@pytest.mark.parametrize(
    ("start", "filler"),
    [(EVENT, b"\n"), (EVENT, b"x"), (HEADER, b"x"), (MESSAGE + '{"content":"', b"x"), ('{"messages":', b"[")],
    ids=["empty lines", "event", "row", "string", "nesting"],
)
def test_a_gzip_bomb_is_refused_early(start, filler):
    stream = io.BytesIO(gzip.compress(start.encode()) + gzip.compress(filler * 4 * MIB) * 2500)
    with pytest.raises(InputError, match="expands more than 500 times"):
        list(read(stream, "file", ReadOptions()))
    assert stream.tell() < 3 * MIB


@pytest.mark.parametrize("start", [EVENT, HEADER, MESSAGE], ids=["events", "table", "log"])
def test_an_endless_line_ends_the_file(start, monkeypatch):
    for module in (text, records):
        monkeypatch.setattr(module, "MAX_SKIPPED_BYTES", 2 * MAX_LINE_BYTES)
    with pytest.raises(InputError, match="goes on for over"):
        list(read(Endless(start), "file", ReadOptions()))


@pytest.mark.parametrize(
    ("before", "after"), [(EVENT, EVENT), (HEADER, "a,m,1\nb,m,1\n")], ids=["events", "table"]
)
def test_a_long_line_is_passed_over_whole(before, after):
    result = read_file(before + "x,m," * (MAX_LINE_BYTES // 3) + "\n" + after + "bad\n")
    assert len(result.events) == 2
    assert result.faults[0] == "line 2: the line is longer than 16 MiB"
    assert result.rejections[1].place == f"line {3 + after.count(chr(10))}"


def test_a_long_record_is_passed_over():
    result = read_file(MESSAGE + '{"content":"' + "x" * (MAX_REQUEST_BYTES + MIB) + '"}\n' + MESSAGE)
    assert result.faults == ["line 2: a record is longer than 64 MiB"]
    assert len(result.of("iteration_started")) == 2


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 100_000])
def test_deep_nesting(depth):
    deep = "[" * depth + "]" * depth
    result = read_file(MESSAGE + f'{{"role":"user","content":{deep}}}\n')
    assert result.faults == ["line 2: nested deeper than 200 levels"]
    with pytest.raises(InputError, match="nest"):
        parse_yaml(f"a: {deep}", "file")


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        ("[x]", "[*, *, *, *, *, *, *, *, *]", "aliases expand"),
        ("x" * MIB, "[*, *, *]", "aliases expand"),
        ("x", "[" * 50 + "*" + "]" * 50, "nested deeper"),
    ],
    ids=["many values", "long text", "depth"],
)
def test_yaml_aliases(first, later, cause):
    lines = [f"a{n}: &a{n} " + (later.replace("*", f"*a{n - 1}") if n else first) for n in range(10)]
    with pytest.raises(InputError, match=cause):
        parse_yaml("\n".join(lines), "file")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("run_id," + ",".join(f"m{n}" for n in range(1000)), "more than 1,000 columns"),
        (HEADER + "\n" * 200, "rows in a row are empty"),
        (HEADER + 'a","b\n' * 200_000, "too many quotes are not closed"),
    ],
    ids=["columns", "empty rows", "quotes"],
)
def test_tables(content, cause, monkeypatch):
    monkeypatch.setattr(tables, "_MAX_EMPTY_ROWS", 100)
    with pytest.raises(InputError, match=cause):
        read_file(content)


def test_a_row_of_countless_cells():
    assert read_file(HEADER + "," * 30_000).faults == ["line 2: the row has more than 20,000 cells"]


@pytest.mark.parametrize(
    "messages",
    [[{"role": "user"}] * 100_001, [{"role": "user", "content": [{"type": "tool_result"}] * 100_000}]],
    ids=["messages", "results"],
)
def test_a_conversation_of_countless_parts(messages):
    result = read_file(json_lines([{"messages": messages}, {"messages": [{"role": "user"}]}]))
    assert result.faults == ["line 1: the conversation has more than 100,000 messages, calls and results"]
    assert len(result.of("run_started")) == 1


def test_a_session_past_its_limit_spares_the_others(monkeypatch):
    monkeypatch.setattr(logs, "MAX_SESSION_BYTES", 10_000)
    sizes = {"large": 20_000, "small": 10}
    result = read_file(
        json_lines({"session_id": k, "role": "user", "content": "x" * sizes[k]} for k in sizes)
    )
    assert [event["run_id"] for event in result.of("run_started")] == ["small"]
    assert result.faults[0].startswith("line 1: the session that starts here is larger")


def test_a_file_that_is_read_whole_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_WHOLE_FILE_BYTES", 100)
    (tmp_path / "big.yaml").write_text("a: " + "x" * 100)
    with pytest.raises(InputError, match="the file is larger than"):
        text.load_yaml(tmp_path / "big.yaml")


@pytest.mark.parametrize("kind", ["events", "conversations", "array", "log"])
def test_memory_stays_far_below_the_size_of_the_file(kind):
    message = {"role": "user", "content": "x" * 100_000}
    values = {
        "events": [json.loads(EVENT) | message] * 400,
        "log": [message | {"session_id": n % 100} for n in range(400)],
    }.get(kind, [{"messages": [message]}] * 400)
    stream = io.BytesIO((json.dumps(values) if kind == "array" else json_lines(values)).encode())
    tracemalloc.start()
    try:
        items = sum(1 for _ in read(stream, "file", ReadOptions()))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert items > 30 and peak < 16 * MIB
