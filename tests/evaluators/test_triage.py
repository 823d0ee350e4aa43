import pytest

from loopledger.evaluators.triage import triage, triage_run
from loopledger.evaluators.triage.models import is_wrong_model
from loopledger.schemas.definitions import Definition, EvaluatorVersion
from loopledger.schemas.events import ScoreRecorded
from loopledger.schemas.iterations import Effect, Iteration, Run, Step
from loopledger.schemas.scores import StoredScore
from tests.support.events import START

DEFINITION = Definition(
    evaluators=(EvaluatorVersion("calls", "1", ("effects",)), EvaluatorVersion("shape", "1", ("output",)))
)
IDS = {"project": "p", "run_id": "r", "time": START, "state": "complete"}


def iteration(status="ok", **fields):
    return Iteration(**IDS, iteration_id="i", status=status, **fields)


def step(stage="answer", status="ok", **fields):
    return Step(stage, stage, START, status=status, **fields)


def failed(metric="correct", **fields):
    return StoredScore(metric, 0, floor=1, **fields)


def label(text, source="human"):
    return ScoreRecorded(run_id="r", time=START, metric="triage", value=None, label=text, source=source)


def cause(scores=(), **fields):
    return triage(iteration(**fields), scores, DEFINITION)[0]


RED_GATE = failed("calls", layer="gate", evaluator="calls", stage="retrieval")
TOOL_ERROR = Effect("search", {}, "Error: 503", is_error=True)

# One sign of each cause, in the order of the tree.
SIGNS = [
    ("harness", "steps", step("a", model="gpt-4o", served_model="gpt-4o-mini"), "gpt-4o-mini"),
    ("truncation", "steps", step("b", stop_reason="MAX_TOKENS"), "MAX_TOKENS"),
    ("refusal", "steps", step("c", stop_reason="content_filter"), "content_filter"),
    ("grader", "verdicts", label("Grader error"), "labelled grader"),
    ("retrieval", "scores", failed("found_expected.docs", stage="retrieval"), "found_expected.docs"),
    ("context", "scores", StoredScore("pack_kept_expected", 0), "pack_kept_expected"),
    ("tool", "scores", RED_GATE, "calls is 0"),
    ("hallucination", "scores", failed("claims_supported", explanation="no such fee"), "no such fee"),
    ("agent_loop", "effects", Effect("search", {"q": 1}, []), "3 times"),
    ("needs_review", "scores", failed(), "correct is 0"),
]


@pytest.mark.parametrize("first", range(len(SIGNS)), ids=[sign[0] for sign in SIGNS])
def test_the_first_cause_in_the_tree_wins(first):
    facts = {"steps": [], "verdicts": [], "scores": [], "effects": []}
    for _, kind, sign, _ in SIGNS[first:]:
        facts[kind] += [sign] * (3 if kind == "effects" else 1)
    scores = facts.pop("scores")
    found, evidence = triage(iteration(**facts), scores, DEFINITION)
    assert found == SIGNS[first][0]
    assert SIGNS[first][3] in evidence


@pytest.mark.parametrize(
    "facts",
    [
        {"effects": [TOOL_ERROR]},
        {"effects": [Effect("search", {}, [])] * 3},
        {"steps": [step(status="error", error="429"), step()]},
        {"steps": [step(stop_reason="max_tokens"), step(stop_reason="end_turn")]},
        {"steps": [step(model="gpt-4o", served_model="gpt-4o-2024-08-06")]},
        {"status": "waiting"},
        {"verdicts": [label("prompt")]},
        {"scores": [StoredScore("pack_kept_expected", 0), StoredScore("x", None, outcome="error", floor=1)]},
    ],
)
def test_these_are_no_failures(facts):
    assert cause(**facts) == ""


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"status": "error"}, "harness"),
        ({"status": "cancelled"}, "harness"),
        ({"steps": [step(stop_reason="length", input="a"), step(input="b")]}, "truncation"),
        ({"verdicts": [label("refusal")]}, "refusal"),
    ],
)
def test_these_fail_without_a_hard_fail(facts, expected):
    assert cause(**facts) == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"effects": [TOOL_ERROR]}, "tool"),
        ({"effects": [TOOL_ERROR, Effect("search", {}, ["hit"])]}, "needs_review"),
        ({"effects": [Effect("poll", {}, state) for state in ("queued", "running", "done")]}, "needs_review"),
        ({"steps": [step("plan", "error", error="429"), step()]}, "harness"),
        ({"steps": [step(status="error"), step()]}, "needs_review"),
        (
            {"steps": [step("look", "error")], "effects": [Effect("get", is_error=True, step_id="look")]},
            "tool",
        ),
    ],
)
def test_only_what_was_not_recovered_from_explains_a_hard_fail(facts, expected):
    assert cause([failed()], **facts) == expected


def test_a_gate_on_the_output_is_not_about_tools():
    assert cause([failed("shape", layer="gate", evaluator="shape")]) == "needs_review"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([label("prompt"), label("Model mismatch")], "model_mismatch"),
        ([label("prompt"), label("needs_review")], "needs_review"),
        ([label("dataset", source="some-model")], "needs_review"),
        ([label("correct refusal")], ""),
    ],
)
def test_the_latest_human_label_decides_what_rules_cannot(labels, expected):
    assert cause([failed()], verdicts=labels) == expected


def test_a_label_that_does_not_decide_is_explained():
    for text, why in (("prompt", "asks about later"), ("gradr", "not a cause")):
        found, evidence = triage(iteration(verdicts=[label(text)]), [RED_GATE], DEFINITION)
        assert (found, why in evidence) == ("tool", True)


def test_a_correct_refusal_is_cleared_but_does_not_hide_a_crash():
    refused = {"steps": [step(stop_reason="refusal")], "verdicts": [label("correct_refusal")]}
    assert (cause(**refused), cause(status="error", **refused)) == ("", "harness")


def causes_of_run(run_scores, own_scores, verdicts=(), **fields):
    run = Run(**IDS, status="ok", iterations=[iteration(**fields)], verdicts=list(verdicts))
    return [found for found, _ in triage_run(run, [run_scores, own_scores], DEFINITION)]


def test_a_failure_counts_once_on_the_run_or_on_its_iteration():
    assert causes_of_run([RED_GATE], []) == ["tool", ""]
    assert causes_of_run([RED_GATE], [], status="error") == ["", "harness"]
    assert causes_of_run([RED_GATE, StoredScore("reward", 1, floor=1)], []) == ["", ""]
    assert causes_of_run([RED_GATE], [], through_stage="plan") == ["", ""]


def test_a_label_on_the_run_reaches_only_its_failed_iterations():
    assert causes_of_run([], [failed()], [label("dataset")]) == ["", "dataset"]
    assert causes_of_run([], [], [label("refusal")]) == ["refusal", ""]


@pytest.mark.parametrize(
    ("asked", "served", "is_wrong"),
    [
        ("claude-sonnet-4-5", "claude-sonnet-4-5-20250929", False),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", False),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022", False),
        ("anthropic/claude-3.5-sonnet", "claude-3-5-sonnet-v2@20241022", False),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "claude-sonnet-4-20250514", False),
        ("openai:gpt-4", "gpt-4-0613", False),
        ("gpt-35-turbo", "gpt-3.5-turbo-0125", False),
        ("models/gemini-2.0-flash", "gemini-2.0-flash-001", False),
        ("gemini-flash-latest", "gemini-2.5-flash", False),
        ("mistral-large-latest", "mistral-large-2411", False),
        ("sonnet", "claude-sonnet-4-5-20250929", False),
        ("openrouter/auto", "gpt-4o", False),
        ("sonnet", "claude-haiku-4-5", True),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", True),
        ("gpt-4", "gpt-4o", True),
        ("claude-sonnet-4", "claude-sonnet-4-5-20250929", True),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-05-13", True),
        ("deepseek-v2", "deepseek-v3", True),
    ],
)
def test_aliases_and_wrong_models(asked, served, is_wrong):
    assert is_wrong_model(asked, served) is is_wrong
