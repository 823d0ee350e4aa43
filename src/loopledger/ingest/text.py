"""A file's bytes as UTF-8, however it was saved, and YAML that changes no value silently."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from loopledger.schemas.errors import InputError
from loopledger.schemas.limits import MAX_NESTING

CHUNK_BYTES = 2**20
MAX_ALIASED_VALUES = 5_000_000
NOT_UTF8 = "the text is not UTF-8: save the file as UTF-8 (in Excel, as CSV UTF-8)"
SURROGATE = re.compile("[\ud800-\udfff]")


class _ChunkStream(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def as_stream(chunks: Iterable[bytes]) -> BinaryIO:
    return io.BufferedReader(_ChunkStream(chunks))


def as_text(chunks: Iterable[bytes]) -> io.TextIOWrapper:
    """Any line end becomes LF. A byte that is not UTF-8 becomes a surrogate, to spoil only its record."""
    return io.TextIOWrapper(as_stream(chunks), "utf-8", "surrogateescape")


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first megabyte or so, and all the chunks again."""
    head = bytearray()
    for chunk in chunks:
        head += chunk
        if len(head) >= CHUNK_BYTES:
            break
    return bytes(head), chain([bytes(head)], chunks)


def unzipped(stream: BinaryIO) -> Iterator[bytes]:
    head, chunks = peek(iter(lambda: stream.read(CHUNK_BYTES), b""))
    if not head.startswith(b"\x1f\x8b"):
        return chunks
    inner = gzip.GzipFile(fileobj=as_stream(chunks))
    return iter(lambda: inner.read1(CHUNK_BYTES), b"")


def utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    head, chunks = peek(chunks)
    encoding = json.detect_encoding(head)
    if encoding.startswith("utf-8"):
        return chain([next(chunks).removeprefix(codecs.BOM_UTF8)], chunks)
    return (text.encode() for text in codecs.iterdecode(chunks, encoding))


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns a failure to get at a file's text into an InputError."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut off ({error})") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: {NOT_UTF8}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error


def read_text(path: Path) -> str:
    with reading(path), path.open("rb") as stream:
        text = as_text(utf8(unzipped(stream))).read()
    if spoiled := SURROGATE.search(text):
        line = text.count("\n", 0, spoiled.start()) + 1
        raise InputError(f"{path}, line {line}: {NOT_UTF8}")
    return text


_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9][eE]-[0-9]+)")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Spelled(float):
    """A decimal number that remembers how it was written, for where text is meant: 1.10 is not 1.1."""

    spelling: str


def spelled(text: str) -> Spelled:
    number = Spelled(text)
    number.spelling = text
    return number


def load_yaml(path: Path) -> Any:
    """The file's one document, or None if it has none. Raises InputError with the line.

    Keys are always text. So is any value but true, false, null and a plain decimal number: 007, no, 1:30
    and dates stay as written. A number that printing would change, such as 1.10, stays text too, for a
    lax validator to convert where a number is meant.
    """
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, name: object, exact: bool = True) -> Any:
    """As `load_yaml`. Without `exact`, 1.10 is a `Spelled` number."""
    builder = _YamlBuilder(text, exact)
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise InputError(f"{name}, line {line}: {error.problem}{context}") from error
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{name}, line {line}: {error.reason}") from error


def _refuse(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _YamlBuilder:
    """Builds values from the parser's events: the library's own composer has no bound on depth."""

    def __init__(self, text: str, exact: bool) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _Loader)
        self._exact = exact
        self._anchors: dict[str, tuple[Any, int]] = {}  # the value, and how many values it holds
        self._written = self._aliased = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if found is not None and value is not None:
                    raise _refuse(event, "a second document starts here: remove the ---")
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > MAX_NESTING:
            raise _refuse(event, f"nested deeper than {MAX_NESTING} levels")
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise _refuse(event, f"the tag {event.tag} is not supported: remove it, or quote the value")
        before = self._written + self._aliased
        self._written += 1
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else self._plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._written + self._aliased - before
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _plain(self, text: str) -> Any:
        if _INTEGER.fullmatch(text):
            return int(text)
        if not _DECIMAL.fullmatch(text):
            return _WORDS.get(text, text)
        if repr(float(text)) == text:
            return float(text)
        return text if self._exact else spelled(text)

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _refuse(event, f"*{event.anchor} names no earlier anchor: quote it if it is text")
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _refuse(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise _refuse(key, "a key must be text")
            if key.value in own:
                raise _refuse(key, f"the key {key.value!r} appears twice")
            value = self._value(next(self._events), depth)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _refuse(key, "<< merges mappings only")
                merged = source | merged
        return merged | own
