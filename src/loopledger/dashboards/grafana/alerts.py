"""The alert rules of boards/alerts.yaml, as one Grafana rule group."""

from typing import Any

import msgspec
from grafana_foundation_sdk.builders import alerting, expr
from grafana_foundation_sdk.models.alerting import RelativeTimeRange
from grafana_foundation_sdk.models.common import DataSourceRef
from msgspec import Struct

from loopledger.dashboards.grafana.source import NAME, Query, as_json
from loopledger.dashboards.grafana.variables import SCOPE
from loopledger.dashboards.panels import BOARDS, FOLDER

_EXPRESSIONS = "__expr__"


class Alert(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    summary: str
    panel: str  # where its link leads
    sql: str
    minutes: int = 10  # the span of `{period}`
    pending: str = "0s"
    above: float | None = None
    below: float | None = None


ALERTS = msgspec.yaml.decode((FOLDER / "alerts.yaml").read_bytes(), type=tuple[Alert, ...])


def rule_group() -> dict[str, Any]:
    """In the form that the API takes."""
    return as_json(alerting.RuleGroup(NAME).folder_uid(NAME).interval(60).rules(list(map(_rule, ALERTS))))


def _rule(alert: Alert) -> alerting.Rule:
    evaluator = expr.ExprTypeThresholdConditionsEvaluator().type("lt" if alert.above is None else "gt")
    evaluator.params([limit for limit in (alert.above, alert.below) if limit is not None])
    threshold = (
        expr.TypeThreshold()
        .ref_id("B")
        .datasource(DataSourceRef(type_val=_EXPRESSIONS, uid=_EXPRESSIONS))
        .expression("A")
        .conditions([expr.ExprTypeThresholdConditions().evaluator(evaluator)])
    )
    query = alerting.Query("A").datasource_uid(NAME).model(Query(SCOPE.sql(alert.sql)))
    (link,) = (
        {"__dashboardUid__": f"{NAME}-{board.name}", "__panelId__": str(number)}
        for board in BOARDS
        for number, panel in enumerate(board.panels, 1)
        if panel.name == alert.panel
    )
    return (
        alerting.Rule(alert.title)
        .uid(f"{NAME}-{alert.name}")
        .org_id(1)
        .folder_uid(NAME)
        .rule_group(NAME)
        .with_query(query.relative_time_range(RelativeTimeRange(alert.minutes * 60, 0)))
        .with_query(alerting.Query("B").datasource_uid(_EXPRESSIONS).model(threshold))
        .condition("B")
        .for_val(alert.pending)
        .no_data_state("OK")
        .exec_err_state("Error")
        .labels({"source": NAME})
        .annotations({"summary": alert.summary, **link})
    )
