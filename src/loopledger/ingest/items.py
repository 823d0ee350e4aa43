"""What a reader of a file yields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from loopledger.schemas.events import Event


@dataclass(frozen=True)
class ReadOptions:
    project: str = "default"  # for input that names none
    labels: Mapping[str, str] = field(default_factory=dict)


class Lines(NamedTuple):
    """Whole lines of native events, not checked yet."""

    data: bytes
    first_line: int  # from 1


class Draft(NamedTuple):
    """Events converted from another format, which may lack times.

    The ledger fixes one time per `key` at its first import and passes that same time to `build` ever
    after, so that a second import builds the same events.
    """

    key: str  # from the content
    place: str  # where in the file, such as `line 7`
    build: Callable[[datetime], Sequence[Event]]


class Rejection(NamedTuple):
    """A part of the input that was refused. The rest is still read."""

    place: str
    reason: str
    excerpt: str


Item = Lines | Draft | Rejection
