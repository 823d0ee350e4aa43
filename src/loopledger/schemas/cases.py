"""Golden cases and their expected targets."""

from typing import Any

from msgspec import Struct


class ExpectedEffect(Struct, omit_defaults=True):
    tool: str
    arguments: Any = {}


class Expected(Struct, omit_defaults=True):
    """What a right answer holds. A grade of 1 or more is strict, and one above 0 is soft."""

    ranked: dict[str, dict[str, float]] | None = None  # target, then id, to grade
    terms: dict[str, dict[str, float]] | None = None  # field, then term, to grade
    effects: list[ExpectedEffect] | None = None


class Case(Struct, omit_defaults=True):
    """A golden task. The runs that name it are its trials."""

    case_id: str
    expected: Expected | None = None
    input: Any = None
