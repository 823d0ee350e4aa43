"""Values as people type them, in the project file and on the command line."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

T = TypeVar("T")

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([smhdw])", str(value).strip())
    if not match or not float(match[1]):
        raise ValueError(f"{value!r} is not a duration such as 90s, 15m, 12h, 30d or 2w")
    return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])


def parse_time(text: str) -> datetime:
    """An ISO date or time, in UTC unless it has an offset; or a duration, meaning that long ago."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        try:
            return datetime.now(UTC) - parse_duration(text)
        except ValueError:
            raise ValueError(
                f"{text!r} is not a time such as 2027-01-04, 2027-01-04T09:30Z or 12h (ago)"
            ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # a list, or one item without the brackets
