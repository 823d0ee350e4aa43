"""Which effects a gate sees, and how a check of them becomes an evaluator."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

from loopledger.evaluators.base import Evaluator, evaluator
from loopledger.evaluators.builtin import verdict
from loopledger.evaluators.gates.expected import Match, mismatch
from loopledger.evaluators.gates.rules import Calls, Rule, listed
from loopledger.schemas.cases import ExpectedEffect
from loopledger.schemas.errors import UsageError
from loopledger.schemas.iterations import Effect
from loopledger.schemas.scores import Metric, Score

Per = Literal["stage", "iteration", "run"]


class Scope:
    """A gate's score belongs to `stage`. It sees that stage's effects, unless `per` widens the view."""

    def __init__(
        self, name: str, stage: str, per: Per | None, tools: Sequence[str], successful_only: bool
    ) -> None:
        self.per = per or ("stage" if stage else "iteration")
        if self.per not in get_args(Per):
            raise UsageError(f"gate {name}: `per` is stage, iteration or run, not {per!r}")
        if self.per == "stage" and not stage:
            raise UsageError(f"gate {name}: `per: stage` needs a `stage`")
        self.name = name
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

    def evaluator(
        self, function: Callable[..., Any], description: str, settings: Any = None, **options: Any
    ) -> Evaluator:
        if self.per == "run" and options.get("kinds"):
            raise UsageError(f"gate {self.name}: a run has no kind, so `kinds` does not go with `per: run`")
        built: Evaluator = evaluator(
            function,
            name=self.name,
            stage=self.stage,
            layer="gate",
            floor=1,
            metrics=(Metric(self.name, self.stage, "gate", 1, description=description),),
            level="run" if self.per == "run" else "iteration",
            settings=(self.per, self.tools, self.successful_only, settings),
            **options,
        )
        return built


def rule_gate(scope: Scope, rules: Sequence[Rule], matches: Sequence[Match], **options: Any) -> Evaluator:
    """A gate that is green where every rule holds, and the expected calls match in each of these ways."""

    def check(effects: list[Effect]) -> Score:
        seen = scope.effects(effects)
        return verdict(scope.name, [problem for rule in rules if (problem := rule(seen))])

    def check_expected(effects: list[Effect], expected_effects: list[ExpectedEffect]) -> Score:
        seen, expected = scope.effects(effects), scope.on_tools(expected_effects)
        problems = [rule(seen) for rule in rules] + [mismatch(match, seen, expected) for match in matches]
        return verdict(scope.name, list(filter(None, problems)))

    return scope.evaluator(check_expected if matches else check, version="1", timeout=None, **options)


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

    def build(function: Callable[..., Any]) -> Evaluator:
        metric = name or function.__name__
        scope = Scope(metric, stage, per, tools, successful_only)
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

        # The inputs and the version come from the user's function, not from the wrapper.
        wrapper: Callable[..., Any] = check_async if inspect.iscoroutinefunction(function) else check
        return replace(scope.evaluator(function, promise, **options), function=wrapper)

    return build if function is None else build(function)
