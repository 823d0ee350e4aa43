"""Panels and alerts on ledgers that each test makes for itself."""

import random
from datetime import timedelta

from loopledger.analysis.cohort import Cohort
from loopledger.dashboards.grafana.alerts import rule_group
from loopledger.dashboards.panels import PANELS
from loopledger.dashboards.scope import NO_STAGE, Focus, scope_of
from loopledger.ledger.store import now_us
from tests.support.boards import (
    NOW,
    PROJECT_FILE,
    add_finding,
    add_judge_calls,
    add_lost_range,
    assistant_events,
    shop_events,
)
from tests.support.events import START, iteration, run, step, verdict
from tests.support.grafana import expand
from tests.support.ledger import Ledger


def panel(ledger, name, project="default", **choices):
    return ledger.records(scope_of(Cohort(project), **choices).sql(PANELS[name].sql))


def test_redelivery_changes_no_panel_before_or_after_merges(tmp_path):
    month_end = START.replace(hour=0) - timedelta(hours=3)
    events = [*assistant_events(45, month_end), *(event | {"project": "default"} for event in shop_events())]
    assert len(events) > 1000

    def answers(ledger):
        found = {name: panel(ledger, name, focus=Focus(run="run-003")) for name in PANELS}
        found["run_effects"] = panel(ledger, "run_effects", focus=Focus(run="order-1"))
        for row in found["lag"] + found["rejects"]:  # these tell when something arrived
            row["lag"] = row["time"] = None
        return found

    def deliver(ledger, batches):
        ledger.configure(PROJECT_FILE)
        ledger.store.execute("SYSTEM STOP MERGES")
        for batch in batches:
            ledger.load([b"not an event", *batch])
            add_finding(ledger.store)
            add_judge_calls(ledger.store, 10, errors=2)
            add_lost_range(ledger.store)

    for name in ("once", "thrice"):
        (tmp_path / name).mkdir()
    with Ledger(tmp_path / "once") as ledger:
        deliver(ledger, [events])
        expected = answers(ledger)
    assert all(expected.values())
    copies = events * 3
    random.Random(1).shuffle(copies)
    with Ledger(tmp_path / "thrice") as ledger:
        deliver(ledger, [copies[start::4] for start in range(4)])
        assert ledger.value("SELECT count() FROM subjects") > ledger.value(
            "SELECT count() FROM subjects FINAL"
        )
        assert answers(ledger) == expected
        ledger.store.execute("SYSTEM START MERGES")
        for table in ("event_log", "subjects", "rejected_log", "judge_log", "finding_log", "lost_range_log"):
            ledger.store.execute(f"OPTIMIZE TABLE {table} FINAL")
        assert answers(ledger) == expected


def test_without_a_floor_there_is_no_rate_of_hard_fails(ledger):
    ledger.load([*iteration("r", "i", step("draft")), verdict("r", "i", "tone", 0.25, stage="draft")])
    assert panel(ledger, "headline")[0]["failing"] is None
    assert panel(ledger, "stage_heat") == panel(ledger, "passing_by_kind") == []
    (suite,) = panel(ledger, "suites")
    assert [suite[name] for name in ("score", "score_low", "hard_fail_rate", "zeros")] == [
        0.25,
        None,
        None,
        None,
    ]


def test_stages_that_no_file_names_take_the_order_of_their_steps(ledger):
    stages = ["think", "retrieval", "act"]
    scores = [verdict("r", "i", f"{stage}_ok", 1, stage=stage, floor=1) for stage in stages]
    ledger.load([*run("r", iteration("r", "i", *map(step, stages))), *scores, verdict("r", "", "reward", 0)])
    assert [row["stage"] for row in panel(ledger, "first_failing")] == [*stages, NO_STAGE]
    (failing,) = panel(ledger, "failing", focus=Focus(stage=NO_STAGE))
    assert (failing["iteration"], failing["explanation"]) == ("whole run", "reward = 0")


def test_clusters_take_in_abandoned_iterations_and_what_variant_runs_show(ledger):
    def trial(run_id, reward, **labels):
        events = run(run_id, iteration(run_id, "i", step("act")), case_id="refund", labels=labels)
        return [*events, verdict(run_id, "", "reward", reward)]

    def clusters():
        return {row["cause"]: row["failures"] for row in panel(ledger, "causes")}

    ledger.configure("abandon_after: 0.001s")
    ledger.load([*trial("plain", 0), *iteration("hung", "i", step("act"))[:2]])
    assert clusters() == {"harness": 1, "needs_review": 1}
    assert panel(ledger, "headline")[0]["abandoned"] == panel(ledger, "states")[0]["abandoned"] == 1
    ledger.load([*trial("reworded", 1, variant="prompt"), *trial("cheap", 0, variant="cheaper_model")])
    assert clusters() == {"harness": 1, "prompt": 1}


def firing(ledger):
    """The labels of each alert whose value is past its threshold, by the rule's title."""
    found, now = {}, NOW + timedelta(minutes=1)
    for rule in rule_group()["rules"]:
        query, threshold = rule["data"]
        sql = expand(
            query["model"]["rawSql"], now - timedelta(seconds=query["relativeTimeRange"]["from"]), now
        )
        evaluator = threshold["model"]["conditions"][0]["evaluator"]
        for row in ledger.records(sql):
            excess = row.pop("value") - evaluator["params"][0]
            assert all(isinstance(label, str) for label in row.values()), "Grafana takes one number a row"
            if excess > 0 if evaluator["type"] == "gt" else excess < 0:
                found.setdefault(rule["title"], []).append(row)
    return found


def test_alerts_are_quiet_until_their_trouble_comes(ledger):
    assert firing(ledger) == {}
    events = assistant_events(120, NOW - timedelta(minutes=45), timedelta(seconds=20))
    ledger.load([event for event in events if event["run_id"] < "run-060"])
    add_finding(ledger.store, at=NOW - timedelta(hours=2))
    add_finding(ledger.store, "recovered", NOW - timedelta(hours=1))
    add_judge_calls(ledger.store, 3, errors=1)
    add_lost_range(ledger.store, NOW - timedelta(days=2))
    assert firing(ledger) == {}
    ledger.load(events)
    add_finding(ledger.store)
    add_judge_calls(ledger.store, 30, errors=10, at=NOW)
    add_lost_range(ledger.store)
    assert firing(ledger) == {
        "Stage degraded": [
            {"project": "default", "stage": "frame_update", "finding": "frame_update degraded"}
        ],
        "Usable continuation rate low": [{"project": "default"}],
        "Judge errors": [{"project": "default"}],
        "Events expired unread": [{"topic": "events"}],
    }


def test_the_pipeline_is_stalled_when_events_wait_or_steady_traffic_stops(ledger):
    def arrive(*minutes_ago):
        rows = [(f"r{ago}", now_us() - ago * 60_000_000) for ago in minutes_ago]
        ledger.store.insert("event_log", ("run_id", "received_us"), rows)

    def problems():
        return [row["problem"] for row in firing(ledger).get("Pipeline stalled", [])]

    arrive(*range(20, 30))
    assert problems() == ["events have waited to be scored"]
    ledger.store.insert("sweep_mark", ["settled_us"], [(now_us() - 300_000_000,)])
    assert problems() == []
    arrive(*range(30, 80))
    assert problems() == ["no event has arrived, after steady traffic"]
    arrive(1)
    assert problems() == []
