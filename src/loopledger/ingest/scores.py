"""Score tables and human labels: a row per score, or a column per metric."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any, get_args

from loopledger.ingest.items import Draft, Item, ReadOptions, Rejection
from loopledger.ingest.tables import Row, Table
from loopledger.ingest.text import NOT_UTF8, SURROGATE
from loopledger.ingest.values import content_id, identifier, is_unknown, moment, number
from loopledger.schemas.errors import InputError
from loopledger.schemas.events import Kind, ScoreRecorded
from loopledger.schemas.scores import HUMAN, Layer

# Where a table has several spellings of one field, the earliest here counts.
SPELLINGS = {
    "run_id": ("run_id", "run", "conversation_id", "session_id", "trace_id"),
    "iteration_id": ("iteration_id",),
    "iteration": ("iteration", "iteration_number", "iteration_no", "turn"),
    "metric": ("metric", "suite", "metric_name", "suite_name", "score_name", "criterion", "name"),
    "value": ("value", "score", "rating", "grade"),
    "source": ("source",),
    "rater": ("rater", "annotator", "reviewer", "labeler", "labeller"),
    "explanation": ("explanation", "reason", "reasoning", "comment", "comments", "notes", "note"),
    "time": ("time", "timestamp", "created_at", "date"),
    "kind": ("kind", "iteration_kind"),
    "case_id": ("case_id", "case", "task_id"),
    "project": ("project",),
    "stage": ("stage",),
    "layer": ("layer",),
    "floor": ("floor",),
    "label": ("label", "cause"),
}
TRIAGE = "triage"  # its verdict is a word
LABEL_COLUMNS = ("version", "model", "environment", "variant", "experiment")
_FIELDS = {spelling.replace("_", ""): field for field, names in SPELLINGS.items() for spelling in names}
_LABEL_COLUMN = re.compile(r"labels?[.:_]_?(.+)")
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+")
_SUMMARY = re.compile(r"((grand|sub) ?)?(totals?|sum|average|mean):?", re.IGNORECASE)
_WHOLE = re.compile(r"0*([0-9]{1,9})([.,]0+)?")


def _field(name: str) -> str | None:
    return _FIELDS.get(name.replace("_", ""))


def is_score_header(names: list[str]) -> bool:
    return any(_field(name) == "run_id" for name in names)


def _choice(text: str, allowed: Any, what: str) -> str | None:
    if text and text.lower() not in get_args(allowed):
        raise ValueError(f"{what} {text!r:.60} is not one of {', '.join(get_args(allowed))}")
    return text.lower() or None


def _events(fields: dict[str, Any], order: int, given: datetime) -> list[ScoreRecorded]:
    return [ScoreRecorded(**{"time": given + timedelta(microseconds=order), **fields})]


class ScoreTable:
    """Yields a draft per score, so that correcting one cell leaves the other scores as they are."""

    def __init__(self, table: Table, name: str, options: ReadOptions) -> None:
        self._table = table
        self._options = options
        self._seen: dict[tuple[Any, ...], tuple[int, Any]] = {}
        self._iterations: dict[str, dict[str, int]] = {}
        names = table.header.cells
        where = f"{name}, line {table.header.line}"
        if SURROGATE.search(table.header.text):
            raise InputError(f"{where}: {NOT_UTF8}")
        if twice := next((column for column in names if column and names.count(column) > 1), None):
            raise InputError(f"{where}: the column {twice} appears twice; rename or remove one")
        plain = [column.replace("_", "") for column in names]
        self._columns = {
            field: plain.index(spelling) for spelling, field in reversed(_FIELDS.items()) if spelling in plain
        }
        self._labels = {column: index for index, column in enumerate(names) if column in LABEL_COLUMNS}
        self._labels |= {m[1]: i for i, column in enumerate(names) if (m := _LABEL_COLUMN.fullmatch(column))}
        self._metrics = self._metric_columns(names, where)
        self._by_people = {source.lower() for source in self._sampled("source") if source} == {HUMAN}
        if "0" in self._sampled("iteration") and "iteration_id" not in self._columns:
            raise InputError(f"{where}: iterations count from 1, not 0; name a column of ids iteration_id")

    def _sampled(self, field: str) -> set[str]:
        index = self._columns.get(field)
        return set() if index is None else {row.cells[index] for row in self._table.sample}

    def _metric_columns(self, names: list[str], where: str) -> dict[str, int]:
        """Empty if the table has a row per score."""
        values = [column for column in names if _field(column) == "value"]
        if "metric" in self._columns and (values or "label" in self._columns):
            if len(values) > 1:
                raise InputError(f"{where}: both {values[0]} and {values[1]} could be the score; rename one")
            return {}
        if values:
            raise InputError(f"{where}: no column says what {values[0]} measures; add one named metric")
        metrics = {
            column: index
            for index, column in enumerate(names)
            if column and not _field(column) and index not in self._labels.values()
        }
        metric = self._columns.get("metric")
        if not metrics or (metric is not None and names[metric] != "name"):
            raise InputError(f"{where}: no column holds the scores; name it score or value")
        return metrics

    def __iter__(self) -> Iterator[Item]:
        for column, index in list(self._metrics.items()):
            if column != TRIAGE and self._holds_text(index):
                del self._metrics[column]
                yield self._table.header.rejected(
                    f"the column {column} holds no scores: remove it, or name it label.{column}"
                )
                if not self._metrics:
                    return
        for row in self._table.rows:
            if isinstance(row, Rejection):
                yield row
                continue
            cells = {field: row.cells[index] for field, index in self._columns.items()}
            try:
                subject = self._subject(cells, row)
            except ValueError as error:
                yield row.rejected(str(error))
                continue
            for metric, value, label in self._scores(cells, row):
                try:
                    yield self._draft(subject, metric, value, label, row)
                except ValueError as error:
                    yield row.rejected(str(error))

    def _holds_text(self, index: int) -> bool:
        cells = {row.cells[index] for row in self._table.sample if not is_unknown(row.cells[index])}
        for cell in cells:
            with suppress(ValueError):
                number(cell, "")
                return False
        return bool(cells)

    def _scores(self, cells: dict[str, str], row: Row) -> Iterator[tuple[str, str, str]]:
        """Each metric with its score and its label."""
        texts = {metric: row.cells[index] for metric, index in self._metrics.items()}
        label = cells.get("label", "")
        for metric, text in (texts or {cells["metric"]: cells.get("value", "")}).items():
            if metric.lower() != TRIAGE:
                yield metric, text, label
            elif label or text:
                yield TRIAGE, "", label or text

    def _subject(self, cells: dict[str, str], row: Row) -> dict[str, Any]:
        """The fields that the scores of a row share."""
        cell = defaultdict(str, cells)
        if _ROUNDED_ID.fullmatch(cell["run_id"]):
            raise ValueError(
                f"a spreadsheet rounded the run id to {cell['run_id']}: format the column as text"
            )
        if _SUMMARY.fullmatch(cell["run_id"]):
            raise ValueError(f"{cell['run_id']} looks like a summary of the other rows, not a run: remove it")
        if self._by_people and not cell["source"]:
            raise ValueError(f"source is empty, where other rows have {HUMAN}: fill it in")
        labels = {label: row.cells[index] for label, index in self._labels.items() if row.cells[index]}
        fields: dict[str, Any] = {
            "project": identifier(cell["project"] or self._options.project, "project"),
            "run_id": identifier(cell["run_id"], "run_id"),
            "iteration_id": cell["iteration_id"] or cell["iteration"],
            "writer": cell["rater"],
            "source": HUMAN if cell["source"].lower() == HUMAN else cell["source"],
            "kind": _choice(cell["kind"], Kind, "kind"),
            "layer": _choice(cell["layer"], Layer, "layer"),
            "labels": labels | dict(self._options.labels),
            "time": cell["time"] and moment(cell["time"]),
            **{field: cell[field] for field in ("case_id", "stage", "explanation")},
        }
        if (whole := _WHOLE.fullmatch(cell["iteration"])) and not cell["iteration_id"]:
            fields["iteration_number"] = int(whole[1])
            if whole[2]:
                fields["iteration_id"] = whole[1]
        fields = {field: value for field, value in fields.items() if value}
        if (floor := number(cell["floor"], "floor", self._table.decimal_mark)) is not None:
            fields["floor"] = floor
        return fields

    def _draft(self, subject: dict[str, Any], metric: str, text: str, label: str, row: Row) -> Draft:
        value = number(text, f"the {metric} score", self._table.decimal_mark)
        fields = subject | {"metric": identifier(metric, "metric"), "value": value, "label": label or None}
        if metric == TRIAGE:
            fields.setdefault("source", HUMAN)
        identity = ("project", "run_id", "iteration_id", "metric", "source", "writer", "time")
        line, first = self._seen.setdefault(tuple(map(fields.get, identity)), (row.line, (value, label)))
        if first != (value, label):
            raise ValueError(
                f"line {line} gives another {metric} for the same subject: "
                "remove one, or tell them apart by an iteration, time or rater column"
            )
        order = subject.get("iteration_number", 0)
        if not order and "iteration_id" in subject:
            known = self._iterations.setdefault(subject["run_id"], {})
            order = known.setdefault(subject["iteration_id"], len(known))
        return Draft(content_id(fields), f"line {row.line}", partial(_events, fields, order), len(row.text))
