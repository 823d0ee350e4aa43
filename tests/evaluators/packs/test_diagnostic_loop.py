import json
from datetime import timedelta

import pytest

from loopledger.evaluators.composites import Composites
from loopledger.evaluators.packs import diagnostic_loop
from loopledger.schemas.errors import UsageError
from tests.support.data import shared
from tests.support.events import START, iteration, run, step
from tests.support.frames import LOCK, POOL, frame


def test_the_published_aggregates(ledger):
    expected = json.loads(shared("diagnostic-loop/expected.json").read_text())
    assert ledger.cli("import", shared("diagnostic-loop/scores.csv")).code == 0
    means = dict(ledger.rows("SELECT name, avg(value) FROM composites GROUP BY name"))
    means |= dict(ledger.rows("SELECT metric, avg(value) FROM scores GROUP BY metric"))
    assert {name: means[name] for name in expected["metrics"]} == pytest.approx(expected["metrics"], abs=5e-5)
    hard_fails = dict(ledger.rows("SELECT metric, countIf(hard_fail) FROM scores GROUP BY metric"))
    assert {name: hard_fails[name] for name in expected["hard_fails"]} == expected["hard_fails"]


def composites(kind, **changes):
    suites = {suite.name: 2 for suite in diagnostic_loop.SUITES if kind in (suite.kinds or [kind])}
    return dict(Composites(diagnostic_loop.pack().composites).of(kind, suites | changes))


@pytest.mark.parametrize(
    ("upstream", "blamed"),
    [
        ({"query_structuring_grounding_conservatism": 0}, "bad_final_due_to_query_rate"),
        ({"evidence_pack_role_fit": 0}, "bad_final_due_to_evidence_rate"),
        ({}, "bad_final_with_good_query_and_evidence_rate"),
    ],
)
def test_a_bad_first_response_is_attributed(upstream, blamed):
    found = composites("initial", final_no_root_cause_claim=0, **upstream)
    assert [name for name, value in found.items() if name.startswith("bad_") and value] == [blamed]


def test_a_bad_continuation_is_attributed_over_its_own_stages():
    found = composites("continuation", final_no_root_cause_claim=0)
    assert found["bad_continuation_despite_good_input_rate"] == 1
    assert not [name for name in found if name.startswith("bad_final")]


def test_source_alignment_gates_the_pass_rate_but_not_the_answer():
    found = composites("initial", final_hypothesis_source_alignment=0)
    assert (found["gate_pass_rate"], found["final_answer_judge_score"]) == (0, 1.6)
    assert (found["final_answer_no_hard_fail_rate"], found["diagnostic_move_hard_fail_rate"]) == (1, 0)


def loop(fault):
    """A run of two iterations, with a fault in one stage."""

    def output(stage, sound, faulty):
        return faulty if stage == fault else sound

    terms = {
        "symptoms": [{"term": output("query_structuring", "timeout", "lag"), "evidence_span": "times out"}]
    }
    chunk = {"id": output("evidence_pack", "c1", "c9"), "role": "evidence_for_match"}
    first = iteration(
        fault,
        "1",
        step("query_structuring", {"terms": terms}),
        step("retrieval", {"ranked": {"theory": [output("retrieval", "c1", "c9")]}}),
        step("evidence_pack", {"pack": [chunk]}),
        input="Checkout times out",
        output=frame(hypotheses=output("final_answer", [POOL, LOCK], [POOL])),
    )
    moved = frame(hypotheses=[POOL | {"confidence": "high"}, LOCK], first_check="List open connections")
    observation = output("observation_resolution", "The pool is full", "It is")
    second = iteration(
        fault,
        "2",
        step("observation_resolution", {"observation": observation}),
        at=START + timedelta(seconds=9),
        input="It is full",
        output=output("frame_update", moved, frame()),
    )
    expected = {"terms": {"symptoms": {"timeout": 1}}, "ranked": {"theory": {"c1": 1}}}
    return run(fault, first, second, expected=expected)


def test_a_fault_lowers_the_free_scores_of_its_own_stage_and_no_other(ledger):
    ledger.load([event for fault in ("none", *diagnostic_loop.STAGES) for event in loop(fault)])
    rows = ledger.rows("SELECT run_id, stage, avg(mean) FROM stage_scores GROUP BY run_id, stage")
    healthy = {stage: mean for fault, stage, mean in rows if fault == "none"}
    lower = {(fault, stage) for fault, stage, mean in rows if mean < healthy[stage]}
    # Without the expected chunk to keep, the pack's mean is over its other scores.
    assert lower - {("retrieval", "evidence_pack")} == {(stage, stage) for stage in diagnostic_loop.STAGES}
    assert dict(
        ledger.rows("SELECT DISTINCT metric, stage FROM scores WHERE metric LIKE 'recall_strict%'")
    ) == {
        "recall_strict.symptoms": "query_structuring",
        "recall_strict.theory": "retrieval",
    }
    assert ledger.value("SELECT count() FROM scores WHERE outcome != 'scored'") == 0


def test_another_agents_use_of_the_same_keys_gets_no_score(ledger):
    output = {"terms": "net 30", "pack": "of six", "ranked": True, "observation": "ok", "decision": "refund"}
    ledger.load(iteration("r", "1", step("act", output), kind="continuation", input="Hello"))
    assert {metric for (metric,) in ledger.rows("SELECT metric FROM scores")} == {"latency_ms", "step_errors"}


def test_strict_makes_the_shape_checks_gates():
    def floors(**settings):
        declared = [metric for each in diagnostic_loop.pack(**settings).evaluators for metric in each.metrics]
        return {metric.name for metric in declared if metric.floor}

    assert floors() == {"found_expected"}
    assert floors(strict=True) - floors() == {"frame_well_formed", "pack_within_budget", "pack_roles_valid"}


@pytest.mark.parametrize(
    ("settings", "message"), [({"buget": 3}, "did you mean 'budget'"), ({"k": 0}, ">= 1 - at `k`")]
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        diagnostic_loop.pack(**settings)
