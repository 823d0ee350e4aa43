"""Recorded values as text, for the checks that compare words."""

import re
from functools import lru_cache
from typing import Any

_WORD = re.compile(r"\w+(?:[.']\w+)*")
_FILLER = frozenset(
    re.findall(
        r"\S+",
        "a again also an and are as at be been by did do does for from has have i if in is it it's its of on"
        " once or please re so that the them then there these they this those to was we were whether with",
    )
)


def text_of(value: Any) -> str:
    """The strings and numbers inside a value, without its keys."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return " ".join([item if type(item) is str else text_of(item) for item in value])
    return "" if value is None else str(value)


def is_blank(value: Any) -> bool:
    return not text_of(value).strip()


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


@lru_cache(maxsize=1024)  # a frame's texts come back with each later iteration of its run
def content_words(text: str) -> frozenset[str]:
    return frozenset(words(text)) - _FILLER


def excerpt(text: str, most: int = 120) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
