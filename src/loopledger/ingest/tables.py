"""Rows of a CSV file, from the line that holds a header which the caller knows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from operator import ne
from typing import NamedTuple, TextIO

from loopledger.ingest.items import Rejection
from loopledger.ingest.records import excerpt
from loopledger.ingest.text import NOT_UTF8, SURROGATE, TOO_LONG, Unreadable, read_line
from loopledger.schemas.limits import MAX_LINE_BYTES

MAX_COLUMNS = 1000
# Just above a sheet's size, because a spreadsheet may save all its empty rows and columns.
_MAX_CELLS = 20_000
_MAX_EMPTY_ROWS = 1_100_000
_TITLE_LINES = 50
_HEADER_CHARS = 100_000
_SAMPLE_ROWS = 1000
_MAX_ROW_LINES = 100_000
_GUARD = re.compile(r"^'(?=[-=+@])")  # what an export puts before text that would run as a formula
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")

_Line = tuple[int, str | None]  # its number, and its text unless it is too long

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


class Row(NamedTuple):
    line: int
    cells: list[str]  # trimmed, and as many as the header has
    text: str

    def rejected(self, reason: str) -> Rejection:
        return Rejection(f"line {self.line}", reason, excerpt(self.text))


class Table(NamedTuple):
    header: Row  # its cells are in snake case
    rows: Iterator[Row | Rejection]
    sample: list[Row]  # the first of the rows
    decimal_mark: str


def column_name(text: str) -> str:
    """`Run ID`, `run-id` and `RUN_ID` are all `run_id`."""
    return re.sub(r"[\s_-]+", "_", text.strip().strip('\ufeff"#').strip().lower())


def read_table(stream: TextIO, is_header: Callable[[list[str]], bool]) -> Table | None:
    """None if no early line is a header. Empty rows, and the header repeated, are left out."""
    lines = enumerate(iter(lambda: read_line(stream), ""), 1)
    for number, line in islice(lines, _TITLE_LINES):
        start = (line or "")[:_HEADER_CHARS]
        for delimiter in ",;\t|":
            cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True), [])
            names = [column_name(cell) for cell in cells]
            if sum(map(bool, names)) > 1 and is_header(names):
                return _table(Row(number, names, start.rstrip()), lines, delimiter)
    return None


def _table(header: Row, lines: Iterator[_Line], delimiter: str) -> Table:
    names = header.cells
    if sum(map(bool, names)) > MAX_COLUMNS:
        raise Unreadable(f"line {header.line}: the table has more than {MAX_COLUMNS:,} columns")
    rows = _filled(_rows(lines, delimiter), names)
    first, size = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        first.append(row)
        if isinstance(row, Row) and (size := size + len(row.text)) > MAX_LINE_BYTES:
            break
    # Some programs end every row with a delimiter. In only some rows, a further cell means a split one.
    most = max(len(names), min((len(row.cells) for row in first if isinstance(row, Row)), default=0))
    named = max(index for index, name in enumerate(names, 1) if name)

    def fitted(row: Row | Rejection) -> Row | Rejection:
        if isinstance(row, Rejection):
            return row
        if not row.text.isascii() and SURROGATE.search(row.text):
            return row.rejected(NOT_UTF8)
        if len(row.cells) == 1:
            return row.rejected(f"the row has no {delimiter!r}: remove it if it is a note")
        if len(row.cells) > most or any(row.cells[named:]):
            return row.rejected(f"the row has more cells than the header: quote a cell with {delimiter!r}")
        return row._replace(cells=row.cells[: len(names)] + [""] * (len(names) - len(row.cells)))

    sample = [row for row in map(fitted, first) if isinstance(row, Row)]
    return Table(header, map(fitted, chain(first, rows)), sample, _decimal_mark(sample, delimiter))


def _decimal_mark(sample: list[Row], delimiter: str) -> str:
    """The mark that 1.234 or 1,234 is read by: the other one could group thousands."""
    commas = [cell for row in sample for cell in row.cells if _DECIMAL_COMMA.fullmatch(cell)]
    certain = any(cell[-4:-3] != "," or cell.startswith("0") for cell in commas)
    return "," if certain or (commas and delimiter == ";") else "."


def _rows(lines: Iterator[_Line], delimiter: str) -> Iterator[Row | Rejection]:
    taken: list[_Line] = []  # the lines of the row being read
    again: deque[_Line] = deque()
    size = reread = 0

    def feed() -> Iterator[str]:
        nonlocal size
        while line := again.popleft() if again else next(lines, None):
            size = (size if taken else 0) + len(line[1] or "")
            taken.append(line)
            if line[1] is None or size > MAX_LINE_BYTES or len(taken) > _MAX_ROW_LINES:
                raise csv.Error("the row has no end")
            yield line[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
                text = "".join(text or "" for _, text in taken).rstrip("\n")
                if len(cells) > _MAX_CELLS:
                    yield Row(taken[0][0], [], text).rejected(f"the row has more than {_MAX_CELLS:,} cells")
                else:
                    yield Row(taken[0][0], [_GUARD.sub("", cell.strip()) for cell in cells], text)
                taken.clear()
            return
        except csv.Error as error:
            # An open quote swallows the rows after it, so those are read again.
            (number, start), *swallowed = taken
            reason = f"a quote is misplaced or not closed ({error})" if start else TOO_LONG
            yield Row(number, [], (start or "").rstrip()).rejected(reason)
            if (reread := reread + len(swallowed)) > 10 * _MAX_ROW_LINES:
                raise Unreadable(f"line {number}: too many quotes are not closed") from None
            again.extendleft(reversed(swallowed))
            taken.clear()


def _filled(rows: Iterator[Row | Rejection], names: list[str]) -> Iterator[Row | Rejection]:
    empty = 0
    for row in rows:
        if isinstance(row, Rejection):
            yield row
        elif any(row.cells) and any(map(ne, map(column_name, row.cells), names)):
            empty = 0
            yield row
        elif (empty := empty + 1) > _MAX_EMPTY_ROWS:
            raise Unreadable(f"line {row.line}: over {_MAX_EMPTY_ROWS:,} rows in a row are empty")
