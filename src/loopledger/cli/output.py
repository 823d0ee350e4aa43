"""Prints results as JSON, for the terminal, or as Markdown."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from loopledger.cli.tables import fitted
from loopledger.cli.text import printable


class Heading(NamedTuple):
    text: str


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def without_empty_columns(self) -> "Table":
        kept = [
            at for at in range(len(self.columns)) if not self.rows or any(row[at] != "" for row in self.rows)
        ]
        return Table([self.columns[at] for at in kept], [[row[at] for at in kept] for row in self.rows])


Block = Heading | Table | str  # a str is a paragraph. All text is shown as it is, never as markup


def print_json(value: object) -> None:
    """Strict JSON: NaN becomes null."""
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def console() -> Console:
    # A pipe has no width, and a name that is wrapped cannot be searched for.
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 400)


def progress() -> Progress:
    """A bar on standard error, where that is a terminal."""
    return Progress(
        console=Console(stderr=True, markup=False), transient=True, disable=not sys.stderr.isatty()
    )


def print_blocks(blocks: Iterable[Block]) -> None:
    out = console()
    for position, block in enumerate(blocks):
        if isinstance(block, Heading):
            out.print(Text("\n" * bool(position) + printable(block.text), "bold"))
        elif isinstance(block, Table):
            block = block.without_empty_columns()
            rows = [[printable(cell) for cell in row] for row in block.rows]
            for part, table in enumerate(fitted([*map(printable, block.columns)], rows, out.width)):
                out.line(bool(part))
                out.print(table)
        else:
            out.print(printable(block))


def _escaped(text: object) -> str:
    # An underscore inside a word marks nothing up, and names are full of them.
    markup = r"[\\`*\[\]<>|#&~!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(markup, r"\\\g<0>", " ".join(printable(text).split()))


def markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"## {_escaped(block.text)}")
        elif isinstance(block, Table):
            block = block.without_empty_columns()
            rows = [block.columns, ["---"] * len(block.columns), *block.rows]
            parts.append("\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows))
        else:
            parts.append(_escaped(block))
    return "\n\n".join(parts)
