"""OTLP files: JSON as one document, an array or lines; protobuf as one message, or each after its length."""

import codecs
import io
from collections.abc import Iterable, Iterator

from msgspec import structs

from loopledger.ingest.items import Item, ReadOptions, Rejection, SentSpan
from loopledger.ingest.records import RecordReader
from loopledger.ingest.text import as_text
from loopledger.schemas.errors import InputError
from loopledger.schemas.limits import MAX_REQUEST_BYTES

_SPANS_TAG = b"\x12"  # in every protobuf message that has a span, and never in JSON
_KEYS = ("resourceSpans", "resource_spans", "resourceLogs", "resource_logs")


def read(stream: io.BufferedReader, name: str, options: ReadOptions) -> Iterator[Item]:
    """The importer applies `options`, when it has masked the spans."""
    head = stream.peek()
    if _SPANS_TAG in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _read_protobuf(stream, name)
    return _read_json(stream)


def _read_json(stream: io.BufferedReader) -> Iterator[Item]:
    from loopledger.ingest.otlp.json_form import decode_value

    for record in RecordReader(as_text(stream)):
        if isinstance(record, Rejection):
            # In OTLP's key and value pairs, the masker could not tell which field a value belongs to.
            yield record._replace(excerpt="")
        elif isinstance(record.value, dict) and any(key in record.value for key in _KEYS):
            yield from _placed(record.place, decode_value(record.value))
        elif record.value != {}:
            yield Rejection(record.place, "not OTLP: it has no resourceSpans", "")


def _read_protobuf(stream: io.BufferedReader, name: str) -> Iterator[Item]:
    from loopledger.ingest.otlp.protobuf import decode  # slow to import

    too_large = InputError(f"{name}: a protobuf message is longer than {MAX_REQUEST_BYTES >> 20} MiB")
    if stream.peek().startswith(b"\n"):
        if len(message := stream.read(MAX_REQUEST_BYTES + 1)) > MAX_REQUEST_BYTES:
            raise too_large
        yield from _placed("message 1", decode(message))
        return
    for number, prefix in enumerate(iter(lambda: stream.read(4), b""), 1):
        if (size := int.from_bytes(prefix)) > MAX_REQUEST_BYTES:
            raise too_large if prefix < b"\n" else InputError(f"{name}: this is not OTLP protobuf")
        message = stream.read(size)
        if len(prefix) < 4 or len(message) < size or not size:
            raise InputError(f"{name}: message {number} is empty or cut off")
        yield from _placed(f"message {number}", decode(message))


def _placed(place: str, items: Iterable[SentSpan | Rejection]) -> Iterator[Item]:
    try:
        for item in items:
            if isinstance(item, Rejection):
                yield item._replace(place=f"{place}, {item.place}")
            else:
                yield structs.replace(item, place=f"{place}, {item.place}")
    except InputError as error:
        yield Rejection(place, str(error), "")
