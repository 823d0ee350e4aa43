"""Diagnostics for any agent."""

from typing import Any

from msgspec import Struct

from loopledger.evaluators.base import Pack
from loopledger.evaluators.builtin import metrics, read_settings
from loopledger.evaluators.diagnostics.activity import activity


def pack(**settings: Any) -> Pack:
    read_settings("agent", settings, Struct)
    return Pack(
        name="agent",
        metrics=metrics("", "gold", 1, reward="The task's outcome, as its environment scored it"),
        evaluators=(activity,),
    )
