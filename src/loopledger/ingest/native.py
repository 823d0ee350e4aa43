"""Native events, cut into batches of whole lines without parsing them."""

import re
from collections.abc import Iterator

import msgspec

from loopledger.ingest.items import Lines, Rejection
from loopledger.ingest.records import EXCERPT_CHARS, RecordReader
from loopledger.ingest.text import as_text
from loopledger.schemas.limits import MAX_LINE_BYTES

BATCH_BYTES = 12 * 2**20
_NOT_LINES = re.compile(rb'\s*(\[\s*\{|\{\s*[\r\n]\s*"|[^\r\n]+\r[^\r\n])')


def read_events(head: bytes, chunks: Iterator[bytes]) -> Iterator[Lines | Rejection]:
    """`head` is the start of `chunks`. Only an array, indented events or CR line ends are parsed here."""
    return _reencoded(chunks) if _NOT_LINES.match(head) else _batches(chunks)


def _batches(chunks: Iterator[bytes]) -> Iterator[Lines | Rejection]:
    parts: list[bytes] = []
    size = tail = 0  # bytes in `parts`, and how many of them follow the last line end
    line = 1
    skipping = False
    for chunk in chunks:
        first_end = chunk.find(b"\n")
        if not skipping and tail + (len(chunk) if first_end < 0 else first_end) > MAX_LINE_BYTES:
            data = b"".join(parts)
            if whole := data[: size - tail]:
                yield Lines(whole, line)
                line += whole.count(b"\n")
            start = data[size - tail :][:EXCERPT_CHARS].decode(errors="replace")
            yield Rejection(f"line {line}", f"the line is longer than {MAX_LINE_BYTES >> 20} MiB", start)
            parts, size, tail, skipping = [], 0, 0, True
        if skipping:
            if first_end < 0:
                continue
            chunk, line, skipping = chunk[first_end + 1 :], line + 1, False
        end = chunk.rfind(b"\n") + 1
        tail = len(chunk) - end if end else tail + len(chunk)
        size += len(chunk)
        if size >= BATCH_BYTES and end:
            whole = b"".join([*parts, chunk[:end]])
            yield Lines(whole, line)
            parts, size, line = [chunk[end:]], tail, line + whole.count(b"\n")
        else:
            parts.append(chunk)
    if size:
        yield Lines(b"".join(parts), line)


def _reencoded(chunks: Iterator[bytes]) -> Iterator[Lines | Rejection]:
    """Blank lines keep each event at its line number. In an array on one line, that is its position."""
    batch = bytearray()
    first = line = 1
    for record in RecordReader(as_text(chunks)):
        if isinstance(record, Rejection):
            yield record
            continue
        blank = max(0, record.line - line)
        batch += b"\n" * blank + msgspec.json.encode(record.value) + b"\n"
        line += blank + 1
        if len(batch) >= BATCH_BYTES:
            yield Lines(bytes(batch), first)
            batch, first = bytearray(), line
    if batch:
        yield Lines(bytes(batch), first)
