"""The `gates` section of the project file."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from loopledger.config.section import Section
from loopledger.config.values import Many
from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.gates import arguments, rules
from loopledger.evaluators.gates.expected import Match
from loopledger.evaluators.gates.scope import Per, Scope, rule_gate
from loopledger.schemas.events import Kind

Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0, strict=True)]

_DECIMAL = re.compile(r"-?\d+\.\d+")


def _numbers(value: Any) -> Any:
    """The file's reader keeps a number such as 1.50 as text, since it may be a version."""
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_numbers, value))
    spelled = isinstance(value, str) and _DECIMAL.fullmatch(value) and repr(float(value)) != value
    return float(value) if spelled else value


def _equal_to(path: str, options: list[Any]) -> arguments.Condition:
    return arguments.one_of(path, options + [n for n in map(_numbers, options) if n not in options])


def _ordered(low: float | None, high: float | None) -> None:
    if low is not None and high is not None and low > high:
        raise ValueError(f"`min` is {low}, which is above `max`, {high}")


class Argument(Section):
    present: bool | None = None
    equals: Any = None
    one_of: Annotated[list[Any], Field(min_length=1)] | None = None
    min: int | float | None = None
    max: int | float | None = None
    pattern: re.Pattern[str] | None = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        _ordered(self.min, self.max)
        if not self.conditions(""):
            raise ValueError("give a value, or one of present, equals, one_of, min, max and pattern")
        return self

    def conditions(self, path: str) -> list[arguments.Condition]:
        found = []
        if self.present is not None:
            found.append(arguments.present(path, self.present))
        if "equals" in self.model_fields_set:
            found.append(_equal_to(path, [self.equals]))
        if self.one_of is not None:
            found.append(_equal_to(path, self.one_of))
        if self.min is not None or self.max is not None:
            found.append(arguments.within(path, self.min, self.max))
        if self.pattern is not None:
            found.append(arguments.matches(path, self.pattern))
        return found


def _plain_value(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError("write `{one_of: [...]}` for a choice, or `{equals: [...]}` for the whole list")
    return value if value is None or isinstance(value, dict) else {"equals": value}


def _moment(value: Any) -> datetime:
    if (moment := arguments.moment(value)) is None:
        raise ValueError(f"{value!r} is not a moment such as 2027-01-04T09:30:00Z")
    return moment


class Window(Section):
    """The arguments that hold a time window's two ends."""

    start: Name = "start"
    end: Name = "end"
    covers: Annotated[datetime, BeforeValidator(_moment)] | None = None


class Call(Section):
    tool: Many[Name] = ()
    arguments: dict[str, Annotated[Argument, BeforeValidator(_plain_value)]] = {}
    window: Annotated[Window | None, BeforeValidator(lambda value: value or {})] = None

    def calls(self) -> rules.Calls:
        conditions = [each for path, entry in self.arguments.items() for each in entry.conditions(path)]
        if self.window:
            conditions.append(arguments.window(self.window.start, self.window.end, self.window.covers))
        return rules.Calls(self.tool, conditions)


class EveryCall(Call):
    @model_validator(mode="after")
    def _has_condition(self) -> Self:
        if not self.arguments and not self.window:
            raise ValueError("give the `arguments` or the `window` that every call must have")
        return self


class Bounds(Section):
    min: Count | None = None
    max: Count | None = None
    exactly: Count | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.exactly is None) == (self.min is None and self.max is None):
            raise ValueError("give `min`, `max` or both, or else `exactly`")
        _ordered(self.min, self.max)
        return self

    @property
    def limits(self) -> tuple[int | None, int | None]:
        return (self.min, self.max) if self.exactly is None else (self.exactly, self.exactly)


class CallCount(Call, Bounds):
    pass


class DistinctTools(Bounds):
    among: Many[Name] = ()


def _tool_name(value: Any) -> Any:
    return value if isinstance(value, dict) else {"tool": value}


Calls = Many[Annotated[Call, BeforeValidator(_tool_name)]]


class Gate(Section):
    """Green where all its rules hold."""

    stage: str = ""
    per: Per | None = None
    kinds: Many[Kind] = ()
    labels: dict[str, str] = {}
    tools: Many[Name] = ()
    successful_only: bool = False
    description: str = ""

    must_call: Calls = ()
    never_call: Calls = ()
    every_call: Many[EveryCall] = ()
    count: Many[CallCount] = ()
    order: Calls = ()
    distinct_tools: DistinctTools | None = None
    match_expected: Many[Match] = ()

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not self._rules() and not self.match_expected:
            raise ValueError(
                "give a rule: must_call, never_call, every_call, count, order, distinct_tools"
                " or match_expected"
            )
        if len(self.order) == 1:
            raise ValueError("`order` is a list of two or more calls")
        return self

    def _rules(self) -> list[rules.Rule]:
        found = [
            *[rules.must_call(call.calls()) for call in self.must_call],
            *[rules.count(call.calls(), None, 0) for call in self.never_call],
            *[rules.every_call(call.calls()) for call in self.every_call],
            *[rules.count(call.calls(), *call.limits) for call in self.count],
        ]
        if self.order:
            found.append(rules.in_order([call.calls() for call in self.order]))
        if distinct := self.distinct_tools:
            found.append(rules.distinct_tools(rules.Calls(distinct.among), *distinct.limits))
        return found

    def evaluator(self, name: str) -> Evaluator:
        """Raises UsageError."""
        return rule_gate(
            Scope(name, self.stage, self.per, self.tools, self.successful_only),
            self._rules(),
            self.match_expected,
            description=self.description,
            settings=self.model_dump(mode="json", exclude={"description"}, exclude_unset=True),
            kinds=self.kinds,
            labels=self.labels,
        )

    def evaluators(self, name: str) -> tuple[Evaluator, ...]:
        """Without `per`, expected calls are matched on whichever carries them: an iteration or the run."""
        built = self.evaluator(name)
        if self.match_expected and not self.per and not self.kinds:
            return built, replace(built, name=f"{name} (run)", level="run")
        return (built,)
