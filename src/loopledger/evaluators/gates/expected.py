"""The calls that were made against those that a case expects, by exact name and arguments."""

from collections.abc import Sequence
from typing import Literal

from loopledger.evaluators.gates.arguments import same
from loopledger.evaluators.gates.rules import Call, listed
from loopledger.schemas.cases import ExpectedEffect
from loopledger.schemas.iterations import Effect
from loopledger.schemas.scores import Score, not_applicable

Match = Literal["strict", "in_order", "any_order", "subset"]


def _same_call(one: Call, other: Call) -> bool:
    if one.tool != other.tool:
        return False
    return same(one.arguments, other.arguments) or (
        one.arguments in (None, {}) and other.arguments in (None, {})
    )


def unmatched(wanted: Sequence[Call], available: Sequence[Call]) -> list[Call]:
    """Those of `wanted` that are left when each takes one equal call of `available`."""
    by_tool: dict[str, list[Call]] = {}
    for call in available:
        by_tool.setdefault(call.tool, []).append(call)
    left = []
    for call in wanted:
        candidates = by_tool.get(call.tool, [])
        for position, candidate in enumerate(candidates):
            if _same_call(call, candidate):
                del candidates[position]
                break
        else:
            left.append(call)
    return left


def _missing(missing: list[Call], effects: list[Effect]) -> str:
    tools = {call.tool for call in missing}
    return f"expected {listed(missing)}; called {listed([e for e in effects if e.tool in tools] or effects)}"


def mismatch(match: Match, effects: list[Effect], expected: list[ExpectedEffect]) -> str | None:
    """None where the calls match; else what was expected and what was called."""
    if match == "strict" and len(effects) == len(expected) and all(map(_same_call, effects, expected)):
        return None
    if match != "subset" and (missing := unmatched(expected, effects)):
        return _missing(missing, effects)
    if match in ("subset", "strict") and (extra := unmatched(effects, expected)):
        if not expected:
            return f"expected no call; called {listed(extra)}"
        return f"expected no call beyond {listed(expected)}; also called {listed(extra)}"
    if match in ("any_order", "subset"):
        return None
    later = iter(effects)
    if match == "in_order" and all(any(_same_call(call, effect) for effect in later) for call in expected):
        return None
    return f"expected, in this order, {listed(expected)}; called {listed(effects)}"


def recall(effects: list[Effect], expected_effects: list[ExpectedEffect]) -> list[Score]:
    if not expected_effects:
        return [not_applicable("expected_effect_recall", "no call is expected")]
    missing = unmatched(expected_effects, effects)
    total = len(expected_effects)
    found = total - len(missing)
    return [
        Score("expected_effect_recall", found / total, _missing(missing, effects) if missing else ""),
        Score("expected_effects_found", found),
        Score("expected_effects_missed", len(missing)),
    ]
