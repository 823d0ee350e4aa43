"""Sorts attributes into the fields that the conventions give them, and reads their values."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from loopledger.ingest.otlp import content, conventions
from loopledger.ingest.values import content_id, number
from loopledger.schemas.limits import MAX_ID_CHARS
from loopledger.schemas.masking import MASK

Fields = dict[str, Any]

_MAX_PATH = 12
_SPELLINGS = {key: (name, rank) for name, keys in conventions.FIELDS.items() for rank, key in enumerate(keys)}
_FLATTENED = re.compile(
    rf"({'|'.join(map(re.escape, conventions.LISTS))})\.(\d+(?:\..+)?)"
    rf"|({'|'.join(map(re.escape, conventions.MAPS))})\.(.+)"
)
_CONTENT = ("input", "output", "instructions", "documents", "explanation", "labels")
_encode = msgspec.json.Encoder().encode


class _Meaning(NamedTuple):
    field: str  # empty if no convention explains the attribute
    rank: int
    path: tuple[str, ...]  # within the field, if that came flattened
    secret: bool


class Sorter:
    """`masked_fields` name attributes, in whole or by a part between dots. They are masked here, because
    the masker only sees a span when its attributes have become fields."""

    def __init__(self, masked_fields: Iterable[str]) -> None:
        self._secrets = [f".{name.lower()}." for name in (*conventions.SECRET_PARTS, *masked_fields)]
        self._meaning = lru_cache(maxsize=8192)(self._look_up)

    def _look_up(self, key: str) -> _Meaning:
        spelling, path = key, list[str]()
        if flat := _FLATTENED.fullmatch(key):
            spelling = flat[1] or flat[3]
            parts = flat[2].split(".", _MAX_PATH) if flat[1] else ["_" + flat[4]]  # never a position
            path = [part for part in parts if part not in conventions.FILLERS]
        field, rank = _SPELLINGS.get(spelling, ("", 0))
        dotted = f".{key.lower()}."
        by_part = (not field or field in _CONTENT) and any(secret in dotted for secret in self._secrets)
        return _Meaning(field, rank, tuple(path), by_part or dotted in self._secrets)

    def sort(self, attributes: Fields) -> tuple[Fields, Fields]:
        """The fields that the attributes give, and the attributes that give none."""
        fields: Fields = {}
        rest: Fields = {}
        ranks: dict[str, int] = {}
        leaves: dict[tuple[str, int], list[tuple[tuple[str, ...], Any]]] = {}
        meaning = self._meaning
        for key, value in attributes.items():
            field, rank, path, secret = meaning(key[:MAX_ID_CHARS])
            if secret:  # different conversations must stay different
                value = f"masked-{content_id(value)}" if field == "conversation" else MASK
            if not field:
                rest[key] = value
            elif path:
                leaves.setdefault((field, rank), []).append((path, value))
            elif value is not None and value != "" and (field not in ranks or rank < ranks[field]):
                fields[field], ranks[field] = value, rank
        for (field, rank), values in sorted(leaves.items()):
            value = content.unflattened(values)
            if field in ("labels", "scores"):
                fields[field] = as_map(fields.get(field), field) | {key[1:]: value[key] for key in value}
            elif field not in ranks or rank < ranks[field]:
                fields[field], ranks[field] = value, rank
        return fields, rest


def as_text(value: Any) -> str | None:
    return value if value is None or type(value) is str else _encode(value).decode()


def as_count(value: Any) -> int | None:
    if type(value) is not int and (value := as_number(value)) is None:
        return None
    return int(value) if 0 <= value < 2**48 else None


def as_number(value: Any) -> float | None:
    try:
        result = number(value, "") if type(value) is str else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if result is not None and math.isfinite(result) else None


def as_map(value: Any, name: str) -> Fields:
    value = {} if value in (None, MASK) else content.parsed(value)
    if type(value) is not dict:
        raise ValueError(f"loopledger.{name} must be a JSON object; or set loopledger.{name[:-1]}.NAME")
    return value


def as_labels(values: Fields) -> dict[str, str] | None:
    return {key: text for key, value in values.items() if (text := as_text(value))} or None
