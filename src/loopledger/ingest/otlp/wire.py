"""What the two encodings of OTLP have in common."""

import base64

from loopledger.schemas.errors import InputError

MAX_VALUES = 2_000_000  # in one request: attributes, and what their lists and maps hold
VALUES_PER_SPAN = 10
MAX_VALUE_NESTING = 30
TOO_DEEP = f"an attribute is nested deeper than the limit of {MAX_VALUE_NESTING} levels"

ERROR_CODE = 2
REMOTE_FLAGS = 0x300  # whether it is known if the parent is in another process, and whether it is
LOCAL_PARENT = 0x100


class TooLarge(InputError):
    """A request is past a stated limit."""


class Budget:
    """A few bytes can stand for a value that takes a hundred to hold, so values are counted too."""

    def __init__(self) -> None:
        self._left = MAX_VALUES

    def spend(self, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise TooLarge(
                f"the limit of a request is {MAX_VALUES:,} values, where a span counts as {VALUES_PER_SPAN}"
            )


def bytes_as_text(value: bytes) -> str:
    """Text stays text, or base64 would hide a credential from the masker."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return base64.b64encode(value).decode()
