"""Turns decoded spans into masked, checked lines. Every path for spans passes through here."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from loopledger.ingest.items import Rejection, SentSpan
from loopledger.ingest.lines import EXCERPT_BYTES
from loopledger.ingest.otlp.reading import SpanReader
from loopledger.ingest.otlp.span import Span
from loopledger.producers.encoding import fit
from loopledger.schemas.events import Cut
from loopledger.schemas.limits import MAX_LINE_BYTES
from loopledger.schemas.masking import Masker

MAX_SPAN_BYTES = MAX_LINE_BYTES // 2 - 2**16  # an event may hold content from two spans

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Span).decode


@dataclass
class Piece:
    """The spans of one trace that came together."""

    lines: list[bytes] = field(default_factory=list)
    has_root: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, self.lines))


@dataclass
class CheckedSpans:
    pieces: dict[tuple[str, str], Piece] = field(default_factory=dict)  # by project and trace id
    rejections: list[Rejection] = field(default_factory=list)
    count: int = 0


class Intake:
    """Gathers spans, so that they are masked in one pass."""

    def __init__(
        self,
        project: str,
        masker: Masker,
        masked_fields: Iterable[str] = (),
        labels: Mapping[str, str] | None = None,
        max_span_bytes: int = MAX_SPAN_BYTES,
    ) -> None:
        self.size = 0  # of what is gathered
        self._reader = SpanReader(project, masked_fields, labels or {})
        self._masker = masker
        self._max_span_bytes = max_span_bytes
        self._lines: list[bytes] = []
        self._places: list[str] = []
        self._rejections: list[Rejection] = []

    def add(self, sent: SentSpan | Rejection) -> None:
        if isinstance(sent, Rejection):
            self._reject(sent)
            return
        try:
            span = self._reader.read(sent)
        except ValueError as error:
            self._reject(Rejection(sent.place, str(error), _named(sent)))
            return
        if span is not None:
            line = _encode(span)
            self._lines.append(line)
            self._places.append(sent.place)
            self.size += len(line)

    def _reject(self, rejection: Rejection) -> None:
        self._rejections.append(rejection)
        self.size += len(rejection.reason) + len(rejection.excerpt)

    def take(self) -> CheckedSpans:
        """All that was added since the last call."""
        checked = check_lines(b"\n".join(self._lines), self._masker, self._places, self._max_span_bytes)
        mask = self._masker.mask_text
        checked.rejections += [
            Rejection(place, mask(reason)[:EXCERPT_BYTES], mask(excerpt)[:EXCERPT_BYTES])
            for place, reason, excerpt in self._rejections
        ]
        self._lines, self._places, self._rejections, self.size = [], [], [], 0
        return checked


def _named(sent: SentSpan) -> str:
    return f"trace {sent.trace_id}, span {sent.span_id}, named {sent.name}"


def check_lines(
    data: bytes, masker: Masker, places: list[str] | None = None, max_span_bytes: int = MAX_SPAN_BYTES
) -> CheckedSpans:
    """`places` has one for each line."""
    checked = CheckedSpans()
    for index, line in enumerate(masker.mask(data).split(b"\n")):
        if not line:
            continue
        try:
            span = _decode(line)
            if len(line) > max_span_bytes:
                line = _shortened(span, max_span_bytes)
        except (ValueError, RecursionError) as error:
            place = places[index] if places else "a span"
            excerpt = line[:EXCERPT_BYTES].decode(errors="replace")
            checked.rejections.append(Rejection(place, str(error)[:EXCERPT_BYTES], excerpt))
            continue
        piece = checked.pieces.get(key := (span.project, span.trace_id))
        if piece is None:
            piece = checked.pieces[key] = Piece()
        piece.lines.append(line)
        piece.has_root |= not span.parent
        checked.count += 1
    return checked


def _shortened(span: Span, limit: int) -> bytes:
    """Ids, ranks and usage survive. `cut` keeps the size and hash of what does not."""
    bodies = {name: getattr(span, name) for name in ("input", "output", "error", "attributes")}
    span = msgspec.structs.replace(span, **dict.fromkeys(bodies))
    room = limit - len(_encode(span)) - 2048
    if room < 4096:
        raise ValueError(f"without its content, the span is still longer than the limit of {limit:,} bytes")
    fitted = fit(bodies, room)
    for name, value in bodies.items():
        setattr(span, name, fitted[name])
        if fitted[name] is not value and name != "attributes":
            whole = _encode(value)
            span.cut = (span.cut or {}) | {name: Cut(len(whole), hashlib.sha256(whole).hexdigest())}
    return _encode(span)
