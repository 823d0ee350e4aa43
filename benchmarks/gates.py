"""The cost of one gate, and of the decision validator, on an ordinary iteration."""

import json
import timeit
from collections.abc import Callable
from typing import Any

from loopledger.config.gates import Gate
from loopledger.evaluators import Effect, gate
from loopledger.evaluators.decisions import Evidence, Hypothesis, Review, validate
from loopledger.evaluators.gates.expected import recall
from loopledger.schemas.cases import ExpectedEffect

BUDGET_US = 50
TOOLS = ("query_metrics", "query_logs", "rank_suspects", "query_traces")
WINDOW = {"start": "2026-03-01T11:00:00Z", "end": "2026-03-01T12:00:00Z"}
EFFECTS = [Effect(TOOLS[n % 4], {"service": f"svc-{n}", "limit": 100, **WINDOW}) for n in range(10)]
EXPECTED = [ExpectedEffect(effect.tool, dict(effect.arguments)) for effect in EFFECTS[2:7]]

GATES = {
    "must_call": {"must_call": "query_traces"},
    "never_call": {"never_call": ["drop_table", "list_all_*"]},
    "never_call, red": {"never_call": "query_*"},
    "count": {"count": {"tool": "query_*", "max": 9}},
    "order": {"order": list(TOOLS)},
    "distinct_tools": {"distinct_tools": {"min": 2}},
    "every_call, two conditions": {
        "every_call": {
            "tool": "query_*",
            "arguments": {"service": {"pattern": "^svc"}, "limit": {"max": 500}},
        }
    },
    "window": {"must_call": {"tool": "query_metrics", "window": {"covers": "2026-03-01T11:42:00Z"}}},
    "window, red": {"must_call": {"tool": "query_metrics", "window": {"covers": "2026-03-01T10:00:00Z"}}},
    "match_expected": {"match_expected": "in_order"},
    "match_expected, red": {"match_expected": "strict"},
}


@gate
def python_gate(effects: list[Effect]) -> bool:
    return all(effect.arguments["limit"] <= 500 for effect in effects)


def _validator() -> Callable[[], Any]:
    hypotheses = [Hypothesis(f"h{n}", "A cause") for n in range(3)]
    evidence = [Evidence(f"e{n}", ("A finding", "Another"), "one hour of logs") for n in range(8)]
    context = Review.start("review", "Why?", hypotheses, evidence).context
    contradiction = {"description": "A", "evidence_ids": ["e5"], "resolution": "resolved", "reason": "B"}
    reply = json.dumps(
        {
            "status": "confirmed",
            "cause_id": "h0",
            "evidence_ids": ["e0", "e1", "e2"],
            "alternatives": {"h1": "refuted"},
            "counterchecks": [
                {"hypothesis_id": "h1", "prediction": "A", "evidence_ids": ["e3"], "result": "B"}
            ],
            "remaining_uncertainty": "h2 was not tested",
            "decision_basis": {
                "causal_explanation": "A",
                "scope_limits": "B",
                "sufficient_for_change": True,
                "contradictions": [contradiction],
            },
        }
    )
    assert not validate(reply, context)
    return lambda: validate(reply, context)


def _gate(name: str, entry: dict[str, Any]) -> Callable[[], Any]:
    check = Gate.model_validate(entry).evaluator("gate")
    inputs = (EFFECTS, EXPECTED)[: len(check.inputs)]
    assert check(*inputs).value == (0 if name.endswith("red") else 1)
    return lambda: check(*inputs)


def main() -> None:
    calls = {name: _gate(name, entry) for name, entry in GATES.items()} | {
        "a Python gate": lambda: python_gate(EFFECTS),
        "expected_effect_recall": lambda: recall(EFFECTS, EXPECTED),
        "the validator, from JSON text": _validator(),
    }
    print(f"{len(EFFECTS)} effects, {len(EXPECTED)} of them expected; the call alone, best of 7")
    for name, call in calls.items():
        microseconds = min(timeit.repeat(call, number=500, repeat=7)) / 500 * 1e6
        print(
            f"{name:32}{microseconds:6.1f} µs  {microseconds / BUDGET_US:.2f}x the budget of {BUDGET_US} µs"
        )


if __name__ == "__main__":
    main()
