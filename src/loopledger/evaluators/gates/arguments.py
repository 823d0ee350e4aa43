"""Conditions on the arguments of one tool call."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from loopledger.evaluators.text import excerpt
from loopledger.schemas.events import EPOCH

MISSING: Any = object()

EPOCH_SECONDS = (10**8, 10**11)  # 1973 to 5138; a smaller number is an offset, not a moment
_NUMBER = re.compile(r"\d{9,19}(?:\.\d+)?")


class Condition(NamedTuple):
    holds: Callable[[Any], bool]  # of a call's arguments
    text: str


def same(left: Any, right: Any) -> bool:
    """Equality of JSON values: integers of any size are exact, 1 is 1.0, and true is not 1."""
    return left == right and _same_booleans(left, right)


def _same_booleans(left: Any, right: Any) -> bool:
    if type(left) is dict:
        return all(_same_booleans(v, right[key]) for key, v in left.items() if type(v) is not str)
    if type(left) is list:
        return all(map(_same_booleans, left, right))
    return (type(left) is bool) == (type(right) is bool)


def shown(value: Any, most: int = 160) -> str:
    return excerpt(msgspec.json.encode(value).decode(), most)


def argument(value: Any, path: str) -> Any:
    """The value at keys and list positions joined by dots, else MISSING. A key may itself hold dots."""
    while type(value) is not dict or path not in value:
        head, dot, rest = path.partition(".")
        if type(value) is list and head.isdecimal() and int(head) < len(value):
            value = value[int(head)]
        elif type(value) is dict and head in value:
            value = value[head]
        else:
            return MISSING
        if not dot:
            return value
        path = rest
    return value[path]


def _on(path: str, test: Callable[[Any], bool], text: str) -> Condition:
    return Condition(lambda arguments: test(argument(arguments, path)), f"{path} {text}")


def present(path: str, wanted: bool) -> Condition:
    """Null and the empty string count as absent."""
    return _on(
        path, lambda value: (value in (MISSING, None, "")) != wanted, "present" if wanted else "absent"
    )


def one_of(path: str, options: list[Any]) -> Condition:
    text = f"= {shown(options[0])}" if len(options) == 1 else f"one of {shown(options)}"
    return _on(path, lambda value: value in options and any(same(value, o) for o in options), text)


def within(path: str, low: float | None, high: float | None) -> Condition:
    def test(value: Any) -> bool:
        return type(value) in (int, float) and is_between(value, low, high)

    return _on(path, test, bounds(low, high))


def matches(path: str, pattern: re.Pattern[str]) -> Condition:
    """The pattern may match anywhere in the string."""
    return _on(
        path, lambda value: type(value) is str and bool(pattern.search(value)), f"~ /{pattern.pattern}/"
    )


def is_between(value: float, low: float | None, high: float | None) -> bool:
    return (low is None or low <= value) and (high is None or value <= high)


def bounds(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"at most {high}" if low is None else f"at least {low}"
    return f"exactly {low}" if low == high else f"from {low} to {high}"


def moment(value: Any) -> datetime | None:
    """ISO 8601, in UTC unless it says otherwise, or Unix time in s, ms, µs or ns. None for `now-1h`."""
    if type(value) is str and not _NUMBER.fullmatch(value):
        try:
            time = datetime.fromisoformat(value)
        except ValueError:
            return None
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    number = float(value) if type(value) is str else value
    if type(number) in (int, float):
        for unit in (1, 10**3, 10**6, 10**9):
            if EPOCH_SECONDS[0] * unit <= number < EPOCH_SECONDS[1] * unit:
                return EPOCH + timedelta(seconds=number / unit)
    return None


def window(start: str, end: str, covers: datetime | None) -> Condition:
    """The arguments at `start` and `end` are moments in that order, and `covers` is between or on them."""

    def holds(arguments: Any) -> bool:
        first, last = moment(argument(arguments, start)), moment(argument(arguments, end))
        if first is None or last is None or first >= last:
            return False
        return covers is None or first <= covers <= last

    covering = f" that covers {covers.isoformat()}" if covers else ""
    return Condition(holds, f"a concrete window from {start} to {end}{covering}")
