import itertools
import json
import time
from datetime import timedelta

import pytest

from loopledger.ingest.lines import LineChecker
from loopledger.ledger.fold import distinct, fold_run
from loopledger.ledger.writer import Entry
from loopledger.schemas.definitions import Definition
from loopledger.schemas.events import RunKey
from tests.support.events import START, effect, iteration, run, step, verdict
from tests.support.ledger import lines_of

SONNET = "claude-sonnet-4-5"


def fold(events):
    checked = LineChecker().check(lines_of(events))
    entries = [
        Entry(hash(body), 0, event) for event, body in zip(checked.events, checked.bodies, strict=True)
    ]
    return fold_run(RunKey("default", "r"), distinct(entries), Definition())


def states(ledger):
    return dict(ledger.rows("SELECT iteration_id, state FROM iterations"))


def test_only_a_complete_iteration_is_scored(ledger):
    whole, gap, unfinished = (iteration("r", name, step("plan")) for name in ("whole", "gap", "unfinished"))
    ledger.load(run("r", whole, gap[:1] + gap[2:], unfinished[:-1]))
    assert states(ledger) == {"whole": "complete", "gap": "incomplete", "unfinished": "open"}
    assert ledger.rows("SELECT DISTINCT iteration_id FROM scores") == [["whole"]]
    assert ledger.rows("SELECT state, passed FROM runs") == [["incomplete", None]]


def test_silence_is_counted_from_arrival_and_an_abandoned_iteration_can_still_finish(ledger):
    events = iteration("r", "i", step("plan"))
    ledger.load(events[:-1])
    assert states(ledger) == {"i": "open"}  # though its events are months old

    ledger.configure("abandon_after: 0.01s")
    ledger.cli("import", "-", input=lines_of(events[:-1]))
    time.sleep(0.02)
    assert states(ledger) == {"i": "abandoned"}
    ledger.load(events[-1:])
    assert states(ledger) == {"i": "complete"}


def test_a_missing_middle_step_leaves_one_incomplete_iteration_that_is_scored_once_it_comes(ledger):
    outer, middle, inner = step("a"), step("b", parent="a"), step("c", parent="b")
    events = iteration("r", "i", outer[:1], middle[:1], inner, middle[1:], outer[1:])
    late = [event for event in events if event.get("step_id") == "b"]
    ledger.load([event for event in reversed(events) if event not in late])
    assert ledger.rows("SELECT state, hard_fails, triage FROM iterations") == [["incomplete", 0, ""]]
    assert ledger.value("SELECT count() FROM score_history") == 0

    ledger.load(late)
    ledger.load(late)
    assert states(ledger) == {"i": "complete"}
    assert ledger.value("SELECT count() FROM score_history WHERE metric = 'latency_ms'") == 1


def test_a_gap_in_another_writer_leaves_it_incomplete():
    events = iteration("r", "i")
    helper = [event | {"writer": "child"} for event in iteration("r", "i", step("plan"))[1:3]]
    assert fold(events + helper).iterations[0].state == "incomplete"
    renumbered = [event | {"seq": seq} for seq, event in enumerate(helper)]
    assert fold(events + renumbered).iterations[0].state == "complete"


def test_kind_number_and_predecessor_come_from_the_order_of_starts():
    later = START + timedelta(seconds=1)
    folded = fold(
        iteration("r", "z")
        + iteration("r", "y", at=later)
        + iteration("r", "x", at=later + timedelta(seconds=1), previous="z")
    )
    assert [(each.iteration_id, each.number, each.kind) for each in folded.iterations] == [
        ("z", 1, "initial"),
        ("y", 2, "continuation"),
        ("x", 3, "continuation"),
    ]
    assert [each.previous and each.previous.iteration_id for each in folded.iterations] == [None, "z", "z"]


def test_nested_usage_counts_once_in_every_order():
    def usage(tokens):
        return {"model": SONNET, "usage": {"input_tokens": tokens, "output_tokens": 0}}

    steps = [
        step("agent", **usage(8446)),
        step("middle", parent="agent"),
        step("one", parent="middle", **usage(4000)),
        step("two", parent="middle", **usage(4446)),
    ]
    for order in itertools.permutations(steps):
        folded = fold(iteration("r", "i", *order)).steps
        assert sum(each.usage.input_tokens for each in folded if each.usage) == 8446
        assert sum(each.cost_usd or 0 for each in folded) == pytest.approx(8446 * 3e-6)


def test_each_bucket_of_tokens_is_priced_once_and_an_unknown_price_is_null(ledger):
    cached = {
        "input_tokens": 130_213,
        "cache_read_tokens": 128_955,
        "cache_write_tokens": 1253,
        "output_tokens": 10,
    }
    openai = {"input_tokens": 17_903, "cache_read_tokens": 17_817, "output_tokens": 0}
    steps = step("a", model=SONNET, usage=cached), step("b", model="gpt-4o", usage=openai)
    ledger.load(iteration("r", "i", *steps, step("c", model="our-own-model", usage=openai)))
    assert ledger.rows("SELECT input_tokens, cost_usd FROM steps ORDER BY stage") == [
        [130_213, pytest.approx((5 * 3 + 128_955 * 0.3 + 1253 * 3.75 + 10 * 15) / 1e6)],
        [17_903, pytest.approx((86 * 2.5 + 17_817 * 1.25) / 1e6)],
        [17_903, None],
    ]


def test_large_integers_stay_exact_in_the_views_and_the_commands(ledger):
    numbers = [9054686819491029395, 2**64, 2**64 + 1]
    ledger.load(iteration("r", "i", effect("charge", {"ids": numbers})))
    assert json.loads(ledger.value("SELECT arguments FROM effects")) == {"ids": numbers}
    assert ledger.cli("show", "r", "--json").json["iterations"][0]["effects"][0]["arguments"] == {
        "ids": numbers
    }
    assert str(2**64 + 1) in ledger.cli("show", "r").out


def test_arguments_that_came_as_json_text_are_typed():
    effects = effect("search", '{"q": 1}'), effect("shell", "{ echo; }")
    assert [each.arguments for each in fold(iteration("r", "i", *effects)).effects] == [{"q": 1}, "{ echo; }"]


def test_a_verdict_that_comes_first_finds_its_iteration(ledger):
    ledger.load([verdict("r", "", "helpful", 1, iteration_number=1)])
    ledger.load(iteration("r", "real-id"))
    assert ledger.rows("SELECT iteration_id FROM iterations") == [["real-id"]]
    assert ledger.rows("SELECT iteration_id FROM scores WHERE metric = 'helpful'") == [["real-id"]]


def test_human_verdicts_stay_in_the_history_and_out_of_the_scores(ledger):
    suite = "final_no_root_cause_claim"
    ledger.load(
        [*iteration("r", "i"), verdict("r", "i", suite, 2), verdict("r", "i", suite, 0, source="Human")]
    )
    assert ledger.rows(f"SELECT value, stage, floor FROM scores WHERE metric = '{suite}'") == [
        [2, "final_answer", 1]
    ]
    history = ledger.rows(f"SELECT source, value FROM score_history WHERE metric = '{suite}' ORDER BY source")
    assert history == [["human", 0], ["recorded", 2]]
