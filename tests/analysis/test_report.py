import json
import random
from datetime import timedelta

import pytest

from loopledger.analysis import sums
from loopledger.analysis.cohort import Cohort
from loopledger.analysis.intervals import RATE, Moments, estimate
from loopledger.analysis.report import report
from tests.support import simulation
from tests.support.data import shared
from tests.support.events import START, iteration, run, step, verdict

QUERY, FINAL = "query_structuring_grounding_conservatism", "final_no_root_cause_claim"


def test_the_published_scores_give_the_published_figures(ledger):
    expected = json.loads(shared("diagnostic-loop/expected.json").read_text())
    ledger.cli("import", shared("diagnostic-loop/scores.csv"))
    result = ledger.cli("report", "--json").json
    values = {name: result["metrics"][name]["value"] for name in expected["metrics"]}
    assert values == pytest.approx(expected["metrics"], abs=1e-4)
    assert {name: result["metrics"][name]["hard_fails"] for name in expected["hard_fails"]} == expected[
        "hard_fails"
    ]
    assert result["weakest_suites"]["continuation"] == "continuation_next_check_progression"
    for options in ([], ["--markdown"]):
        [line] = [
            line for line in ledger.cli("report", *options).out.splitlines() if "for continuations" in line
        ]
        assert "continuation_next_check_progression" in line
        assert "n=10" in line


def test_pass_hat_k_of_tau_bench(ledger):
    ledger.cli("import", shared("tau-bench/gpt-4o-airline.even-tasks.json"))
    expected = json.loads(shared("tau-bench/expected.json").read_text())
    assert ledger.cli("reliability", "--json").json["pass_hat_k"] == pytest.approx(expected["pass_hat_k"])


def test_pass_hat_k_keeps_versions_apart_and_unknown_trials_out(ledger):
    trials = [("v1", 1), ("v1", 1), ("v1", None), ("v2", 0), ("v2", 1), ("v2", 1)]
    for name, (version, reward) in enumerate(trials):
        events = run(str(name), case_id="refund", labels={"version": version})
        ledger.load([*events, verdict(str(name), "", "reward", reward)])
    result = ledger.cli("reliability", "--json").json
    assert result["pass_hat_k"] == pytest.approx({"1": 5 / 6, "2": 2 / 3, "3": 0})
    assert (result["trials"], result["unknown"], result["estimates"]["3"]["n"]) == (5, 1, 1)
    assert "100%" in ledger.cli("reliability", "--label", "version=v1").out


def moments(clusters):
    sizes, totals = [len(cluster) for cluster in clusters], [sum(cluster) for cluster in clusters]
    products = [
        sum(a * b for a, b in zip(x, y, strict=True))
        for x, y in ((sizes, sizes), (sizes, totals), (totals, totals))
    ]
    return Moments(len(clusters), sum(sizes), sum(totals), sum(totals), *products)


@pytest.mark.parametrize("runs", [8, 60])
def test_intervals_cover_the_truth_when_failures_cluster_by_run(runs):
    pick, covered = random.Random(runs), 0
    for _ in range(1000):
        rates = [pick.betavariate(0.4, 1.6) for _ in range(runs)]
        rate = estimate(
            moments([[pick.random() < p for _ in range(pick.randint(2, 10))] for p in rates]), RATE
        )
        covered += rate.low <= 0.2 <= rate.high
    assert 930 <= covered <= 995


def test_repeating_each_runs_result_does_not_narrow_the_interval(ledger):
    for project, repeats in (("once", 1), ("often", 10)):
        ledger.load(
            [verdict(str(n), str(i), FINAL, 2 * (n % 3 > 0)) for n in range(30) for i in range(repeats)],
            project,
        )
    once, often = (report(ledger.store, Cohort(name)).metrics[FINAL] for name in ("once", "often"))
    assert (once.n, often.n) == (30, 300)
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_buckets_of_runs_give_about_the_same_intervals(ledger, monkeypatch):
    simulation.fill(ledger.store, "default", 1, [("v1", simulation.HEALTHY, 2000)])
    exact = report(ledger.store, Cohort()).stages[-1].hard_fail_rate
    monkeypatch.setattr(sums, "RUNS_KEPT_APART", 10)
    bucketed = report(ledger.store, Cohort()).stages[-1].hard_fail_rate
    assert (bucketed.value, bucketed.n) == (exact.value, exact.n)
    assert bucketed.high - bucketed.low == pytest.approx(exact.high - exact.low, rel=0.2)


def test_inherited_failures_and_harness_errors_are_set_apart(ledger):
    scores = {"inherits": (0, 0), "own": (2, 0), "fine": (2, 2), "crashed": (0, 0)}
    for name, (query, final) in scores.items():
        events = iteration(name, "i", status="error" if name == "crashed" else "ok")
        ledger.load([*events, verdict(name, "i", QUERY, query), verdict(name, "i", FINAL, final)])
    result = report(ledger.store, Cohort())
    stages = [(stage.stage, stage.mean.n, stage.hard_fails, stage.inherited) for stage in result.stages]
    assert stages == [("query_structuring", 3, 1, 0), ("final_answer", 3, 2, 1)]
    assert (result.counts.iterations, result.counts.errored) == (4, 1)
    assert result.metrics["usable_first_response_rate"].value is None  # two of its inputs were never scored


def test_filters_on_label_kind_and_time(ledger):
    for day, version in enumerate(("v1", "it's")):
        at = START + timedelta(days=day)
        first, second = (
            iteration(version, name, at=at + timedelta(seconds=len(name))) for name in ("i", "ii")
        )
        ledger.load(run(version, first, second, at=at, labels={"version": version}))

    def n(*options):
        return ledger.cli("report", "--json", *options).json["counts"]["iterations"]

    assert (n(), n("--label", "version=it's"), n("--kind", "initial")) == (4, 2, 2)
    assert (n("--since", "2026-03-02"), n("--until", "2026-03-01T13:00:02+01:00"), n("--since", "1h")) == (
        2,
        1,
        0,
    )
    assert ledger.cli("report", "--since", "yesterday").code == 2


def test_source_human_reports_peoples_latest_verdicts_alone(ledger):
    human = [
        verdict("r", "i", FINAL, value, START + timedelta(hours=value), source="human") for value in (0, 1)
    ]
    ledger.load(
        [
            *iteration("r", "i", step("plan")),
            verdict("r", "i", FINAL, 2),
            verdict("other", "i", FINAL, 2),
            *human,
        ]
    )
    result = ledger.cli("report", "--json", "--source", "human").json
    assert (result["metrics"][FINAL]["value"], result["metrics"][FINAL]["n"]) == (1, 1)
    assert result["stages"][0]["mean"]["value"] == 0.5
    assert ledger.cli("report", "--json", "--source", "human", "--project", "empty").json["metrics"] == {}


def test_stages_that_no_file_names_take_the_order_of_their_steps(ledger):
    scores = [verdict("r", "i", f"{stage}_ok", 0, stage=stage, floor=1) for stage in ("act", "think")]
    ledger.load([*iteration("r", "i", step("think"), step("act")), *scores])
    assert [stage.stage for stage in report(ledger.store, Cohort()).stages] == ["think", "act"]
    assert ledger.value("SELECT first_failing_stage FROM iterations") == "think"


def test_a_metric_that_the_first_rows_lack_has_its_stage(ledger, monkeypatch):
    monkeypatch.setattr("loopledger.analysis.report.PLACING_ROWS", 1)
    ledger.load([verdict(name, "i", name, 1, stage=f"{name}_stage") for name in "abc"])
    metrics = report(ledger.store, Cohort()).metrics
    assert [metrics[name].stage for name in "abc"] == ["a_stage", "b_stage", "c_stage"]


def test_unknown_scores_are_counted_with_an_example(ledger):
    unknown = [("a", QUERY), ("it's", FINAL), ("z", FINAL)]
    ledger.load([verdict(name, "i", metric, None, explanation=f"lost {name}") for name, metric in unknown])
    unscored = [(each.metric, each.scores, each.example) for each in report(ledger.store, Cohort()).unscored]
    assert unscored == [(FINAL, 2, "lost it's"), (QUERY, 1, "lost a")]


def test_whether_a_trial_counts_does_not_depend_on_its_outcome(ledger):
    events = []
    for n in range(8):
        name = str(n)
        events += [*iteration(name, "i", case_id="one"), verdict(name, "i", QUERY, 2 * (n % 4 > 0))]
        events.append(verdict(name, "i", FINAL, 2 if n < 4 else None))
    ledger.load(events)  # no run finishes, and the second half is partly unscored
    result = ledger.cli("reliability", "--json").json
    assert (result["pass_hat_k"]["1"], result["trials"], result["unknown"]) == (0.75, 4, 4)


def test_metrics_that_declare_no_scale(ledger):
    scores = [verdict(str(n), "i", "own", 2 - n % 2, stage="answer") for n in range(4)]
    ledger.load(
        scores
        + [
            verdict(str(n), "i", name, value)
            for n in range(3)
            for name, value in (("top", 2), ("huge", 1e308))
        ]
    )
    result = report(ledger.store, Cohort())
    assert (result.weakest_stage, result.metrics["own"].best) == ("answer", 2)
    assert result.metrics["top"].low < 1
    assert result.metrics["huge"].value is None
