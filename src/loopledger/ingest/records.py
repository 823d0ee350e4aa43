"""JSON values one at a time, from JSON Lines, an array, or indented documents in a row."""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TextIO

from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import EXCERPT_BYTES
from loopledger.ingest.text import ENDLESS, MAX_SKIPPED_BYTES, NOT_UTF8, SURROGATE, Unreadable
from loopledger.schemas.limits import MAX_NESTING, MAX_REQUEST_BYTES

_EXCERPT_CHARS = 4 * EXCERPT_BYTES  # more than is kept, so that masking sees a credential whole
_CHUNK_CHARS = 2**16  # small, because each of the decoder's errors counts the lines of the whole buffer
_LOOKAHEAD = 200
_JSON_START = re.compile(r'[\s\[]*+\{\s*"')
_CONTENT = re.compile(r"[^\s\ufeff\x1a]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_ARRAY = re.compile(r"\[\s*[\[\]{]")
_TOO_DEEP = f"nested deeper than {MAX_NESTING} levels"
# Unlike the faster parsers, the standard one takes NaN, lone surrogates and integers of any size.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


class Record(NamedTuple):
    value: Any
    line: int
    text: str  # as written
    array: int = 0  # which top-level array holds it, from 1
    item: int = 0  # its position there, from 1

    @property
    def place(self) -> str:
        return f"line {self.line}, item {self.item}" if self.item else f"line {self.line}"

    def rejected(self, reason: str) -> Rejection:
        return Rejection(self.place, reason, excerpt(self.text))


def excerpt(text: str) -> str:
    return SURROGATE.sub("\ufffd", text[:_EXCERPT_CHARS])


def starts_as_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def parse_json(text: str) -> Any:
    """NaN becomes None and a lone surrogate U+FFFD. Raises ValueError."""
    try:
        return _cleaned(_DECODER.decode(text), text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _cleaned(value: Any, text: str) -> Any:
    if not text.isascii() and SURROGATE.search(text):
        raise ValueError(NOT_UTF8)
    if text.count("[") + text.count("{") > MAX_NESTING:
        level = [value]
        for _ in range(MAX_NESTING):
            children = (node.values() if type(node) is dict else node for node in level if node)
            level = [child for nodes in children for child in nodes if type(child) in (dict, list)]
            if not level:
                break
        else:
            raise ValueError(_TOO_DEEP)
    if _SURROGATE_ESCAPE.search(text):
        return json.loads(SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


class RecordReader:
    """Yields each top-level value, or each item of a top-level array, holding one in memory.

    After broken JSON it goes on at the next line that starts a value at the same indentation.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._text = ""
        self._at = 0
        self._line = 1
        self._indent = ""

    def __iter__(self) -> Iterator[Record | Rejection]:
        arrays = 0
        while self._next_char():
            if len(self._text) - self._at < _LOOKAHEAD:
                self._read_more()
            if _ARRAY.match(self._text, self._at):
                arrays += 1
                yield from self._items(arrays)
            else:
                yield from self._record(0, 0)

    def _items(self, array: int) -> Iterator[Record | Rejection]:
        self._advance(self._at + 1)
        item = 0
        while (char := self._next_char()) not in ("]", ""):
            if char == ",":
                self._advance(self._at + 1)
                continue
            item += 1
            if not (yield from self._record(array, item)):
                return
        if not char:
            yield Rejection(f"line {self._line}", "the file is cut off: its array is not closed", "")
        self._advance(self._at + len(char))

    def _record(self, array: int, item: int) -> Generator[Record | Rejection, None, bool]:
        """Returns whether reading goes on in the same array."""
        line = self._line
        try:
            value, end = self._decode()
        except ValueError as error:
            start = self._text[self._at : self._at + _EXCERPT_CHARS].partition("\n")[0]
            indent = self._indent if array else ""
            more = self._skip_to(re.compile(rf"\n{indent}(?=[\[{{])"))
            lost = self._line - line > 1 or (array and not more)
            rest = f"; skipped up to {f'line {self._line}' if more else 'the end'}" if lost else ""
            yield Record(None, line, start, array, item).rejected(f"{error}{rest}")
            return more and not (array and not indent and self._text.startswith("[", self._at))
        record = Record(value, line, self._text[self._at : end], array, item)
        self._advance(end)
        try:
            value = _cleaned(value, record.text)
        except ValueError as error:
            yield record.rejected(str(error))
        else:
            yield record._replace(value=value)
        return True

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise ValueError(_TOO_DEEP) from None
            except json.JSONDecodeError as error:
                wants_more = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 12
                line = self._line + self._text.count("\n", self._at, error.pos)
                problem = f"not JSON: {error.msg.removesuffix(' at')} at line {line}"
                if not wants_more:
                    raise ValueError(problem) from None
                if len(self._text) - self._at > MAX_REQUEST_BYTES:
                    raise ValueError(f"a record is longer than {MAX_REQUEST_BYTES >> 20} MiB") from None
                if not self._read_more():
                    raise ValueError(f"{problem}, where the file ends") from None

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        more = self._stream.read(max(_CHUNK_CHARS, min(held, MAX_REQUEST_BYTES - held)))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _next_char(self) -> str:
        while not (found := _CONTENT.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - _LOOKAHEAD))
            if not self._read_more():
                return ""
        _, newline, indent = self._text[self._at : found.start()].rpartition("\n")
        if newline:
            self._indent = indent[:_LOOKAHEAD]
        self._advance(found.start())
        return found[0]

    def _skip_to(self, pattern: re.Pattern[str]) -> bool:
        skipped = 0
        while not (found := pattern.search(self._text, self._at)):
            if (skipped := skipped + len(self._text) - self._at) > MAX_SKIPPED_BYTES:
                raise Unreadable(f"line {self._line}: {ENDLESS}")
            self._advance(max(self._at, len(self._text) - _LOOKAHEAD))
            if not self._read_more():
                self._advance(len(self._text))
                return False
        self._advance(found.end())
        return True
