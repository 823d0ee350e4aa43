"""Tells from its content what kind of file this is, and hands it to that kind's reader."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, get_args

from loopledger.ingest import tau_bench, transcripts
from loopledger.ingest.items import Item, ReadOptions, Rejection
from loopledger.ingest.messages import message_body
from loopledger.ingest.native import read_events
from loopledger.ingest.records import Record, RecordReader
from loopledger.ingest.scores import ScoreTable, is_score_header
from loopledger.ingest.tables import read_table
from loopledger.ingest.text import CHUNK_BYTES, as_stream, as_text, peek, reading, unzipped, utf8
from loopledger.schemas.errors import InputError, UsageError
from loopledger.schemas.events import Event
from loopledger.schemas.limits import MAX_REQUEST_BYTES

FORMATS = ("events", "openai", "anthropic", "tau-bench", "scores", "otlp")
_PROTOBUF_SUFFIXES = (".pb", ".binpb")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", *_PROTOBUF_SUFFIXES)
_EVENT_TYPES = tuple(event.__struct_config__.tag for event in get_args(Event))
_JSON_START = re.compile(rb'[\s\[]*\{\s*"')
_EMPTY = re.compile(rb"\s*(\[\s*\]\s*)?")
_OTLP_START = re.compile(rb'[\s\[]*\{\s*"resource_?[sS]pans"')
_CONTAINERS = {b"PK\x03\x04": "a zip archive or a workbook", b"\xd0\xcf\x11\xe0": "a workbook"}
_SAMPLE_RECORDS = 100


def expand(paths: Iterable[Path]) -> list[Path]:
    """Each folder becomes the data files under it, sorted, leaving out hidden ones. Other paths stay."""
    files: list[Path] = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        found = []
        with reading(path):
            for folder, folders, names in os.walk(path, onerror=_raise):
                folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
                names = [name for name in names if not name.startswith((".", "~$"))]
                found += [Path(folder, name) for name in names if _has_suffix(name, _SUFFIXES)]
        if not found:
            raise InputError(f"{path}: the folder holds no file that ends in {', '.join(_SUFFIXES)}")
        files += sorted(found)
    return list(dict.fromkeys(files))


def _raise(error: OSError) -> None:
    raise error


def _has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().removesuffix(".gz").endswith(suffixes)


def read(stream: BinaryIO, name: str, options: ReadOptions, format: str | None = None) -> Iterator[Item]:
    """Reads the stream once, without seeking. A bad part is yielded as a Rejection.

    Raises InputError if the kind cannot be told or the bytes cannot be read, possibly after some items.
    """
    if format not in (None, *FORMATS):
        raise UsageError(f"--format {format} is not one of {', '.join(FORMATS)}")
    with reading(name):
        chunks = unzipped(stream)
        if format in (None, "otlp") and _has_suffix(name, _PROTOBUF_SUFFIXES):
            yield from _otlp(chunks, name, options)
            return
        head, chunks = peek(utf8(chunks))
        if _EMPTY.fullmatch(head) and len(head) < CHUNK_BYTES:
            return
        if format is None:
            format, chunks = _detect(head, chunks, name)
        if format == "otlp":
            yield from _otlp(chunks, name, options)
        elif format == "scores":
            table = read_table(as_text(chunks), is_score_header)
            if table is None:
                raise InputError(f"{name}: no header row has a run_id column, as in run_id,metric,score")
            yield from ScoreTable(table, name, options)
        elif format == "events":
            yield from read_events(head, chunks)
        else:
            yield from _runs(chunks, options)


def _otlp(chunks: Iterator[bytes], name: str, options: ReadOptions) -> Iterator[Item]:
    from loopledger.ingest import otlp  # Protobuf is slow to import.

    yield from otlp.read(as_stream(chunks), name, options)


def _kind(value: Any) -> str | None:
    if isinstance(value, dict) and value.get("type") in _EVENT_TYPES:
        return "events"
    if isinstance(value, dict) and ("resourceSpans" in value or "resource_spans" in value):
        return "otlp"
    if tau_bench.is_trial(value):
        return "tau-bench"
    if message_body(value) or transcripts.messages_of(value) or transcripts.is_log_note(value):
        return "openai"  # One reader takes both styles.
    return None


def _detect(head: bytes, chunks: Iterator[bytes], name: str) -> tuple[str, Iterator[bytes]]:
    """The format, and all the chunks again."""
    if container := _CONTAINERS.get(head[:4]):
        raise InputError(f"{name}: this is {container}; unpack it, or save the sheet as CSV")
    if _OTLP_START.match(head):
        return "otlp", chunks
    is_json = _JSON_START.match(head)
    if not is_json and read_table(as_text([head]), is_score_header):
        return "scores", chunks
    sampled: list[bytes] = []

    def sample() -> Iterator[bytes]:
        room = MAX_REQUEST_BYTES + CHUNK_BYTES if is_json else 1
        while room > 0 and (chunk := next(chunks, None)) is not None:
            sampled.append(chunk)
            room -= len(chunk)
            yield chunk

    cause = "it has no events, messages, trials or spans, and no header row with run_id"
    for index, record in enumerate(islice(RecordReader(as_text(sample())), _SAMPLE_RECORDS)):
        if isinstance(record, Record) and (kind := _kind(record.value)):
            return kind, chain(sampled, chunks)
        if isinstance(record, Rejection) and is_json and not index:
            cause = f"{record.place}: {record.reason}"
    raise InputError(f"{name}: {cause}. If it is one of {', '.join(FORMATS)}, say which with --format")


def _runs(chunks: Iterator[bytes], options: ReadOptions) -> Iterator[Item]:
    log, trials = transcripts.Log(options), tau_bench.Trials(options)
    for record in RecordReader(as_text(chunks)):
        if isinstance(record, Rejection):
            yield record
            continue
        try:
            if tau_bench.is_trial(record.value):
                yield trials.read(record.value).draft(record.place, options)
            elif message_body(record.value):
                log.add(record)
            elif messages := transcripts.messages_of(record.value):
                conversation = transcripts.read_conversation(record.value, messages, options)
                yield conversation.draft(record.place, options)
            elif not transcripts.is_log_note(record.value):
                yield record.rejected("not a message with a role, a list of messages or a tau-bench trial")
        except ValueError as error:
            yield record.rejected(str(error))
    yield from log.drafts()
