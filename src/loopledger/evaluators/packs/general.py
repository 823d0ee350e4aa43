"""Judge suites for an agent that puts out no frame. Their rubrics are in judge/rubrics/general.yaml."""

from typing import Any

from msgspec import Struct

from loopledger.evaluators.base import Pack
from loopledger.evaluators.builtin import read_settings
from loopledger.schemas.scores import Metric

SUITES = tuple(
    Metric(name, "", "judge", 1, (0, 1, 2), kinds, text)
    for name, kinds, text in (
        ("claims_supported", (), "The answer is grounded in tool results and context"),
        ("request_addressed", (), "The answer deals with what was asked"),
        ("continuation_makes_progress", ("continuation",), "The turn moves the task on"),
    )
)


def pack(**settings: Any) -> Pack:
    read_settings("general", settings, Struct)
    return Pack(name="general", metrics=SUITES)
