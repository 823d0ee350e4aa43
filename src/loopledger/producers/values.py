"""Turns whatever the host hands over into values that the event schema accepts."""

import re
from collections import deque
from collections.abc import ItemsView, Mapping, Set, ValuesView
from contextlib import suppress
from enum import Enum
from os import PathLike
from typing import Any

import msgspec

from loopledger.producers.log import warn
from loopledger.schemas.cases import Expected
from loopledger.schemas.limits import MAX_ID_CHARS, MAX_LABELS, MAX_NESTING

MAX_DEPTH = MAX_NESTING // 2
_MAX_ARRAY_ITEMS = 1_000_000
_MAX_NUMBER_BITS = 14_000  # Python's JSON readers stop at 4,300 digits
_SURROGATE = re.compile("[\ud800-\udfff]")


def sha256(data: bytes) -> str:
    import hashlib  # loads OpenSSL, which is slow

    return hashlib.sha256(data).hexdigest()


def text(value: object) -> str:
    """Any value as valid Unicode: a lone surrogate becomes U+FFFD."""
    if type(value) is str and value.isascii():
        return value
    try:
        if isinstance(value, Enum):
            value = value.value
        string = str.__str__(value if isinstance(value, str) else str(value))
    except Exception:
        return f"<{type(value).__name__}>"
    if string.isascii() or not _SURROGATE.search(string):
        return string
    return string.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def optional_text(value: object) -> str | None:
    return None if value is None else identifier(value, "")


def identifier(value: object, default: str) -> str:
    """An id within the length limit. A longer one ends in its hash, so that ids stay distinct."""
    string = "" if value is None else text(value)
    if len(string) > MAX_ID_CHARS:
        return string[: MAX_ID_CHARS - 32] + sha256(string.encode())[:32]
    return string or default


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {text(error)}".removesuffix(": ")


def choice(value: object, field: str, allowed: tuple[str, ...]) -> Any:
    if value is None:
        return None
    if text(value) in allowed:
        return text(value)
    warn("%s must be one of %s, so it was left out.", field, ", ".join(allowed), topic=field)
    return None


def number(value: Any) -> float | None:
    with suppress(Exception):
        return float(value)
    return None


def labels(value: object) -> dict[str, str] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        warn("labels must be a mapping of names to values, so they were left out.")
        return None
    pairs = [(identifier(key, ""), identifier(item, "")) for key, item in value.items() if item is not None]
    if len(pairs) > MAX_LABELS:
        warn("only the first %d labels were kept.", MAX_LABELS)
    return dict(pairs[:MAX_LABELS]) or None


def expected(value: object) -> Expected | None:
    """Reads targets. A list of ids or terms stands for a grade of 1 each."""
    if value is None:
        return None
    data = plain(value)
    try:
        for part in ("ranked", "terms"):
            for name, grades in (data.get(part) or {}).items():
                if isinstance(grades, list):
                    data[part][name] = dict.fromkeys(map(text, grades), 1)
        # Through JSON, where a grade that is NaN shows as the null that it would become.
        targets = msgspec.json.decode(msgspec.json.encode(data), type=Expected, strict=False)
        if unknown := data.keys() - Expected.__struct_fields__:
            warn("expected takes ranked, terms and effects, so %s was left out.", ", ".join(sorted(unknown)))
        return msgspec.json.decode(msgspec.json.encode(targets), type=Expected)
    except (AttributeError, msgspec.DecodeError) as error:
        warn("expected must hold ranked, terms or effects, so it was left out: %s", error)
        return None


def simplify(value: Any) -> Any:
    """One step towards JSON for a type that msgspec does not know. Never consumes an iterator."""
    with suppress(Exception):
        if isinstance(value, str | PathLike):
            return text(value)
        if isinstance(value, BaseException):
            return error_text(value)
        if hasattr(type(value), "model_dump"):
            return value.model_dump()
        if hasattr(type(value), "tolist"):
            size = getattr(value, "size", 0)
            if not isinstance(size, int) or size <= _MAX_ARRAY_ITEMS:
                return value.tolist()
        if isinstance(value, Mapping):
            return dict(value)
        if builtin := next((kind for kind in (int, float, bytes) if isinstance(value, kind)), None):
            return builtin(value)
        if isinstance(value, deque | Set | ValuesView | ItemsView):
            return list(value)
        return text(repr(value))
    return f"<{type(value).__name__}>"


def plain(value: Any) -> Any:
    """A copy of any value, made of JSON's types alone. The slow path, which never raises."""
    return _plain(value, set(), [_MAX_ARRAY_ITEMS])


def _plain(value: Any, ancestors: set[int], containers_left: list[int]) -> Any:
    kind = type(value)
    if value is None or kind is bool or kind is float:
        return value
    if kind is str:
        return text(value)
    if kind is int:
        if value.bit_length() <= _MAX_NUMBER_BITS:
            return value
        from decimal import Decimal

        return str(Decimal(value))
    if id(value) in ancestors:
        return "[cycle]"
    # A graph of objects has far more paths than nodes, so depth alone is no bound.
    containers_left[0] -= 1
    if len(ancestors) >= MAX_DEPTH or containers_left[0] < 0:
        return "[too deep]"
    ancestors.add(id(value))
    try:
        members = _members(value)
        if isinstance(members, dict):
            return {
                _key(key): _plain(item, ancestors, containers_left) for key, item in list(members.items())
            }
        if isinstance(members, list | tuple | set | frozenset):
            return [_plain(item, ancestors, containers_left) for item in list(members)]
        return _plain(members, ancestors, containers_left)
    except Exception:
        return f"<{kind.__name__}>"
    finally:
        ancestors.discard(id(value))


def _members(value: Any) -> Any:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: getattr(value, name, None) for name in value.__dataclass_fields__}
    try:
        return msgspec.to_builtins(value)
    except Exception:
        return simplify(value)


def _key(key: object) -> str:
    return msgspec.json.encode(key).decode() if key is None or isinstance(key, bool) else text(key)
