"""What any agent's iteration took and what went wrong in it: time, tokens, cost, errors, repeats."""

import msgspec

from loopledger.evaluators.builtin import builtin, metrics
from loopledger.evaluators.text import excerpt
from loopledger.schemas.iterations import Effect, Step
from loopledger.schemas.scores import Score, not_applicable

_encode = msgspec.json.Encoder(order="deterministic").encode


def _spending(steps: list[Step]) -> list[Score]:
    usages = [step.usage for step in steps if step.usage is not None]
    if not usages:
        return []
    scores = []
    if counts := [usage.input_tokens for usage in usages if usage.input_tokens is not None]:
        scores.append(Score("input_tokens", sum(counts)))
    if counts := [usage.output_tokens for usage in usages if usage.output_tokens is not None]:
        scores.append(Score("output_tokens", sum(counts)))
    cost = 0.0
    for step in steps:
        if step.cost_usd is not None:
            cost += step.cost_usd
        elif step.usage is not None:
            model = step.served_model or step.model or "a step that names no model"
            return [*scores, not_applicable("cost_usd", f"no price is known for {excerpt(model)}")]
    return [*scores, Score("cost_usd", cost)]


def _count(metric: str, names: list[str]) -> Score:
    return Score(metric, len(names), excerpt(", ".join(dict.fromkeys(names))) if names else "")


def _repeats(effects: list[Effect]) -> list[str]:
    seen, tools = set(), []
    for effect in effects:
        call = (effect.tool, _encode(effect.arguments))
        if call in seen:
            tools.append(effect.tool)
        seen.add(call)
    return tools


def _score(steps: list[Step], effects: list[Effect], duration_ms: float | None = None) -> list[Score]:
    scores = _spending(steps)
    if duration_ms is not None:
        scores.append(Score("latency_ms", duration_ms))
    if steps:
        scores.append(_count("step_errors", [step.stage for step in steps if step.status == "error"]))
    if effects:
        scores.append(_count("tool_errors", [effect.tool for effect in effects if effect.is_error]))
        scores.append(_count("repeated_calls", _repeats(effects) if len(effects) > 1 else []))
    return scores


activity = builtin(
    "activity",
    _score,
    metrics=metrics(
        "",
        "diagnostic",
        latency_ms="From the iteration's start to its end",
        input_tokens="Input tokens, cached ones included",
        output_tokens="Output tokens",
        cost_usd="Cost of the model calls; unknown if one has no price",
        step_errors="Steps that ended in an error",
        tool_errors="Tool calls that returned an error",
        repeated_calls="Tool calls with the same tool and arguments as an earlier one",
    ),
)
