"""Checks native event lines. Every path into the ledger passes through here."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import msgspec

from loopledger.ingest.items import Rejection
from loopledger.schemas.events import Event, IterationStarted, RunStarted, ScoreRecorded
from loopledger.schemas.limits import MAX_LINE_BYTES, MAX_NESTING
from loopledger.schemas.masking import Masker
from loopledger.schemas.scores import Metric

EXCERPT_BYTES = 1000
YEARS = range(1971, 2200)  # within what ClickHouse's time type holds

_decode = msgspec.json.Decoder(Event).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


@dataclass
class Checked:
    """Good events beside the exact bytes to store, and what was refused."""

    events: list[Event] = field(default_factory=list)
    bodies: list[bytes] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)

    def extend(self, other: "Checked") -> None:
        self.events += other.events
        self.bodies += other.bodies
        self.rejections += other.rejections


@dataclass(frozen=True)
class LineChecker:
    masker: Masker = field(default_factory=Masker)
    metric: Callable[[str], Metric | None] = lambda _: None  # for the scales of recorded verdicts
    project: str = "default"  # for events that name none
    only_project: bool = False  # refuse events that name another, as under a project's token
    labels: Mapping[str, str] = field(default_factory=dict)  # added to each run and iteration

    def check(self, data: bytes, first_line: int = 1) -> Checked:
        """Mask credentials, then keep each valid line and reject each other one with its cause."""
        checked = Checked()
        keep_event, keep_body = checked.events.append, checked.bodies.append
        amends = self.project != "default" or self.only_project or bool(self.labels)
        data = self.masker.mask(data.removeprefix(b"\xef\xbb\xbf"))
        plain = data.isascii()
        for number, line in enumerate(data.split(b"\n"), first_line):
            if not (line := line.strip()):
                continue
            try:
                if len(line) > 2 * MAX_NESTING:
                    check_size(line)
                if not plain:
                    line.decode()  # the decoder passes over unknown fields without looking
                try:
                    event = _decode(line)
                except ValueError:
                    event = _decode(line := _strict_json(line))
                if event.time.year not in YEARS:
                    raise ValueError(f"`time` must lie in the years {YEARS[0]} to {YEARS[-1]}")
                if type(event) is ScoreRecorded:
                    self._check_scale(event)
                if amends:
                    event = _decode(line := self._amend(event, line))
            except ValueError as error:
                excerpt = line[:EXCERPT_BYTES].decode(errors="replace")
                checked.rejections.append(Rejection(f"line {number}", _reason(error), excerpt))
            else:
                keep_event(event)
                keep_body(line)
        return checked

    def _check_scale(self, verdict: ScoreRecorded) -> None:
        metric = self.metric(verdict.metric)
        if metric and metric.scale and verdict.value is not None and verdict.value not in metric.scale:
            scale = ", ".join(f"{value:g}" for value in metric.scale)
            raise ValueError(f"{verdict.value:g} is off the scale of {verdict.metric} ({scale})")

    def _amend(self, event: Event, line: bytes) -> bytes:
        fields: dict[str, Any] = _decode_fields(line)
        changes: dict[str, Any] = {}
        if "project" not in fields:
            if self.project != "default":
                changes["project"] = self.project
        elif self.only_project and event.project != self.project:
            raise ValueError(f"this token writes to project {self.project!r} only")
        if self.labels and isinstance(event, RunStarted | IterationStarted | ScoreRecorded):
            changes["labels"] = {**(event.labels or {}), **self.labels}
        return msgspec.json.encode(fields | changes) if changes else line


def check_size(line: bytes) -> None:
    """Raises ValueError if JSON is past the limits on length or nesting."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"the line has {len(line):,} bytes; the limit is {MAX_LINE_BYTES:,}")
    if len(line) - len(line.replace(b"{", b"").replace(b"[", b"")) > MAX_NESTING:  # quicker than `count`
        brackets = _STRING.sub(b"", line).translate(None, _NOT_BRACKETS)
        if max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0) > MAX_NESTING:
            raise ValueError(f"the line is nested deeper than the limit of {MAX_NESTING} levels")


def _strict_json(line: bytes) -> bytes:
    """What Python's own encoder writes, made valid: NaN and infinity become null, lone surrogates U+FFFD."""
    text = json.dumps(json.loads(line.decode()), ensure_ascii=False)
    return msgspec.json.encode(json.loads(_SURROGATE.sub("\ufffd", text)))


def _reason(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    if isinstance(error, UnicodeDecodeError):
        return f"not UTF-8 at byte {error.start + 1}"
    return str(error)[:EXCERPT_BYTES]
