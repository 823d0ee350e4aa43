"""Native events, cut into batches of whole lines without parsing them."""

import re
from collections.abc import Iterator
from typing import Any, TextIO, get_args

import msgspec

from loopledger.ingest.items import Lines, Rejection
from loopledger.ingest.records import Record, excerpt
from loopledger.ingest.text import TOO_LONG, read_line
from loopledger.schemas.events import Event

BATCH_CHARS = 2**20
_TYPES = tuple(event.__struct_config__.tag for event in get_args(Event))
_ARRAY_OR_INDENTED = re.compile(r'\s*(\[\s*\{|\{[ \t]*\n\s*")')


def is_event(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in _TYPES


def is_line_per_event(head: str) -> bool:
    return not _ARRAY_OR_INDENTED.match(head)


def as_line(record: Record) -> Lines:
    line = msgspec.json.encode(record.value) if "\n" in record.text else record.text.encode()
    return Lines(line, record.line)


def read_lines(text: TextIO) -> Iterator[Lines | Rejection]:
    line = 1
    while batch := text.read(BATCH_CHARS):
        whole, newline, start = batch.rpartition("\n")
        rest = read_line(text)
        batch = whole + newline if rest is None else batch + rest
        if batch and not batch.isspace():
            # Files that were joined have a byte order mark each.
            yield Lines(batch.replace("\n\ufeff", "\n").encode(errors="surrogateescape"), line)
        line += batch.count("\n")
        if rest is None:
            yield Rejection(f"line {line}", TOO_LONG, excerpt(start))
            line += 1
