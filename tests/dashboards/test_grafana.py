"""What Grafana gets: valid by its schemas, and with queries that give the page's numbers."""

import json
import re
from datetime import datetime, timedelta
from itertools import pairwise

import jsonschema
import pytest

from loopledger.analysis.cohort import Cohort
from loopledger.dashboards.grafana.alerts import rule_group
from loopledger.dashboards.grafana.boards import dashboards
from loopledger.dashboards.panels import COLUMNS, PANELS
from loopledger.dashboards.scope import Focus, scope_of
from tests.support.boards import BIG_INTEGERS, MARKUP, NOW, QUOTES
from tests.support.data import shared
from tests.support.grafana import expand

DASHBOARDS = dashboards()
DRAWN = {panel["title"]: (board, panel) for board in DASHBOARDS.values() for panel in board["panels"]}
SINCE, UNTIL = NOW - timedelta(hours=12), NOW + timedelta(hours=1)


def query(ledger, board, sql, since=SINCE, **chosen):
    """Variables that are not chosen have their defaults. One that the dashboard lacks is an error."""
    variables = {}
    for each in board["templating"]["list"]:
        default = each.get("allValue") or each.get("current", {"value": "default"})["value"]
        variables[each["name"]] = chosen.get(each["name"], default)
    return ledger.records(expand(sql, since, UNTIL, variables=variables))


def drawn(ledger, name, **chosen):
    board, panel = DRAWN[PANELS[name].title]
    return query(ledger, board, panel["targets"][0]["rawSql"], **chosen)


def test_dashboards_and_alerts_are_valid_by_grafanas_schemas():
    board_schema, alert_schema = (
        json.loads(shared(f"grafana/{name}.jsonschema.json").read_text())
        for name in ("dashboard", "alerting")
    )
    for board in DASHBOARDS.values():
        jsonschema.validate(board, board_schema)
    jsonschema.validate(rule_group(), alert_schema | {"$ref": "#/definitions/RuleGroup"})


def test_panels_fill_their_rows_without_overlap():
    assert len(DRAWN) == len(PANELS)
    for board in DASHBOARDS.values():
        cells = [
            (x, y)
            for at in (panel["gridPos"] for panel in board["panels"])
            for x in range(at["x"], at["x"] + at["w"])
            for y in range(at["y"], at["y"] + at["h"])
        ]
        assert len(cells) == len(set(cells)) == 24 * (max(y for _, y in cells) + 1)


@pytest.mark.parametrize("name", PANELS)
def test_a_panel_has_the_numbers_of_the_page(filled, name):
    panel, in_shop = PANELS[name], name in ("gates", "ladder", "run_scores", "run_effects")
    chosen = {"project": "shop", "run": MARKUP} if in_shop else {"label": "region=r1", "kind": "continuation"}
    cohort = Cohort("shop") if in_shop else Cohort("default", {"region": "r1"}, "continuation", SINCE, UNTIL)
    expected = filled.records(scope_of(cohort, focus=Focus(run=MARKUP)).sql(panel.sql))
    rows = drawn(filled, name, **chosen)
    assert expected
    if panel.shape in ("heatmap", "lines"):
        assert list(rows[0]) == ["time", "position", "series", "value"]
        assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
        points = {(row["time"][:19], row["series"]): row["value"] for row in rows if row["value"] is not None}
        assert points == {(row["bucket"][:19], row["series"]): row[panel.columns[0]] for row in expected}
        return
    for row, wanted in zip(rows, expected, strict=True):
        values = [value for title, value in row.items() if not title.endswith("95% interval")]
        for column, value in zip(panel.columns, values, strict=True):
            factor, near = (100, 0.051) if COLUMNS[column].unit == "percent" else (1, 0.0051)
            exact = wanted[column]
            assert value == (
                pytest.approx(factor * exact, abs=near) if isinstance(exact, int | float) else exact
            )
    settings = DRAWN[panel.title][1]["fieldConfig"]
    named = [title for each in settings["overrides"] for title in each["matcher"]["options"]["names"]]
    named += [
        re.search(r'fields\["(.*)"\]', link["url"])[1] for link in settings["defaults"].get("links", [])
    ]
    assert set(named) <= set(rows[0])


def test_an_hour_without_data_is_null(filled):
    rows = drawn(filled, "stage_heat", since=NOW - timedelta(days=1))
    own = [row for row in rows if row["series"] == "retrieval"]
    times = [datetime.fromisoformat(row["time"]) for row in own]
    assert {after - before for before, after in pairwise(times)} == {timedelta(hours=1)}
    assert None in [row["value"] for row in own[1:-3]]
    order = [series for _, series in sorted({(row["position"], row["series"]) for row in rows})]
    assert order[:3] == ["query_structuring", "observation_resolution", "retrieval"]


def test_variables_offer_the_users_own_names_and_each_can_be_chosen(filled):
    board = DASHBOARDS["suites"]
    offered = {
        each["name"]: [
            next(iter(row.values())) for row in query(filled, board, each["query"], project="shop")
        ]
        for each in board["templating"]["list"]
        if each["type"] == "query"
    }
    assert offered == {
        "project": ["default", "shop"],
        "label": [f"team={QUOTES}", "team=pay"],
        "stage": [MARKUP, "pay", "plan", "reply"],
        "metric": [MARKUP, "charges_once", "looks_up", "polite"],
    }
    for chosen in ({"label": f"team={QUOTES}"}, {"stage": MARKUP}, {"metric": MARKUP}):
        assert [row["Run"] for row in drawn(filled, "failing", project="shop", **chosen)] == [MARKUP]


@pytest.mark.parametrize("value", ["x' OR 1=1 OR '", "\\') OR 1=1 --", ["shop", "') OR 1=1 --"]])
def test_a_variable_is_only_ever_a_value(filled, value):
    for name in ("project", "kind", "label", "stage", "metric", "cause"):
        assert drawn(filled, "failing", **{name: value}) == []
    assert drawn(filled, "run_scores", run=value) == drawn(filled, "by_version", by=value) == []


def test_long_integers_reach_grafana_as_text(filled):
    call = drawn(filled, "run_effects", project="shop", run="order-1")[1]
    assert json.loads(call["Arguments"])["ids"] == list(BIG_INTEGERS)
    assert "unit" not in DRAWN[PANELS["run_effects"].title][1]["fieldConfig"]["defaults"]


def test_links_lead_to_variables_that_exist():
    known = {each["name"] for each in DASHBOARDS["suites"]["templating"]["list"]}
    links = [
        (board, link["url"])
        for board, panel in DRAWN.values()
        for link in panel["fieldConfig"]["defaults"].get("links", [])
    ]
    assert (
        {re.search(r"var-(\w+)=", url)[1] for _, url in links} == {"stage", "metric", "cause", "run"} <= known
    )
    for board, url in links:
        assert url.startswith(f"/d/{DASHBOARDS['suites']['uid']}?")
        assert set(re.findall(r"(\w+):queryparam", url)) <= {
            each["name"] for each in board["templating"]["list"]
        }
