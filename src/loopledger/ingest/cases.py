"""Golden cases from JSON, JSON Lines, YAML, CSV or TREC qrels."""

import io
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from unicodedata import normalize

from loopledger.ingest.case_shapes import case_of, grade
from loopledger.ingest.items import Rejection
from loopledger.ingest.records import RecordReader, parse_json, starts_as_json
from loopledger.ingest.tables import Table, read_table
from loopledger.ingest.text import Unreadable, read_text
from loopledger.ingest.values import identifier, number
from loopledger.ingest.yaml_values import parse_yaml
from loopledger.schemas.cases import Case, Expected, ExpectedEffect
from loopledger.schemas.errors import InputError

DEFAULT_TARGET = "documents"
_SPELLINGS = {
    "case_id": ("case_id", "case", "query_id", "task_id"),
    "input": ("input", "query", "question"),
    "target": ("target",),
    "id": ("id", "doc_id", "document_id"),
    "field": ("field",),
    "term": ("term",),
    "grade": ("grade", "relevance"),
    "tool": ("tool",),
    "arguments": ("arguments",),
    "expected": ("expected",),
    "notes": ("notes", "note", "comment", "description"),
}
_COLUMNS = {spelling.replace("_", ""): field for field, names in _SPELLINGS.items() for spelling in names}
_QREL = re.compile(r"\s*\S+[ \t]+(Q?0|\d+)[ \t]+\S+[ \t]+-?\d+[ \t]*$", re.MULTILINE)


def read_cases(path: Path) -> list[Case]:
    """In the file's order. The first fault raises an InputError that names its place and cause."""
    text = read_text(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in (".yaml", ".yml"):
            cases = _cases(_documents([("", parse_yaml(text, path, exact=False))]))
        elif suffix in (".json", ".jsonl", ".ndjson") or starts_as_json(text):
            cases = _cases(_documents(_json(text)))
        elif table := read_table(io.StringIO(text), _is_header):
            cases = _from_table(table)
        elif _QREL.match(text):
            cases = _from_qrels(text)
        else:
            raise ValueError("header: no row names case_id; for YAML, end the file's name in .yaml")
        _check_spellings(cases)
    except (ValueError, Unreadable) as error:
        raise InputError(f"{path}, {error}") from None
    if not cases:
        raise InputError(f"{path}: the file holds no cases")
    return cases


def _check_spellings(cases: list[Case]) -> None:
    """`Theory` beside `theory` would split one metric in two."""
    spellings: dict[tuple[str, str], str] = {}
    for case in cases:
        for part in ("ranked", "terms"):
            for name in getattr(case.expected, part, None) or ():
                plain = normalize("NFKC", name).casefold().strip(" .")
                if (first := spellings.setdefault((part, plain), name)) != name:
                    raise ValueError(f"case {case.case_id!r}: {name!a} is also spelled {first!a}")


def _json(text: str) -> Iterator[tuple[str, Any]]:
    for record in RecordReader(io.StringIO(text)):
        if isinstance(record, Rejection):
            raise ValueError(f"{record.place}: {record.reason}")
        yield record.place, record.value


def _documents(values: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each case with its place, from one case, a list of them, or either under `cases`."""
    for place, value in values:
        if isinstance(value, dict) and "cases" in value and "case_id" not in value:
            value = value["cases"]
        if _is_keyed_by_id(value):
            value = [{"case_id": case_id, **item} for case_id, item in value.items()]
        if isinstance(value, list):
            yield from ((f"{place}, item {n}".lstrip(", "), item) for n, item in enumerate(value, 1))
        elif value is not None:
            yield place or "item 1", value


def _is_keyed_by_id(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() & {"expected", "input"}:
        return False
    return all(isinstance(item, dict) for item in value.values())


def _cases(documents: Iterator[tuple[str, Any]]) -> list[Case]:
    places: dict[str, str] = {}
    cases = []
    for place, value in documents:
        try:
            case = case_of(value)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        if case.case_id in places:
            raise ValueError(f"{place}: case {case.case_id!r} is also at {places[case.case_id]}")
        places[case.case_id] = place
        cases.append(case)
    return cases


def _column(name: str) -> str | None:
    return _COLUMNS.get(name.replace("_", ""))


def _is_header(names: list[str]) -> bool:
    return "case_id" in map(_column, names)


def _from_table(table: Table) -> list[Case]:
    columns: dict[str, int] = {}
    for index, name in enumerate(table.header.cells):
        if (field := _column(name)) and columns.setdefault(field, index) != index:
            raise ValueError(f"line {table.header.line}: the column {name} repeats an earlier one")
    # Another column is a note, unless targets would be lost with it.
    has_targets = columns.keys() & {"id", "term", "tool", "expected"}
    for name in table.header.cells:
        if name and not _column(name) and (not has_targets or get_close_matches(name, _COLUMNS, 1, 0.7)):
            raise ValueError(f"line {table.header.line}: {name!r} is not one of {', '.join(_SPELLINGS)}")
    cases: dict[str, Case] = {}
    for row in table.rows:
        if isinstance(row, Rejection):
            raise ValueError(f"{row.place}: {row.reason}")
        cells = dict.fromkeys(_SPELLINGS, "") | {field: row.cells[index] for field, index in columns.items()}
        try:
            _add_row(cases, cells, table.decimal_mark)
        except ValueError as error:
            raise ValueError(f"line {row.line}: {error}") from None
    return list(cases.values())


def _add_row(cases: dict[str, Case], cells: dict[str, str], decimal_mark: str) -> None:
    case_id = identifier(cells["case_id"], "case_id")
    case = cases.setdefault(case_id, Case(case_id))
    if cells["input"]:
        if case.input not in (None, cells["input"]):
            raise ValueError(f"case {case_id!r} has another input on an earlier row")
        case.input = cells["input"]
    if cells["expected"]:
        if case.expected:
            raise ValueError(f"case {case_id!r} already has targets from an earlier row")
        case.expected = case_of({"case_id": case_id, "expected": _json_cell(cells, "expected")}).expected
    weight = number(cells["grade"] or "1", "grade", decimal_mark)
    if cells["id"] or cells["target"]:
        _add_target(case, "ranked", cells["target"] or DEFAULT_TARGET, cells["id"], weight)
    if cells["term"] or cells["field"]:
        _add_target(case, "terms", identifier(cells["field"], "field"), cells["term"], weight)
    if cells["tool"] or cells["arguments"]:
        effect = ExpectedEffect(identifier(cells["tool"], "tool"), _json_cell(cells, "arguments"))
        case.expected = case.expected or Expected()
        case.expected.effects = [*(case.expected.effects or []), effect]


def _json_cell(cells: dict[str, str], column: str) -> Any:
    try:
        return parse_json(cells[column] or "{}")
    except ValueError as error:
        raise ValueError(f"{column} must be JSON: {error}") from None


def _add_target(case: Case, part: str, target: str, name: str, weight: float | None) -> None:
    case.expected = case.expected or Expected()
    if getattr(case.expected, part) is None:
        setattr(case.expected, part, {})
    grades = getattr(case.expected, part).setdefault(target, {})
    if name and grades.setdefault(name, grade(weight, name)) != weight:
        raise ValueError(f"{name!r} has another grade on an earlier row")


def _from_qrels(text: str) -> list[Case]:
    cases: dict[str, Case] = {}
    for line, row in enumerate(text.split("\n"), 1):
        try:
            if row.strip():
                if not _QREL.match(row):
                    raise ValueError("a qrels line is: query, iteration, document, whole-number grade")
                case_id, _, document, relevance = row.split()
                # A negative grade marks a document that is junk or was not judged.
                weight = max(float(relevance), 0.0)
                _add_target(
                    cases.setdefault(case_id, Case(case_id)), "ranked", DEFAULT_TARGET, document, weight
                )
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return list(cases.values())
