"""Draws the panels as Grafana dashboards."""

from collections.abc import Iterator
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, stat, statushistory, timeseries
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model

from loopledger.dashboards.grafana.source import NAME, SOURCE, Query, as_json
from loopledger.dashboards.grafana.variables import SCOPE, variables_in
from loopledger.dashboards.panels import BOARDS, COLUMNS, Board, Column, Panel

_CHART_UNITS = {"percent": "percentunit", "seconds": "s", "usd": "currencyUSD"}
# A factor, digits, and the unit for the title: Grafana's schema admits no unit for a single column.
_FIGURES = {"percent": (100, 1, ", %"), "share": (1, 2, ""), "score": (1, 2, ""), "usd": (1, 4, ", USD")}
_TONES = {"bad": "#d55e00", "middling": "#e69f00", "good": "#0072b2"}
# One hue that darkens, so that it reads without colour vision.
_HEAT = ((None, "#f3f1ee"), (0.05, "#fcdcc8"), (0.15, "#f7ab85"), (0.3, "#e4683f"), (0.5, "#a82810"))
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
        "SELECT bucket AS time, leftPad(toString(place), 3, '0') AS position, series, value FROM (\n"
        "SELECT position AS place, toString(series) AS series, bucket,\n"
        f"    toNullable(toFloat64({measure})) AS value FROM (\n"
        f"{SCOPE.sql(panel.sql)}\n"
        ") ORDER BY place, series, bucket WITH FILL TO $__toTime STEP $__interval_s\n"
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
    return chart.unit(_CHART_UNITS.get(COLUMNS[measure].unit, "none")).no_value(panel.empty)


def _rows(panel: Panel) -> stat.Panel | dashboard.Panel:
    selected = ", ".join(expression for name in panel.columns for expression in _selected(name))
    query = Query(f"SELECT {selected} FROM (\n{SCOPE.sql(panel.sql)}\n)")
    dash = model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NULL, model.ValueMappingResult("–"))
    drawn = _stats() if panel.shape == "stats" else _table(panel)
    return drawn.with_target(query).mappings([model.SpecialValueMap(dash)]).no_value(panel.empty)


def _selected(name: str) -> Iterator[str]:
    """Recorded values stay strings, which Grafana never rounds."""
    column = COLUMNS[name]
    if column.unit not in _FIGURES:
        yield f'{name} AS "{column.title}"'
        return
    factor, digits, _ = _FIGURES[column.unit]
    value, low, high = (f"round({factor} * {name}{end}, {digits})" for end in ("", "_low", "_high"))
    yield f'{value} AS "{_title(column)}"'
    if column.estimate:
        yield f"concat({low}, ' to ', {high}) AS \"{column.title}, 95% interval\""


def _title(column: Column) -> str:
    return column.title + (_FIGURES[column.unit][2] if column.unit in _FIGURES else "")


def _stats() -> stat.Panel:
    return (
        stat.Panel()
        .reduce_options(common.ReduceDataOptions().calcs(["last"]).fields("/.*/"))
        .text_mode(look.BigValueTextMode.VALUE_AND_NAME)
        .color_mode(look.BigValueColorMode.NONE)
        .graph_mode(look.BigValueGraphMode.NONE)
    )


def _table(panel: Panel) -> dashboard.Panel:
    columns = [COLUMNS[name] for name in panel.columns]
    drawn = dashboard.Panel().type("table").options({"showHeader": True}).min(0).max(100)
    drawn.custom({"wrapText": any(column.unit in ("prose", "code") for column in columns), "inspect": True})
    for column in columns:
        if column.unit == "percent" and column.tone:
            bar = {
                "custom.cellOptions": {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"},
                "color": {"mode": "fixed", "fixedColor": _TONES[column.tone]},
            }
            drawn.with_override(
                model.MatcherConfig("byNames", {"mode": "include", "names": [_title(column)]}),
                [model.DynamicConfigValue(*item) for item in bar.items()],
            )
    leading = [column for column in columns if column.opens and not panel.grafana_only]
    return drawn.data_links([_link(each.opens, f'__data.fields["{each.title}"]') for each in leading[-1:]])


def _link(variable: str, value: str) -> dashboard.DashboardLink:
    title = "Open the run" if variable == "run" else "Show the failing iterations"
    url = f"/d/{NAME}-suites?{_FILTERS}&var-{variable}=${{{value}:percentencode}}"
    return dashboard.DashboardLink(title).url(url)
