"""A file's bytes as text, with bounds on what a small file can cost."""

import gzip
import io
import json
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from loopledger.ingest.yaml_values import parse_yaml
from loopledger.schemas.errors import InputError
from loopledger.schemas.limits import MAX_LINE_BYTES, MAX_REQUEST_BYTES

HEAD_BYTES = 2**20
MAX_EXPANSION = 500  # of gzip data, once it has given MAX_REQUEST_BYTES
MAX_SKIPPED_BYTES = 2**30  # in search of the end of a bad line or record
MAX_WHOLE_FILE_BYTES = 256 * 2**20
NOT_UTF8 = "the text is not UTF-8: save the file as UTF-8 (in Excel, as CSV UTF-8)"
TOO_LONG = f"the line is longer than {MAX_LINE_BYTES >> 20} MiB"
ENDLESS = f"a bad line or record goes on for over {MAX_SKIPPED_BYTES >> 30} GiB"
SURROGATE = re.compile("[\ud800-\udfff]")


class Unreadable(Exception):
    """The rest of a file cannot be read. `reading` adds the file's name."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns a failure to get at a file's text into an InputError."""
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{name}: {error}; the rest was not read") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut off ({error})") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: {NOT_UTF8}") from error
    except sqlite3.OperationalError as error:
        raise InputError(f"{name}: cannot gather its sessions in the temporary folder: {error}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error


class _Metered(io.RawIOBase):
    """Counts what is read, since a pipe cannot tell. `packed` is the stream that this one unpacks."""

    def __init__(self, stream: Any, packed: "_Metered | None" = None) -> None:
        self._stream, self._packed, self.count = stream, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(buffer)
        self.count += size
        if self._packed and self.count > max(MAX_REQUEST_BYTES, MAX_EXPANSION * self._packed.count):
            raise Unreadable(f"the gzip data expands more than {MAX_EXPANSION} times: unpack it first")
        return size


def unzipped(stream: BinaryIO) -> io.BufferedReader:
    """Its `peek` gives the first HEAD_BYTES. Closing it leaves `stream` open."""
    buffered: io.BufferedReader = io.BufferedReader(_Metered(stream), HEAD_BYTES)
    if not buffered.peek().startswith(b"\x1f\x8b"):
        return buffered
    packed = _Metered(buffered)
    return io.BufferedReader(_Metered(gzip.GzipFile(fileobj=packed), packed), HEAD_BYTES)


def as_text(stream: io.BufferedReader) -> io.TextIOWrapper:
    """Any line end becomes LF. A byte that is not UTF-8 becomes a surrogate, to spoil only its record."""
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek()), "surrogateescape")


def read_line(text: TextIO) -> str | None:
    """None if the line was too long, and is now passed over."""
    for piece in range(MAX_SKIPPED_BYTES // MAX_LINE_BYTES):
        line = text.readline(MAX_LINE_BYTES + 1)
        if len(line) <= MAX_LINE_BYTES or line.endswith("\n"):
            return None if piece else line
    raise Unreadable(ENDLESS)


def read_text(path: Path) -> str:
    with reading(path), path.open("rb") as stream:
        text = as_text(unzipped(stream)).read(MAX_WHOLE_FILE_BYTES + 1)
    if len(text) > MAX_WHOLE_FILE_BYTES:
        raise InputError(f"{path}: the file is larger than {MAX_WHOLE_FILE_BYTES >> 20} MiB: split it")
    if spoiled := SURROGATE.search(text):
        line = text.count("\n", 0, spoiled.start()) + 1
        raise InputError(f"{path}, line {line}: {NOT_UTF8}")
    return text


def load_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path), path)
