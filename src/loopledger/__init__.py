"""An event-sourced run ledger for LLM agents. This module exports the SDK."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Iteration",
    "MemoryRecorder",
    "Recorder",
    "Run",
    "Step",
    "bind",
    "current_iteration",
    "current_run",
    "current_step",
    "effect",
    "step",
    "tool",
]

if TYPE_CHECKING:
    from loopledger.producers.ambient import (
        bind,
        current_iteration,
        current_run,
        current_step,
        effect,
        step,
        tool,
    )
    from loopledger.producers.recorder import Recorder
    from loopledger.producers.runs import Iteration, Run
    from loopledger.producers.steps import Step
    from loopledger.producers.testing import MemoryRecorder
else:
    _CLASSES = {
        "Iteration": "runs",
        "MemoryRecorder": "testing",
        "Recorder": "recorder",
        "Run": "runs",
        "Step": "steps",
    }

    # On first use, so that the commands, which share this package, do not pay for the SDK.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'loopledger' has no attribute {name!r}")
        module = import_module(f"loopledger.producers.{_CLASSES.get(name, 'ambient')}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
