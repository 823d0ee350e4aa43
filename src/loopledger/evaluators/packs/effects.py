"""Recall of the tool calls that a case expects, on the run or iteration that carries the expectation."""

from typing import Any

from msgspec import Struct

from loopledger.evaluators.base import Pack
from loopledger.evaluators.builtin import builtin, metrics, read_settings
from loopledger.evaluators.gates.expected import recall

METRICS = (
    *metrics("", "gate", 1, expected_effect_recall="Share of the expected calls that were made exactly"),
    *metrics(
        "",
        "diagnostic",
        expected_effects_found="Expected calls that were made",
        expected_effects_missed="Expected calls that were not made",
    ),
)


def pack(**settings: Any) -> Pack:
    read_settings("effects", settings, Struct)
    return Pack(
        name="effects",
        evaluators=(
            builtin("iteration_effect_recall", recall, metrics=METRICS),
            builtin("run_effect_recall", recall, metrics=METRICS, level="run"),
        ),
    )
