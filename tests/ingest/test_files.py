"""Telling kinds apart, and files as people save them."""

import gzip
import json

import pytest

from loopledger.config.file import read_project_file
from loopledger.ingest.cases import read_cases
from loopledger.ingest.files import expand
from loopledger.ingest.text import HEAD_BYTES
from loopledger.schemas.errors import InputError
from tests.support.files import EXAMPLES, example, json_lines, read_file

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "empty lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "gzip in parts": lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
}
IMPORTED = ["events.jsonl", "chat.json", "message-log.jsonl", "scores.csv", "human-labels.csv"]
EVENTS = [json.loads(line) for line in example("events.jsonl").splitlines()]


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", IMPORTED)
def test_a_file_reads_the_same_however_it_was_saved(name, way):
    clean = read_file(example(name))
    assert clean.events and not clean.rejections
    assert read_file(SAVED[way](example(name))) == clean


@pytest.mark.parametrize("way", SAVED)
def test_so_do_cases_and_the_project_file(way, tmp_path):
    for name in ("cases.yaml", "cases.csv"):
        (tmp_path / name).write_bytes(SAVED[way](example(name)))
        assert read_cases(tmp_path / name) == read_cases(EXAMPLES / "cases.yaml")
    (tmp_path / "p.yaml").write_bytes(SAVED[way]("stages:\n  - 007\n  - prüfen\nabandon_after: 30m\n"))
    assert [stage.name for stage in read_project_file(tmp_path / "p.yaml").stages] == ["007", "prüfen"]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        "\n".join(json.dumps(event, indent=2) for event in EVENTS),
        "\ufeff" + json_lines(EVENTS[:3]) + "\ufeff" + json_lines(EVENTS[3:]),
    ],
    ids=["array", "indented array", "indented events", "joined files"],
)
def test_events_in_other_layouts(text):
    assert read_file(text) == read_file(json_lines(EVENTS))


def test_bad_lines_are_named_and_their_neighbours_kept():
    lines = example("events.jsonl").encode().splitlines()
    lines[0], lines[4] = b"starting up", lines[4].replace(b"pool", b"p\xf6ol")
    result = read_file(b"\n".join(lines))
    assert len(result.events) == 6
    assert [fault[:17] for fault in result.faults] == ["line 1: not JSON:", "line 5: not UTF-8"]


def test_line_numbers_hold_across_batches():
    line = json.dumps(EVENTS[1] | {"input": "ü" * 1000}, ensure_ascii=False) + "\n"
    result = read_file(line * 2500 + "{\n" + line)
    assert (len(result.events), result.rejections[0].place) == (2501, "line 2501")


def test_a_first_record_longer_than_the_head_is_still_recognised():
    long = "x" * 2 * HEAD_BYTES
    assert len(read_file(json_lines([EVENTS[1] | {"input": long}, *EVENTS])).events) == 9
    chat = read_file(json.dumps({"messages": [{"role": "user", "content": long}]}))
    assert chat.of("iteration_started")[0]["input"] == long


@pytest.mark.parametrize("content", [b"", b"\n \n", b"[ ]\n", gzip.compress(b"", mtime=0)])
def test_an_empty_file_holds_nothing(content):
    assert read_file(content) == ([], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04\x14\0", "save the sheet as CSV"),
        (b"name,age\nx,3\n", "no header row with run_id"),
        (b'{"colour": "red"}\n', "say which with --format"),
        (b'{\n"messages": [,]}', "line 1: not JSON: Expecting value at line 2"),
        (gzip.compress(example("events.jsonl").encode())[:-20], "gzip data is damaged or cut off"),
        (example("chat.json").encode("utf-16")[:-1], "not UTF-8"),
    ],
    ids=["workbook", "other table", "other JSON", "broken JSON", "cut gzip", "cut UTF-16"],
)
def test_a_file_that_cannot_be_read_says_why(content, cause):
    with pytest.raises(InputError, match=cause):
        read_file(content)


def test_a_folder_gives_its_data_files_once_in_order(tmp_path):
    for name in ("b.JSONL.gz", "a/c.csv", "notes.txt", ".loopledger/x.json", "._b.json", "~$c.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert expand([tmp_path, tmp_path / "b.JSONL.gz"]) == [tmp_path / "a/c.csv", tmp_path / "b.JSONL.gz"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no file"):
        expand([tmp_path / "empty"])
