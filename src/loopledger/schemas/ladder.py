"""A level of the bring-up ladder, as a definition keeps it for the view `ladder`."""

import math

from msgspec import Struct


class Level(Struct, frozen=True):
    """Level N runs stages 1 to N, and is held to the gates of them all."""

    stage: str
    blast_radius: str
    required: int  # passes in a row that promote it
    gates: tuple[str, ...]  # those that this level adds
    per_run: bool  # one of its gates is scored only once the run has finished
    fingerprint: str  # of its stages and gates; when it changes, the count starts again


def percent_above(bound: float) -> str:
    """An upper bound, rounded up so that it stays true."""
    return f"{math.ceil(bound * 100)}%" if bound >= 0.01 else f"{math.ceil(bound * 10_000) / 100}%"
