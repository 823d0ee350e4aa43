from loopledger.evaluators import Effect, Step
from loopledger.evaluators.diagnostics.activity import activity
from loopledger.schemas.events import Usage
from tests.support.events import START
from tests.support.scores import values


def model_call(cost_usd, **fields):
    return Step("s", "answer", START, usage=Usage(100, output_tokens=7), cost_usd=cost_usd, **fields)


def test_totals_errors_and_repeats():
    effects = [Effect("q", {"a": 1, "b": 2}, is_error=True), Effect("q", {"b": 2, "a": 1}), Effect("q", {})]
    assert values(activity([model_call(0.25), model_call(0.5, status="error")], effects, 12.5)) == {
        "input_tokens": 200,
        "output_tokens": 14,
        "cost_usd": 0.75,
        "latency_ms": 12.5,
        "step_errors": 1,
        "tool_errors": 1,
        "repeated_calls": 1,
    }


def test_one_unknown_price_makes_the_cost_unknown():
    assert values(activity([model_call(0.25), model_call(None)], []))["cost_usd"] == "not_applicable"


def test_nothing_to_measure_gives_no_score():
    assert activity([], []) == []
