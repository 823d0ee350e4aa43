"""Which effects a gate sees, and how a check of them becomes an evaluator."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Literal

from loopledger.evaluators.base import Evaluator, evaluator
from loopledger.evaluators.gates.rules import Calls, listed
from loopledger.schemas.errors import UsageError
from loopledger.schemas.iterations import Effect
from loopledger.schemas.scores import Score

Per = Literal["stage", "iteration", "run"]


class Scope:
    """A gate's score belongs to `stage`. It sees that stage's effects, unless `per` widens the view."""

    def __init__(self, stage: str, per: Per | None, tools: Sequence[str], successful_only: bool) -> None:
        self.per = per or ("stage" if stage else "iteration")
        if self.per not in ("stage", "iteration", "run"):
            raise UsageError(f"a gate's `per` is stage, iteration or run, not {per!r}")
        if self.per == "stage" and not stage:
            raise UsageError("a gate with `per: stage` needs a `stage`")
        self.stage = stage
        self.successful_only = successful_only
        self.tools = [tools] if isinstance(tools, str) else list(tools)
        self._calls = Calls(self.tools)

    def effects(self, effects: list[Effect]) -> list[Effect]:
        if self.per == "stage":
            effects = [effect for effect in effects if effect.stage == self.stage]
        if self.successful_only:
            effects = [effect for effect in effects if not effect.is_error]
        return self.on_tools(effects)

    def on_tools(self, calls: list[Any]) -> list[Any]:
        return self._calls.named(calls) if self.tools else calls

    def evaluator(self, name: str, function: Callable[..., Any], settings: Any, **options: Any) -> Evaluator:
        if self.per == "run" and options.get("kinds"):
            raise UsageError(f"gate {name}: a run has no kind, so `kinds` does not go with `per: run`")
        built: Evaluator = evaluator(
            function,
            name=name,
            stage=self.stage,
            layer="gate",
            floor=1,
            level="run" if self.per == "run" else "iteration",
            settings=(self.per, self.tools, self.successful_only, settings),
            **options,
        )
        return built


def gate(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    stage: str = "",
    per: Per | None = None,
    tools: Sequence[str] = (),
    successful_only: bool = False,
    **options: Any,
) -> Any:
    """Make a gate of a function, sync or async, that takes `effects` and perhaps `expected_effects`.

    It returns True for green, False or a sentence on what was expected for red, and None where the gate
    does not apply. The other options, such as `kinds`, `labels` and `version`, are those of `evaluator`.
    """
    scope = Scope(stage, per, tools, successful_only)

    def build(function: Callable[..., Any]) -> Evaluator:
        metric = name or function.__name__
        parameters = inspect.signature(function).parameters.keys()
        if "effects" not in parameters or parameters - {"effects", "expected_effects"}:
            raise UsageError(
                f"gate {metric}: a gate takes `effects`, and perhaps `expected_effects`, but this one takes"
                f" ({', '.join(parameters)}); for other inputs, use @evaluator"
            )
        promise = (inspect.getdoc(function) or metric).splitlines()[0].rstrip(".")

        def narrowed(*args: Any, **kwargs: Any) -> dict[str, Any]:
            seen = dict(zip(parameters, args, strict=False)) | kwargs
            if seen.get("expected_effects") is not None:
                seen["expected_effects"] = scope.on_tools(seen["expected_effects"])
            return seen | {"effects": scope.effects(seen["effects"])}

        def scored(result: Any, effects: list[Effect]) -> Score | None:
            if result is None:
                return None
            if result is True:
                return Score(metric, 1.0)
            if result is False or (isinstance(result, str) and result):
                return Score(metric, 0.0, f"{result or f'expected: {promise}'}; called {listed(effects)}")
            raise ValueError(f"a gate returns True, False, a sentence or None, not {result!r:.80}")

        def check(*args: Any, **kwargs: Any) -> Score | None:
            seen = narrowed(*args, **kwargs)
            return scored(function(**seen), seen["effects"])

        async def check_async(*args: Any, **kwargs: Any) -> Score | None:
            seen = narrowed(*args, **kwargs)
            return scored(await function(**seen), seen["effects"])

        # `wraps` lends the function's signature and source, which are the evaluator's inputs and version.
        wrapper: Callable[..., Any] = check_async if inspect.iscoroutinefunction(function) else check
        rest = dict(options)
        return scope.evaluator(metric, wraps(function)(wrapper), rest.pop("settings", None), **rest)

    return build if function is None else build(function)
