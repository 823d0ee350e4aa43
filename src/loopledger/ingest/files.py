"""Tells from its content what kind of file this is, and hands it to that kind's reader."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from loopledger.ingest import native, tau_bench, transcripts
from loopledger.ingest.items import Item, ReadOptions, Rejection
from loopledger.ingest.logs import Log
from loopledger.ingest.messages import message_body
from loopledger.ingest.records import Record, RecordReader, starts_as_json
from loopledger.ingest.scores import ScoreTable, is_score_header
from loopledger.ingest.tables import read_table
from loopledger.ingest.text import HEAD_BYTES, as_text, reading, unzipped
from loopledger.schemas.errors import InputError

FORMATS = ("events", "openai", "anthropic", "tau-bench", "scores", "otlp")
_PROTOBUF_SUFFIXES = (".pb", ".binpb")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", *_PROTOBUF_SUFFIXES)
_EMPTY = re.compile(r"\s*+(\[\s*\]\s*)?")
_OTLP_KEY = re.compile("resource(Spans|_spans|Logs|_logs)")
_OTLP_START = re.compile(rf'[\s\[]*+\{{\s*"{_OTLP_KEY.pattern}"')
_CONTAINERS = {b"PK\x03\x04": "a zip archive or a workbook", b"\xd0\xcf\x11\xe0": "a workbook"}
_SAMPLE_RECORDS = 100
_BY_RECORD = "openai"  # Its reader takes each record by its own shape, whatever the format.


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
    with reading(name):
        binary = unzipped(stream)
        start, text = binary.peek(), as_text(binary)
        if container := _CONTAINERS.get(start[:4]):
            raise InputError(f"{name}: this is {container}; unpack it, or save the sheet as CSV")
        head = io.StringIO(start.decode(text.encoding, "replace"), newline=None).read()
        is_whole = len(start) < HEAD_BYTES
        if is_whole and _EMPTY.fullmatch(head):
            return
        format = format or _detect(head, is_whole, name)
        if format == "otlp":
            from loopledger.ingest import otlp  # Only then is protobuf needed.

            yield from otlp.read(binary, name, options)
        elif format == "scores":
            table = read_table(text, is_score_header)
            if table is None:
                raise InputError(f"{name}: no header row has a run_id column, as in run_id,metric,score")
            yield from ScoreTable(table, name, options)
        elif format == "events" and native.is_line_per_event(head):
            yield from native.read_lines(text)
        else:
            yield from _by_record(text, options)


def _kind(value: Any) -> str | None:
    if native.is_event(value):
        return "events"
    if isinstance(value, dict) and any(map(_OTLP_KEY.fullmatch, value)):
        return "otlp"
    if tau_bench.is_trial(value) or message_body(value) or transcripts.messages_of(value):
        return _BY_RECORD
    return _BY_RECORD if transcripts.is_log_note(value) else None


def _detect(head: str, is_whole: bool, name: str) -> str:
    if _has_suffix(name, _PROTOBUF_SUFFIXES) or _OTLP_START.match(head):
        return "otlp"
    is_json = starts_as_json(head)
    if not is_json and read_table(io.StringIO(head), is_score_header):
        return "scores"
    sample = list(islice(RecordReader(io.StringIO(head)), _SAMPLE_RECORDS))
    for record in sample:
        if isinstance(record, Record) and (kind := _kind(record.value)):
            return kind
    if is_json and isinstance(first := sample[0], Rejection):
        if not is_whole:
            return _BY_RECORD  # The first record may be longer than the head.
        raise InputError(f"{name}: {first.place}: {first.reason}")
    raise InputError(
        f"{name}: it has no events, messages, trials or spans, and no header row with run_id. "
        f"If it is one of {', '.join(FORMATS)}, say which with --format"
    )


def _by_record(text: TextIO, options: ReadOptions) -> Iterator[Item]:
    trials = tau_bench.Trials(options)
    with closing(Log(options)) as log:
        for record in RecordReader(text):
            if isinstance(record, Rejection):
                yield record
                continue
            value = record.value
            try:
                if native.is_event(value):
                    yield native.as_line(record)
                elif tau_bench.is_trial(value):
                    yield trials.read(value).draft(record.place, len(record.text), options)
                elif message_body(value):
                    log.add(record)
                elif messages := transcripts.messages_of(value):
                    conversation = transcripts.read_conversation(value, messages, options)
                    yield conversation.draft(record.place, len(record.text), options)
                elif not transcripts.is_log_note(value):
                    yield record.rejected("not an event, a message, a list of messages or a tau-bench trial")
            except ValueError as error:
                yield record.rejected(str(error))
        yield from log.drafts()
