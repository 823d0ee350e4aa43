"""Keeps recorded text from acting on the terminal."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Control and direction characters as visible escapes. Tabs and line breaks stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def one_line(text: object, width: int = 120) -> str:
    line = printable(" ".join(str(text)[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


NO_STAGE = "(whole)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
