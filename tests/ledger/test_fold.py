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


def test_a_producer_may_number_its_verdicts_along_with_its_events():
    events = iteration("r", "i", [{"type": "score_recorded", "metric": "helpful", "value": 1}], step("plan"))
    assert fold(events).iterations[0].state == "complete"
    late = verdict("r", "i", "helpful", 1, START + timedelta(hours=1), seq=1)
    assert fold([events[0], *events[2:], late]).iterations[0].state == "incomplete"


def test_a_gap_after_the_finish_takes_nothing_away():
    events = iteration("r", "i", effect("search"))
    assert fold([*events, events[1] | {"seq": 5}]).iterations[0].state == "complete"


def test_clocks_that_disagree_reverse_no_link_and_give_no_latency():
    first, second = iteration("r", "a", at=START + timedelta(seconds=5)), iteration("r", "b", previous="a")
    first[-1]["time"] = START.isoformat()
    one, two = fold(first + second).iterations
    assert (one.iteration_id, one.kind, one.duration_ms, two.previous) == ("a", "initial", None, one)
    circle = fold(iteration("r", "a", previous="b") + iteration("r", "b", previous="a"))
    assert [each.previous is None for each in circle.iterations] == [True, False]


def test_two_writers_may_use_one_step_id():
    own = iteration("r", "i", step("plan", "own"))
    child = [
        event | {"writer": "child", "seq": seq, "output": "child's"} for seq, event in enumerate(own[1:3])
    ]
    assert [(each.status, each.output) for each in fold(own + child).steps] == [
        ("ok", "own"),
        ("ok", "child's"),
    ]


def test_a_finished_run_whose_iterations_are_known_from_verdicts_is_complete():
    assert (
        fold(run("r", [verdict("r", "1", "helpful", 1)], [verdict("r", "2", "helpful", 1)])).state
        == "complete"
    )


def test_a_verdict_counts_once_however_its_json_is_spelt(ledger):
    given = verdict("r", "i", "helpful", 1)
    ledger.load([given, json.dumps(given, sort_keys=True).encode(), given | {"reviewer": "second"}])
    assert (
        ledger.value("SELECT count() FROM events") == ledger.value("SELECT count() FROM score_history") == 2
    )


def test_importing_again_with_a_label_labels_every_run(ledger):
    events = lines_of([event for name in "abcdefgh" for event in run(name, iteration(name, "i"))])
    for options in ([], ["--label", "version=v2"]):
        assert ledger.cli("import", "-", "--json", *options, input=events).json["conflicts"] == 0
    assert ledger.value("SELECT countIf(labels['version'] = 'v2') FROM iterations") == 8


def test_a_verdicts_own_floor_holds_where_its_metric_declares_none(ledger):
    ledger.configure("metrics: {mine: {stage: answer}}")
    ledger.load([verdict("r", "i", name, 0, floor=1, stage="own") for name in ("mine", "precision.answer")])
    assert ledger.rows("SELECT stage, hard_fail FROM scores ORDER BY metric") == [
        ["answer", True],
        ["own", True],
    ]


def test_a_ranking_is_scored_at_the_stage_that_made_it(ledger):
    steps = step("plan"), step("search", {"ranked": {"docs": ["wrong"]}}), step("answer")
    events = iteration("r", "i", *steps, expected={"ranked": {"docs": {"right": 1}}})
    ledger.load([*events, verdict("r", "i", "helpful", 0, stage="answer", floor=1)])
    assert ledger.rows("SELECT DISTINCT stage FROM scores WHERE layer = 'gold'") == [["search"]]
    assert ledger.value("SELECT first_failing_stage FROM iterations") == "search"


def test_without_steps_stages_take_the_order_of_their_verdicts(ledger):
    stages = ("plan", "search", "answer")
    ledger.load(
        [
            verdict("r", "i", name, 0, START + timedelta(seconds=n), stage=name, floor=1)
            for n, name in enumerate(stages)
        ]
    )
    assert ledger.rows("SELECT stage FROM stage_scores") == [[name] for name in stages]
