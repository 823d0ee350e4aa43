"""Ids, numbers and times as files spell them. A value that cannot be read raises ValueError."""

import hashlib
import math
import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from loopledger.ingest.lines import YEARS
from loopledger.schemas.limits import MAX_ID_CHARS

_UNKNOWN = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n"}
_VERDICTS = dict.fromkeys(("true", "yes", "pass", "passed"), 1.0) | dict.fromkeys(
    ("false", "no", "fail", "failed"), 0.0
)
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_POINT_ZERO = re.compile(rb'("(?:[^"\\]++|\\.)*+")|\.0\b')  # outside strings, which the group keeps
_DAY_FIRST = re.compile(r"^(\d\d?)\.(\d\d?)\.(\d{4})")
_YEAR_FIRST = re.compile(r"^(\d{4})[-/](\d\d?)[-/](\d\d?)")


def content_id(*content: Any) -> str:
    """128 bits that depend on the values alone, not on key order or spacing, nor on 1.0 against 1."""
    canonical = b"".join(filter(None, _POINT_ZERO.split(msgspec.json.encode(content, order="sorted"))))
    return hashlib.sha256(canonical).hexdigest()[:32]


def identifier(value: Any, what: str) -> str:
    if value in (None, ""):
        raise ValueError(f"{what} is missing")
    if type(value) not in (str, int) or len(str(value)) > MAX_ID_CHARS:
        raise ValueError(f"{what} must be text of up to {MAX_ID_CHARS} characters, not {value!r:.60}")
    return str(value)


def optional_id(fields: dict[str, Any], *keys: str) -> str | None:
    """The value of the first key that has one."""
    return next((identifier(fields[key], key) for key in keys if fields.get(key) not in (None, "")), None)


def is_unknown(text: str) -> bool:
    return text.lower() in _UNKNOWN


def number(text: str, what: str, decimal_mark: str = ".") -> float | None:
    """None where the cell says that it is unknown. Either decimal mark is read, unless it is ambiguous."""
    if is_unknown(text):
        return None
    word = text.lower().replace("−", "-")
    if word in _VERDICTS:
        return _VERDICTS[word]
    digits = word.removesuffix("%").rstrip()
    if not _NUMBER.fullmatch(digits) or not math.isfinite(value := float(digits.replace(",", "."))):
        raise ValueError(f"{what} {text!r:.60} is not a number; leave it empty if it is unknown")
    if (grouped := _THOUSANDS.fullmatch(digits)) and grouped[1] != decimal_mark:
        raise ValueError(f"{what} {text} is ambiguous: write {digits.replace(grouped[1], '')} or {digits}0")
    return float(f"{value / 100:.15g}") if word.endswith("%") else value


def moment(value: Any) -> datetime:
    """From ISO 8601, day.month.year, or seconds or milliseconds since 1970. No offset means UTC."""
    text = str(value).strip().upper().removesuffix("UTC").rstrip()
    try:
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
            seconds = float(text)
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC)
        text = _DAY_FIRST.sub(r"\3-\2-\1", text)
        text = _YEAR_FIRST.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", text)
        time = datetime.fromisoformat(re.sub(r" (\d:)", r" 0\1", text))
        if time.year in YEARS:
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except ValueError:
        pass
    raise ValueError(f"the time {value!r:.60} is ambiguous or no time: write it as 2025-01-31T14:05:00Z")
