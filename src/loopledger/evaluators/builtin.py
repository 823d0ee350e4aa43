"""What the built-in evaluators and packs have in common."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from loopledger.evaluators.base import Evaluator, evaluator
from loopledger.schemas.errors import UsageError, did_you_mean
from loopledger.schemas.scores import Layer, Metric, Score

Settings = TypeVar("Settings", bound=msgspec.Struct)

PROBLEMS_SHOWN = 5


def builtin(name: str, function: Callable[..., Any], version: str = "1", **options: Any) -> Evaluator:
    """An evaluator that is trusted to be quick and to leave its inputs alone, so it runs unwatched."""
    built: Evaluator = evaluator(function, name=name, version=version, timeout=None, **options)
    return built


def metrics(stage: str, layer: Layer, /, floor: float | None = None, **described: str) -> tuple[Metric, ...]:
    return tuple(Metric(name, stage, layer, floor, description=text) for name, text in described.items())


def contract_metrics(stage: str, strict: bool, /, **described: str) -> tuple[Metric, ...]:
    """Checks of one particular shape. They only explain, unless the project holds its agent to that shape."""
    return (
        metrics(stage, "gate", 1, **described) if strict else metrics(stage, "diagnostic", None, **described)
    )


def verdict(metric: str, problems: list[str]) -> Score:
    """1 with no problems; else 0, and the first few as the explanation."""
    if not problems:
        return Score(metric, 1.0)
    more = f"; and {len(problems) - PROBLEMS_SHOWN} more" if len(problems) > PROBLEMS_SHOWN else ""
    return Score(metric, 0.0, "; ".join(problems[:PROBLEMS_SHOWN]) + more)


def read_settings(pack: str, given: Mapping[str, Any], form: type[Settings]) -> Settings:
    """A pack's settings, checked against their form. Raises UsageError."""
    for key in given:
        if key not in form.__struct_fields__:
            hint = (
                did_you_mean(key, form.__struct_fields__) if form.__struct_fields__ else "it has no settings"
            )
            raise UsageError(f"pack {pack}: no setting is called {key!r}; {hint}")
    try:
        return msgspec.convert(given, form)
    except msgspec.ValidationError as error:
        raise UsageError(f"pack {pack}: {str(error).replace('$.', '')}") from None
