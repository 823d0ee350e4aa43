"""Draws the panels as Grafana dashboards."""

from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, stat, statushistory, table, timeseries
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model

from loopledger.dashboards.grafana.source import NAME, SOURCE, Query, as_json
from loopledger.dashboards.grafana.variables import SCOPE, variables_in
from loopledger.dashboards.panels import BOARDS, COLUMNS, Board, Column, Panel

_UNITS = {
    "count": "locale",
    "percent": "percentunit",
    "share": "none",
    "score": "none",
    "seconds": "s",
    "usd": "currencyUSD",
    "time": "dateTimeAsIso",
}
_DECIMALS = {"percent": 1, "share": 2, "score": 2}
_TONES = {"bad": "#d55e00", "middling": "#e69f00", "good": "#0072b2", "": "#8a94a0"}
# One hue that darkens, so that it reads without colour vision.
_HEAT = ((None, "#f3f1ee"), (0.02, "#fcdcc8"), (0.1, "#f7ab85"), (0.25, "#e4683f"), (0.5, "#a82810"))
_BUCKETS = 48
_FILTERS = "${__url_time_range}&${project:queryparam}&${label:queryparam}"


def dashboards() -> dict[str, dict[str, Any]]:
    return {board.name: as_json(_dashboard(board)) for board in BOARDS}


def _dashboard(board: Board) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("loopledger").type(model.DashboardLinkType.DASHBOARDS).tags([NAME])
    built = (
        dashboard.Dashboard(board.title)
        .uid(f"{NAME}-{board.name}")
        .description(board.description)
        .tags([NAME])
        .time("now-24h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .variables(list(variables_in(" ".join(SCOPE.sql(panel.sql) for panel in board.panels))))
    )
    row_is_open = False
    for number, (panel, after) in enumerate(zip(board.panels, [*board.panels[1:], None], strict=True), 1):
        half = not panel.wide and (row_is_open or (after is not None and not after.wide))
        row_is_open = half and not row_is_open
        drawn = _chart(panel) if panel.shape in ("heatmap", "lines") else _rows(panel)
        drawn.id(number).title(panel.title).description(panel.description).datasource(SOURCE)
        built.with_panel(
            drawn.span(12 if half else 24).height(4 if panel.shape in ("finding", "stats") else 10)
        )
    return built


def _chart(panel: Panel) -> statushistory.Panel | timeseries.Panel:
    (measure,) = panel.columns
    # Grafana sorts series by their labels, hence `position`. It joins across an interval that has no row.
    sql = (
        "SELECT bucket AS time, leftPad(toString(ranked), 3, '0') AS position, series, value FROM (\n"
        f"SELECT position AS ranked, toString(series) AS series, bucket, toNullable(toFloat64({measure})) AS value FROM (\n"
        f"{SCOPE.sql(panel.sql)}\n"
        ") ORDER BY ranked, series, bucket WITH FILL TO $__toTime STEP $__interval_s\n"
        ") ORDER BY time"
    )
    chart: statushistory.Panel | timeseries.Panel
    if panel.shape == "heatmap":
        steps = [model.Threshold(value, color) for value, color in _HEAT]
        chart = (
            statushistory.Panel()
            .show_value(look.VisibilityMode.NEVER)
            .col_width(0.95)
            .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
            .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
            .data_links([_link("stage", "__field.labels.series")])
        )
    else:
        chart = (
            timeseries.Panel().span_nulls(False).show_points(look.VisibilityMode.ALWAYS).point_size(3).min(0)
        )
    legend = common.VizLegendOptions().show_legend(True).display_mode(look.LegendDisplayMode.LIST)
    chart.with_target(Query(sql, over_time=True)).max_data_points(_BUCKETS).interval("1s")
    chart.legend(legend.placement(look.LegendPlacement.BOTTOM)).display_name("${__field.labels.series}")
    return chart.unit(_UNITS[COLUMNS[measure].unit]).no_value(panel.empty)


def _rows(panel: Panel) -> stat.Panel | table.Panel:
    drawn: stat.Panel | table.Panel
    if panel.shape == "stats":
        every_field = common.ReduceDataOptions().calcs(["lastNotNull"]).fields("/.*/")
        drawn = stat.Panel().reduce_options(every_field).text_mode(look.BigValueTextMode.VALUE_AND_NAME)
        drawn.color_mode(look.BigValueColorMode.NONE).graph_mode(look.BigValueGraphMode.NONE)
    else:
        drawn = table.Panel().show_header(True)
    selected = []
    for name in panel.columns:
        column = COLUMNS[name]
        selected.append(f'{name} AS "{column.title}"')
        drawn.override_by_name(column.title, _properties(column, in_table=panel.shape == "table"))
        if column.estimate:
            scale, sign = (100, "%") if column.unit == "percent" else (1, "")
            low, high = (
                f"round({scale} * {name}_{end}, {_DECIMALS[column.unit]})" for end in ("low", "high")
            )
            selected.append(f"""concat({low}, ' to ', {high}, '{sign}') AS "{column.title}, 95% interval\"""")
            drawn.override_by_name(
                f"{column.title}, 95% interval", [model.DynamicConfigValue("noValue", "–")]
            )
    sql = f"SELECT {', '.join(selected)} FROM (\n{SCOPE.sql(panel.sql)}\n)"
    return drawn.with_target(Query(sql)).no_value(panel.empty)


def _properties(column: Column, in_table: bool) -> list[model.DynamicConfigValue]:
    # With the unit `string`, Grafana does not read a long id as a number and round it.
    properties: dict[str, object] = {"unit": _UNITS.get(column.unit, "string"), "noValue": "–"}
    if column.unit in _DECIMALS:
        properties["decimals"] = _DECIMALS[column.unit]
    if in_table and column.unit == "percent" and column.tone:
        properties["custom.cellOptions"] = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
        properties |= {"min": 0, "max": 1, "color": {"mode": "fixed", "fixedColor": _TONES[column.tone]}}
    if column.unit in ("prose", "code"):
        properties |= {"custom.wrapText": True, "custom.minWidth": 400}
    if column.opens:
        properties["links"] = [_link(column.opens, "__value.raw").build()]
    return [model.DynamicConfigValue(key, value) for key, value in properties.items()]


def _link(variable: str, value: str) -> dashboard.DashboardLink:
    title = "Open the run" if variable == "run" else "Show the failing iterations"
    url = f"/d/{NAME}-suites?{_FILTERS}&var-{variable}=${{{value}:percentencode}}"
    return dashboard.DashboardLink(title).url(url)
