"""Rules over a list of effects. A rule returns None where it holds, else what it expected."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol, TypeVar

from loopledger.evaluators.gates.arguments import Condition, bounds, is_between, shown
from loopledger.schemas.iterations import Effect

Rule = Callable[[list[Effect]], str | None]

CALLS_SHOWN = 6


class Call(Protocol):
    """An effect, made or expected."""

    tool: str
    arguments: object


AnyCall = TypeVar("AnyCall", bound=Call)


def listed(calls: Sequence[Call]) -> str:
    texts = [
        f"{call.tool}({shown(call.arguments) if call.arguments else ''})" for call in calls[:CALLS_SHOWN]
    ]
    more = f" and {len(calls) - CALLS_SHOWN} more" if len(calls) > CALLS_SHOWN else ""
    return ", ".join(texts) + more if calls else "nothing"


class Calls:
    """The calls to some tools that meet some conditions. `*` in a name is any text; no name is any tool."""

    def __init__(self, tools: Sequence[str] = (), conditions: Sequence[Condition] = ()) -> None:
        pattern = re.compile("|".join([re.escape(tool).replace(r"\*", ".*") for tool in tools or "*"]), re.S)
        self._is_named = lru_cache(1024)(lambda tool: bool(pattern.fullmatch(tool)))
        self._tests = [condition.holds for condition in conditions]
        self.tools = " or ".join(tools) or "any tool"
        self.conditions = " and ".join([condition.text for condition in conditions])

    def __str__(self) -> str:
        return f"{self.tools} with {self.conditions}" if self.conditions else self.tools

    def __contains__(self, call: Call) -> bool:
        return self._is_named(call.tool) and self.meets(call)

    def meets(self, call: Call) -> bool:
        for test in self._tests:  # noqa: SIM110 (a generator would double a gate's cost)
            if not test(call.arguments):
                return False
        return True

    def named(self, calls: list[AnyCall]) -> list[AnyCall]:
        """The calls to these tools, whatever their arguments."""
        is_named = self._is_named
        return [call for call in calls if is_named(call.tool)]

    def among(self, calls: list[AnyCall]) -> list[AnyCall]:
        named = self.named(calls)
        return list(filter(self.meets, named)) if self._tests else named


def must_call(calls: Calls) -> Rule:
    def rule(effects: list[Effect]) -> str | None:
        named = calls.named(effects)
        if any(map(calls.meets, named)):
            return None
        return f"expected a call to {calls}; called {listed(named or effects)}"

    return rule


def count(calls: Calls, low: int | None, high: int | None) -> Rule:
    def rule(effects: list[Effect]) -> str | None:
        found = calls.among(effects)
        if is_between(len(found), low, high):
            return None
        if high == 0:
            return f"expected no call to {calls}; called {listed(found)}"
        wanted = f"expected calls to {calls}: {bounds(low, high)}"
        return f"{wanted}, found {len(found)}; called {listed(found or effects)}"

    return rule


def every_call(calls: Calls) -> Rule:
    def rule(effects: list[Effect]) -> str | None:
        if offenders := [effect for effect in calls.named(effects) if not calls.meets(effect)]:
            return (
                f"expected every call to {calls.tools} to have {calls.conditions}; called {listed(offenders)}"
            )
        return None

    return rule


def in_order(sequence: list[Calls]) -> Rule:
    """Each is called, and none before its turn. Repeats of an earlier one and other calls are free."""

    def holds(effects: list[Effect]) -> bool:
        turn = 0
        for effect in effects:
            if effect in sequence[turn]:
                turn += 1
                if turn == len(sequence):
                    return True
            elif next((place for place, calls in enumerate(sequence) if effect in calls), 0) > turn:
                return False
        return False

    wanted = ", then ".join(map(str, sequence))
    return lambda effects: None if holds(effects) else f"expected {wanted}; called {listed(effects)}"


def distinct_tools(among: Calls, low: int | None, high: int | None) -> Rule:
    def rule(effects: list[Effect]) -> str | None:
        tools = {effect.tool for effect in among.named(effects)}
        if is_between(len(tools), low, high):
            return None
        wanted = f"expected distinct tools ({among}): {bounds(low, high)}"
        return f"{wanted}, found {len(tools)}; called {listed(effects)}"

    return rule
