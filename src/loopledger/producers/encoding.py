"""From an event to its line: the user's redactor, JSON, and the size limit."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import msgspec

from loopledger.producers import values
from loopledger.producers.log import warn
from loopledger.schemas.events import BaseEvent
from loopledger.schemas.masking import Masker

Redactor = Callable[[Any], Any]

MAX_EVENT_BYTES = 768 * 2**10  # leaves room under a Kafka broker's default limit of 1 MB
WITHHELD = "[withheld: the redactor failed]"

_BODIES = ("input", "output", "error", "arguments", "result", "explanation")
_TYPED: dict[str, Callable[[Any], Any]] = {
    "error": lambda value: None if value is None else values.text(value),
    "explanation": lambda value: None if value is None else values.text(value),
    "label": values.optional_text,
    "labels": values.labels,
    "expected": values.expected,
}
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))

_json = msgspec.json.Encoder().encode


def snapshot(value: Any) -> Any:
    """The value as it is now, ready to be a field of an event. Never raises."""
    try:
        # Unlike the encoder, this meets a cycle without copying its strings a thousand times.
        data = _json(msgspec.to_builtins(value, enc_hook=values.simplify))
        if len(data) < 2 * values.MAX_DEPTH or not _too_deep(data):
            return msgspec.Raw(data)
    except Exception:
        pass
    return msgspec.Raw(_json(values.plain(value)))


def _too_deep(data: bytes) -> bool:
    changes = data.translate(_DEPTH_CHANGES, _NOT_BRACKETS)
    return (
        len(changes) > values.MAX_DEPTH and max(accumulate(memoryview(changes).cast("b"))) > values.MAX_DEPTH
    )


def encode(event: BaseEvent) -> bytes:
    """The event's line, within the size limit. Its bodies are strings or snapshots."""
    try:
        line = _json(event)
    except UnicodeEncodeError:
        for field in event.__struct_fields__:
            if isinstance(value := getattr(event, field), str):
                setattr(event, field, values.text(value))
        line = _json(event)
    if len(line) > MAX_EVENT_BYTES:
        line = Masker().mask(line)  # now, since a credential that is cut may no longer be known for one
    return (line if len(line) <= MAX_EVENT_BYTES else _cut(line)) + b"\n"


def redact(event: BaseEvent, redactor: Redactor) -> None:
    """Passes each content field through the redactor, as a copy. If that fails, the field is withheld."""
    for field in event.__struct_fields__:
        value = getattr(event, field)
        if value is None or (field not in _BODIES and field not in _TYPED):
            continue
        try:
            value = redactor(
                values.text(value) if isinstance(value, str) else msgspec.json.decode(_json(value))
            )
        except Exception as error:
            # The message may quote the very content.
            warn("the redactor raised %s, so content was withheld.", type(error).__name__)
            value = None if field in ("labels", "expected") else WITHHELD
        setattr(event, field, _TYPED.get(field, snapshot)(value))


def _cut(line: bytes) -> bytes:
    event = msgspec.json.decode(line)
    bodies = {field: event.pop(field) for field in _BODIES if field in event}
    cut = {}

    def mark(field: str, value: Any) -> None:
        data = _json(value)
        cut[field] = {"bytes": len(data), "sha256": values.sha256(data)}

    # A part of the targets would give wrong scores, so they go whole or not at all.
    for field in ("expected", "labels"):
        if field in event and len(_json(event)) > MAX_EVENT_BYTES * 0.9:
            mark(field, event.pop(field))
    fitted = fit(bodies, MAX_EVENT_BYTES - len(_json(event)) - 1024)
    for field, value in bodies.items():
        if fitted[field] is not value:
            mark(field, value)
    return _json({**event, **fitted, "cut": cut})


def fit(value: Any, budget: int) -> Any:
    """Shortens a value's JSON to `budget` bytes, taking from its largest parts, so that ids survive."""
    size = len(_json(value))
    if size <= budget:
        return value
    if isinstance(value, str):
        while size > budget and value:
            value = value[: min(budget, len(value) * budget // size)]
            size = len(_json(value))
        return value
    if not isinstance(value, dict | list):
        return None
    # Members are dropped from the end only when even a useful minimum of each has no room.
    minimum = 256 if budget >= 4096 else 16
    room = least_room = budget - 2
    kept, sizes = [], []
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        overhead = len(_json(key)) + 2 if isinstance(value, dict) else 1
        size = len(_json(member))
        least_room -= overhead + min(size, minimum)
        if least_room < 0:
            break
        room -= overhead
        kept.append((key, member))
        sizes.append(size)
    share = _share(sizes, room)
    fitted = {key: fit(member, share) for key, member in kept}
    return fitted if isinstance(value, dict) else list(fitted.values())


def _share(sizes: list[int], room: int) -> int:
    """The largest cap on each size under which they fit the room together."""
    for position, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - position)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)
