import random
from collections import Counter
from datetime import timedelta

import pytest

from loopledger.analysis import comparison
from loopledger.analysis.cohort import Cohort
from loopledger.analysis.locate import locate
from tests.support.events import START, iteration, run, step, verdict
from tests.support.simulation import (
    HEALTHY,
    JUDGED_STAGES,
    OTHER_TRAFFIC,
    UPSTREAM_STAGES,
    World,
    fill,
    verdicts,
)

TRIALS = 60
VERSIONS = ("--baseline", "version=v1", "--candidate", "version=v2")
FINAL = "final_no_root_cause_claim"


def trial(ledger, seed, world, runs=300, baseline_runs=None, **options):
    fill(
        ledger.store,
        str(seed),
        seed,
        [("v1", HEALTHY, baseline_runs or runs), ("v2", world, runs)],
        **options,
    )
    return locate(ledger.store, *(Cohort(str(seed), {"version": version}) for version in ("v1", "v2")))


@pytest.mark.parametrize(
    ("stages", "fault"),
    [(JUDGED_STAGES, {"more_hard_fails": 0.15}), (UPSTREAM_STAGES, {"slide": 0.35})],
    ids=["more hard fails", "a slide that fails downstream"],
)
def test_the_planted_stage_is_named(ledger, stages, fault):
    planted = [stages[seed % len(stages)] for seed in range(TRIALS)]
    named = [trial(ledger, seed, World(stage, **fault)).stage for seed, stage in enumerate(planted)]
    assert sum(map(str.__eq__, planted, map(str, named))) >= 0.95 * TRIALS


@pytest.mark.parametrize("world", [HEALTHY, OTHER_TRAFFIC], ids=["no change", "another traffic mix"])
def test_false_alarms_are_rare(ledger, world):
    outcomes = Counter(trial(ledger, seed, world).verdict for seed in range(TRIALS))
    assert outcomes["degraded"] <= 0.05 * TRIALS


def test_without_cases_a_harder_mix_would_look_like_a_loss(ledger):
    assert trial(ledger, 1, OTHER_TRAFFIC, 3000, cases=False).verdict == "degraded"
    assert trial(ledger, 2, OTHER_TRAFFIC, 3000).verdict == "no_change"


def test_no_change_needs_the_margin_ruled_out_and_says_how_many_runs_that_takes(ledger):
    few = trial(ledger, 1, HEALTHY, 100)
    assert few.verdict == "not_enough_data"
    assert f"{few.runs_needed:,} more runs" in few.sentence
    assert trial(ledger, 2, HEALTHY, 100 + few.runs_needed).verdict == "no_change"


def test_a_large_cohort_is_sampled_and_says_so(ledger, monkeypatch):
    monkeypatch.setattr(comparison, "MOST_ITERATIONS", 1500)
    location = trial(ledger, 1, World("frame_update", more_hard_fails=0.2), 400, 2000)
    assert (location.stage, location.baseline.sampled_one_in, location.candidate.sampled_one_in) == (
        "frame_update",
        4,
        1,
    )


def test_the_command_leads_with_stage_kind_and_suite_and_exits_1(ledger):
    pick = random.Random(1)
    ledger.load(
        verdicts(pick, HEALTHY, "v1", 200) + verdicts(pick, World("frame_update", slide=0.4), "v2", 200)
    )
    result = ledger.cli("locate", *VERSIONS)
    assert result.code == 1
    assert result.out.startswith(
        "Quality was lost at frame_update, in continuation iterations: "
        "continuation_next_check_progression fell from"
    )
    answer = ledger.cli("locate", *VERSIONS, "--json").json
    final = answer["stages"][-1]
    assert (final["stage"], final["moved"]) == ("final_answer", False)
    assert final["candidate"]["own_fails"] > final["baseline"]["own_fails"]  # which the slide explains
    assert all(example["run_id"].startswith("v2-") and example["value"] == 0 for example in answer["worst"])
    assert ledger.cli("locate", "--baseline", "version=v2", "--candidate", "version=v1").code == 0


def test_cohorts_by_time(ledger):
    pick, broken = random.Random(1), World("evidence_pack", more_hard_fails=0.4)
    ledger.load(
        verdicts(pick, HEALTHY, "a", 150) + verdicts(pick, broken, "b", 150, START + timedelta(days=1))
    )
    assert ledger.cli("locate", "--baseline", "..2026-03-02", "--candidate", "2026-03-02..", "--json").json[
        "stage"
    ] == ("evidence_pack")
    overlapping = ledger.cli("locate", "--baseline", "2026-01-01..", "--candidate", "2026-03-02..")
    assert (overlapping.code, "overlap" in overlapping.err) == (2, True)
    assert "has no runs" in ledger.cli("locate", "--baseline", "version=a", "--candidate", "version=c").out


def cohort(version, runs, hangs=lambda n: False, value=lambda n: 2, output="text"):
    events = []
    for n in range(runs):
        name = f"{version}-{n}"
        own = iteration(name, "i", step("retrieval"), labels={"version": version}, output=output)
        events += own[:2] if hangs(n) else [*own, verdict(name, "i", FINAL, value(n))]
    return events


def test_an_agent_that_hangs_on_hard_cases_does_not_look_better(ledger):
    events = cohort("v1", 100, value=lambda n: 2 * (n >= 30)) + cohort("v2", 100, hangs=lambda n: n < 30)
    ledger.load(events)
    waiting = ledger.cli("locate", *VERSIONS, "--json").json
    assert (waiting["verdict"], "unfinished or unscored" in waiting["sentence"]) == ("not_enough_data", True)

    ledger.configure("abandon_after: 0.001s")
    ledger.cli("evaluate")
    answer = ledger.cli("locate", *VERSIONS, "--json").json
    assert (answer["verdict"], answer["stage"], answer["metric"]) == ("degraded", "retrieval", "abandoned")


def test_an_unknown_upstream_score_leaves_the_iteration_out_and_is_counted(ledger):
    unknown = [verdict(f"v2-{n}", "i", "evidence_pack_role_fit", None) for n in range(40)]
    ledger.load(cohort("v1", 100) + cohort("v2", 100, value=lambda n: 2 * (n >= 40)) + unknown)
    answer = ledger.cli("locate", *VERSIONS, "--json").json
    assert answer["verdict"] == "not_enough_data"
    assert (answer["stages"][-1]["candidate"]["left_out"], answer["stages"][-1]["mean"]["change"]) == (40, 0)


def test_a_metric_scored_by_different_versions_is_not_compared_and_the_others_are(ledger):
    check = """
        from loopledger.evaluators import evaluator

        @evaluator(stage="retrieval", layer="gold", floor=1)
        def cited(output):
            return {}
    """
    for version, result in (("v1", True), ("v2", False)):
        ledger.configure("evaluators: checks.py", checks=check.format(result))
        ledger.load(
            cohort(version, 100) + cohort(f"{version}b", 100, value=lambda n, result=result: 2 * result)
        )
    result = ledger.cli("locate", *VERSIONS)
    assert result.code == 0
    assert "different evaluator versions on cited" in result.out
    assert "loopledger evaluate" in result.out
    other = ledger.cli("locate", "--baseline", "version=v1b", "--candidate", "version=v2b", "--json").json
    assert (other["stage"], other["not_compared"]) == ("final_answer", ["cited"])

    ledger.cli("evaluate")
    assert ledger.cli("locate", *VERSIONS, "--json").json["verdict"] == "no_change"


def answer_for(ledger, scores_of, runs=600, case=lambda version, n: None):
    """`scores_of(version, n, pick)` gives {metric: value} for one iteration, all at the stage `answer`."""
    pick, events = random.Random(1), []
    for version in ("v1", "v2"):
        for n in range(runs):
            name = f"{version}-{n}"
            events += iteration(name, "i", labels={"version": version}, case_id=case(version, n))
            scores = scores_of(version, n, pick).items()
            events += [verdict(name, "i", metric, value, stage="answer") for metric, value in scores]
    ledger.load(events)
    return ledger.cli("locate", *VERSIONS, "--json").json


def test_a_metric_that_only_the_candidate_has_is_no_loss(ledger):
    answer = answer_for(
        ledger, lambda version, n, pick: {"old": 1} | ({"strict": 0} if version == "v2" else {})
    )
    assert (answer["verdict"], answer["only_candidate"]) == ("no_change", ["strict"])


def test_a_metric_that_only_the_baseline_has_hides_no_loss(ledger):
    answer = answer_for(
        ledger, lambda version, n, pick: {"kept": 1, "strict": 0} if version == "v1" else {"kept": n % 4 > 0}
    )
    assert (answer["verdict"], answer["metric"]) == ("degraded", "kept")


def test_a_wide_scale_does_not_drown_a_narrow_one(ledger):
    answer = answer_for(
        ledger,
        lambda version, n, pick: {
            "wide": pick.uniform(-100, 100),
            "narrow": n % 10 < (9 if version == "v1" else 5),
        },
    )
    assert (answer["verdict"], answer["metric"]) == ("degraded", "narrow")


def test_scores_that_go_missing_prevent_no_change(ledger):
    answer = answer_for(ledger, lambda version, n, pick: {} if version == "v2" and n % 2 else {"good": 1})
    assert (answer["verdict"], "no score for a stage" in answer["sentence"]) == ("not_enough_data", True)


@pytest.mark.parametrize(("repeats", "outcome"), [(1, "degraded"), (10, "not_enough_data")])
def test_cases_that_the_cohorts_do_not_share_give_no_false_comfort(ledger, repeats, outcome):
    answer = answer_for(
        ledger,
        lambda version, n, pick: {"good": version == "v1" or n < 200 or n % 2},
        case=lambda version, n: f"golden-{n % 20}" if n < 200 else f"{version}-ticket-{n // repeats}",
    )
    assert answer["verdict"] == outcome


def test_runs_that_end_in_error_are_a_loss(ledger):
    events = []
    for version in ("v1", "v2"):
        for n in range(100):
            started, finished = run(f"{version}-{n}", labels={"version": version})
            broke = version == "v2" and n < 30
            events += [
                started,
                finished | {"status": "error" if broke else "ok"},
                verdict(f"{version}-{n}", "", "reward", not broke),
            ]
    ledger.load(events)
    assert ledger.cli("locate", *VERSIONS, "--json").json["metric"] == "errored_runs"
    assert ledger.cli("report", "--json").json["counts"]["errored_runs"] == 30
