"""Rows of a CSV file, from the line that holds a header which the caller knows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple, TextIO

from loopledger.ingest.items import Rejection
from loopledger.ingest.records import excerpt
from loopledger.ingest.text import NOT_UTF8, SURROGATE
from loopledger.schemas.limits import MAX_LINE_BYTES

_TITLE_LINES = 50
_SAMPLE_ROWS = 1000
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")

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
    lines = enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), ""), 1)
    for number, line in islice(lines, _TITLE_LINES):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            names = [column_name(cell) for cell in cells]
            if len(names) > 1 and is_header(names):
                rows = _rows(lines, delimiter, names)
                first = list(islice(rows, _SAMPLE_ROWS))
                sample = [row for row in first if isinstance(row, Row)]
                mark = _decimal_mark(sample, delimiter)
                return Table(Row(number, names, line.rstrip()), chain(first, rows), sample, mark)
    return None


def _decimal_mark(sample: list[Row], delimiter: str) -> str:
    """The mark that 1.234 or 1,234 is read by: the other one could group thousands."""
    commas = [cell for row in sample for cell in row.cells if _DECIMAL_COMMA.fullmatch(cell)]
    certain = any(cell[-4:-3] != "," or cell.startswith("0") for cell in commas)
    return "," if certain or (commas and delimiter == ";") else "."


def _rows(lines: Iterator[tuple[int, str]], delimiter: str, names: list[str]) -> Iterator[Row | Rejection]:
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
                row = Row(taken[0][0], [cell.strip() for cell in cells], "".join(t for _, t in taken))
                taken.clear()
                if any(row.cells) and not all(map(_is_name, row.cells, names)):
                    yield _fitted(row, names, delimiter)
            return
        except csv.Error as error:
            # An open quote swallows the rows after it, so those are read again.
            number, text = taken[0]
            again.extendleft(reversed(taken[1:]))
            taken.clear()
            yield Row(number, [], text.rstrip()).rejected(f"a quote is misplaced or not closed ({error})")


def _is_name(cell: str, name: str) -> bool:
    return column_name(cell) == name


def _fitted(row: Row, names: list[str], delimiter: str) -> Row | Rejection:
    row = row._replace(text=row.text.rstrip("\n"))
    if len(row.text) >= MAX_LINE_BYTES:
        return row.rejected(f"the row is longer than {MAX_LINE_BYTES >> 20} MiB")
    if not row.text.isascii() and SURROGATE.search(row.text):
        return row.rejected(NOT_UTF8)
    width = max(index for index, name in enumerate(names, 1) if name)
    if any(row.cells[width:]):
        return row.rejected(f"the row has more cells than the header: quote a cell that holds {delimiter!r}")
    return row._replace(cells=row.cells[: len(names)] + [""] * (len(names) - len(row.cells)))
