"""Reshapes ClickHouse's output as it streams."""

import re
from collections.abc import Iterable, Iterator

# ClickHouse quotes every text cell and no number.
_TEXT_CELL = re.compile(rb'"((?:[^"]++|"")*+)"')
_FORMULA = re.compile(rb"\s*[=+\-@]|[\t\r]")


def json_array(lines: Iterable[bytes]) -> Iterator[bytes]:
    """JSON Lines as one array."""
    before = b"[\n"
    for chunk in lines:
        yield before + chunk.removesuffix(b"\n").replace(b"\n", b",\n")
        before = b",\n" if chunk.endswith(b"\n") else b""
    yield b"[]\n" if before == b"[\n" else b"\n]\n"


def spreadsheet_safe(csv: Iterable[bytes]) -> Iterator[bytes]:
    """Puts an apostrophe before each text cell that a spreadsheet would run as a formula."""
    pending = b""
    for chunk in csv:
        pending += chunk
        if pending.count(b'"') % 2 == 0 and not pending.endswith(b'"'):  # not inside a cell
            yield _TEXT_CELL.sub(_defused, pending)
            pending = b""
    yield _TEXT_CELL.sub(_defused, pending)


def _defused(cell: re.Match[bytes]) -> bytes:
    return b"\"'" + cell[0][1:] if _FORMULA.match(cell[1]) else cell[0]
