"""Fits a table to the terminal without breaking names or figures."""

import re
from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import JustifyMethod
from rich.table import Table
from rich.text import Text

_FIGURE = re.compile(r"(?:[-+–$\d.,% ()/=→]|to)*")
_GAP = 3
_LONGEST_NAME = 36  # a UUID stays whole
_NARROWEST_PROSE = 16


class _Column:
    def __init__(self, header: str, cells: Sequence[str]) -> None:
        self.header, self.cells = header, cells
        self.is_figures = all(map(_FIGURE.fullmatch, cells))
        self.full = max(map(cell_len, [header, *cells]))
        if self.is_figures:
            pieces = [piece for cell in self.cells_within(0) for piece in cell.splitlines()]
        else:
            pieces = [word for cell in cells for word in cell.split()]
        self.least = min(max(map(cell_len, [*header.split(), *pieces]), default=0), _LONGEST_NAME)
        if not self.is_figures and any(len(cell.split()) > 3 for cell in cells):
            self.least = min(self.full, _NARROWEST_PROSE)

    def cells_within(self, width: int) -> Sequence[str]:
        """An interval that does not fit beside its figure goes under it."""
        if self.is_figures and any(cell_len(cell) > width for cell in self.cells):
            return [cell.replace(" (", "\n(") for cell in self.cells]
        return self.cells


def fitted(headers: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> Iterator[Table]:
    """Columns that do not fit go on in another table, after those that name the row."""
    columns = [_Column(header, [row[at] for row in rows]) for at, header in enumerate(headers)]
    naming = columns[: 2 if len(columns) > 2 and not columns[1].is_figures else 1]
    group: list[_Column] = []
    for column in columns[len(naming) :]:
        if group and _spare([*naming, *group, column], width) < 0:
            yield _drawn([*naming, *group], width)
            group = []
        group.append(column)
    yield _drawn([*naming, *group], width)


def _spare(columns: Sequence[_Column], width: int) -> int:
    return width + _GAP - sum(column.least + _GAP for column in columns)


def _drawn(columns: Sequence[_Column], width: int) -> Table:
    spare, widths = max(_spare(columns, width), 0), {}
    for column in sorted(columns, key=lambda column: column.full - column.least):
        wanted = column.full - column.least
        given = 0 if column.is_figures and wanted > spare else min(wanted, spare)
        widths[column], spare = column.least + given, spare - given
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for column in columns:
        justify: JustifyMethod = "right" if column.is_figures else "left"
        table.add_column(column.header, justify=justify, overflow="fold", max_width=widths[column] or None)
    for row in zip(*(column.cells_within(widths[column]) for column in columns), strict=True):
        table.add_row(*map(Text, row))
    return table
