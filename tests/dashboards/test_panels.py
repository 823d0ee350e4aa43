"""The panels' numbers, on a filled ledger."""

from datetime import timedelta

import pytest

from loopledger.analysis.cohort import Cohort
from loopledger.analysis.intervals import wilson
from loopledger.analysis.report import report
from loopledger.dashboards.choices import overview
from loopledger.dashboards.panels import COLUMNS, PANELS
from loopledger.dashboards.scope import Focus, scope_of
from tests.support.boards import BROKEN_SUITE, MARKUP, NOW, QUOTES
from tests.support.data import ROOT
from tests.support.docs import blocks

COHORTS = [
    Cohort(),
    Cohort(labels={"version": "v2", "region": "r1"}, kind="continuation", since=NOW - timedelta(hours=6)),
    Cohort("shop"),
]
ONE_BUCKET = timedelta(days=36500)


@pytest.fixture(scope="module")
def rows(filled):
    def of(panel, cohort=COHORTS[0], **choices):
        return filled.records(scope_of(cohort, **choices).sql(PANELS[panel].sql))

    return of


def assert_same(row, name, estimate):
    assert row[name] == pytest.approx(estimate.value, abs=1e-6)
    if estimate.value is not None and row[f"{name}_low"] is not None:
        assert 0 <= row[f"{name}_low"] <= row[name] <= row[f"{name}_high"]


@pytest.mark.parametrize("cohort", COHORTS, ids=str)
def test_stages_agree_with_report(filled, rows, cohort):
    stages = report(filled.store, cohort).stages
    first, heat, means = (
        rows(name, cohort, step=ONE_BUCKET) for name in ("first_failing", "stage_heat", "stage_means")
    )
    assert len(stages) >= 4
    for stage, own, cell, mean in zip(stages, first, heat, means, strict=True):
        assert stage.stage == own["stage"] == cell["series"] == mean["series"]
        assert (own["n"], mean["n"]) == (stage.own_rate.n, stage.mean.n)
        assert_same(own, "own_rate", stage.own_rate)
        assert_same(cell, "hard_fail_rate", stage.hard_fail_rate)
        assert_same(mean, "quality", stage.mean)
        assert own["inherited_rate"] * own["n"] == pytest.approx(stage.inherited)


@pytest.mark.parametrize("cohort", COHORTS, ids=str)
def test_every_quality_metric_is_in_one_table_and_agrees_with_report(filled, rows, cohort):
    metrics = report(filled.store, cohort).metrics
    listed = [row for name in ("suites", "gold", "gates") for row in rows(name, cohort)]
    wanted = [name for name, each in metrics.items() if each.n and each.layer in ("judge", "gold", "gate")]
    assert sorted(row["metric"] for row in listed) == sorted(wanted)
    for row in listed:
        metric = metrics[row["metric"]]
        assert (row["n"], row.get("unknown", metric.unknown)) == (metric.n, metric.unknown)
        assert_same(row, "score", metric)
        assert_same(row, "hard_fail_rate", metric.hard_fail_rate)
        if "zeros" in row:
            assert row["zeros"] + row["ones"] + row["twos"] == pytest.approx(1)
            assert row["ones"] + 2 * row["twos"] == pytest.approx(metric.value)


def test_kinds_and_versions_agree_with_report(filled, rows):
    stages = {stage.stage: stage for stage in report(filled.store, Cohort()).stages}
    for row in rows("by_kind", Cohort(kind="initial")):
        assert_same(row, "hard_fail_rate", stages[row["stage"]].by_kind[row["kind"]].hard_fail_rate)
    assert [row["version"] for row in rows("by_version")] == ["v1", "v2"] * 6
    newer = report(filled.store, Cohort(labels={"version": "v2"})).stages
    for row, stage in zip(rows("by_version")[1::2], newer, strict=True):
        assert_same(row, "quality", stage.mean)
    assert {row["version"] for row in rows("by_version", by="region")} == {"r0", "r1"}


def test_continuations_agree_with_report(filled, rows):
    metrics = report(filled.store, Cohort()).metrics
    for panel, column, names in (
        ("usable", "usable", ["usable_first_response_rate", "usable_continuation_response_rate"]),
        ("update_and_input", "score", ["continuation_input_judge_score", "continuation_update_judge_score"]),
    ):
        for row, name in zip(rows(panel, step=ONE_BUCKET), names, strict=True):
            assert_same(row, column, metrics[name])
    rates = rows("continuation_rates")
    assert len(rates) == 5
    for row in rates:
        assert_same(row, "rate", metrics[row["name"]])
    suites = rows("continuation_suites")
    assert [row["metric"].split("_")[0] for row in suites] == ["continuation"] * 4
    for row in suites:
        assert_same(row, "score", metrics[row["metric"]])


def test_counts_agree_with_report_and_the_views(filled, rows):
    counts = report(filled.store, Cohort()).counts
    (headline,), (states,) = rows("headline"), rows("states")
    assert (headline["iterations"], headline["errored"]) == (counts.iterations, counts.errored) == (326, 1)
    assert headline["unscored_rate"] == counts.unscored / counts.complete > 0
    assert (states["still_open"], states["incomplete"]) == (counts.open, counts.incomplete) == (1, 1)
    rated = "iterations WHERE project = 'default' AND state = 'complete' AND status = 'ok' AND unscored = 0"
    assert headline["failing"] == filled.value(f"SELECT avg(hard_fails > 0) FROM {rated}")
    assert headline["passed_rate"] == filled.value("SELECT avg(passed) FROM runs WHERE project = 'default'")
    by_number = filled.rows(
        f"SELECT toString(number), count(), avg(hard_fails > 0) FROM {rated} GROUP BY 1 ORDER BY 1"
    )
    assert [[row["iteration"], row["n"], row["hard_fail_rate"]] for row in rows("by_number")] == by_number
    causes = filled.rows("SELECT cause, count() FROM failures WHERE project = 'default' GROUP BY cause")
    assert {row["cause"]: row["failures"] for row in rows("causes")} == dict(causes)


def test_an_interval_counts_each_run_once(rows):
    (row,) = (row for row in rows("suites") if row["metric"] == BROKEN_SUITE)
    assert row["n"] == 215
    expected = wilson(row["hard_fail_rate"], 108)
    assert (row["hard_fail_rate_low"], row["hard_fail_rate_high"]) == pytest.approx(expected, abs=1e-4)


def test_spend_leaves_an_unknown_price_unknown(rows):
    found = [(row["source"], row["calls"], row["cost"], row["unpriced"]) for row in rows("spend_by_model")]
    assert found == [("runtime", 216, 0.864, 0), ("runtime", 108, None, 108), ("judge", 40, 0.4, 0)]
    assert [row["cost"] for row in rows("spend", step=ONE_BUCKET)] == [0.864, 0.4]


def test_the_gates_and_ladder_of_a_users_own_stages(rows):
    shop = Cohort("shop")
    assert [row["stage"] for row in rows("first_failing", shop)] == ["plan", "pay", "reply", MARKUP]
    ladder = [(row["stage"], row["state"], row["passes"], row["run_id"]) for row in rows("ladder", shop)]
    assert ladder == [("plan", "promoted", "8, needs 5", ""), ("pay", "climbing", "5, needs 10", MARKUP)]
    assert [row["hard_fail_rate"] for row in rows("gates", Cohort("shop", {"team": QUOTES}))] == [0, 1]


@pytest.mark.parametrize(
    ("focus", "source"),
    [
        (Focus(), "scores WHERE hard_fail AND status = 'ok'"),
        (Focus(stage="retrieval"), "scores WHERE hard_fail AND status = 'ok' AND stage = 'retrieval'"),
        (
            Focus(metric=BROKEN_SUITE),
            f"scores WHERE hard_fail AND status = 'ok' AND metric = '{BROKEN_SUITE}'",
        ),
        (Focus(cause="harness"), "failures WHERE cause = 'harness'"),
    ],
)
def test_failing_iterations_are_the_newest_behind_a_name(filled, rows, focus, source):
    newest = f"SELECT DISTINCT time, run_id FROM {source} AND project = 'default' ORDER BY time DESC LIMIT 50"
    listed = rows("failing", focus=focus)
    assert listed and [[row["time"], row["run_id"]] for row in listed] == filled.rows(newest)
    assert all(row["explanation"] for row in listed)


def test_no_data_gives_no_row(rows):
    nowhere = Cohort("nowhere", until=NOW - timedelta(days=1))
    assert {name: found for name in PANELS if (found := rows(name, nowhere))} == {}


def test_the_overview_offers_the_labels_of_the_period_and_the_two_newest_versions(filled):
    seen = overview(filled.store, Cohort())
    assert (seen.projects, seen.versions) == (["default", "shop"], ["version=v1", "version=v2"])
    assert seen.step_ms == 2 * 3600 * 1000
    lately = overview(filled.store, Cohort(since=NOW - timedelta(hours=2)))
    assert (sorted(lately.labels), lately.versions) == (["region=r0", "region=r1", "version=v2"], [])


def test_every_column_is_used_and_every_panel_is_in_the_manual():
    assert {name for panel in PANELS.values() for name in panel.columns} == set(COLUMNS)
    manual = (ROOT / "docs/dashboards.md").read_text("utf-8")
    assert [panel.title for panel in PANELS.values() if panel.title not in manual] == []


def test_the_manuals_example(filled):
    (example,), names = blocks("docs/dashboards.md", "python"), {}
    exec(example, names)
    assert filled.records(names["statement"])[0]["stage"] == "query_structuring"
