"""The dashboards' variables, and how they enter SQL."""

from collections.abc import Iterator
from dataclasses import replace

from grafana_foundation_sdk.builders.dashboard import CustomVariable, QueryVariable, TextBoxVariable
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models.dashboard import VariableModel, VariableOption, VariableRefresh

from loopledger.dashboards.choices import LABELS, PROJECTS
from loopledger.dashboards.grafana.source import SOURCE
from loopledger.dashboards.scope import ANY, VERSION_LABEL, Scope
from loopledger.evaluators.triage.causes import CAUSES

_ALL = VariableOption(text="All", value="$__all")


def _value(name: str) -> str:
    """Grafana's SQL formats leave backslashes alone, so a value could end its own string. This one cannot."""
    return f"decodeURLComponent('${{{name}:percentencode}}')"


_LABEL = _value("label")
_KEY, _LABEL_VALUE = f"substringIndex({_LABEL}, '=', 1)", f"substring({_LABEL}, position({_LABEL}, '=') + 1)"

SCOPE = Scope(
    project=_value("project"),
    labels=f"({_LABEL} = '{ANY}' OR labels[{_KEY}] = {_LABEL_VALUE})",
    kind=f"({_value('kind')} = '{ANY}' OR kind = {_value('kind')})",
    period="($__timeFilter_ms(time))",
    bucket="$__timeInterval(time)",
    **{name: _value(name) for name in ("by", "stage", "metric", "cause", "run")},
)


def _queried(name: str, label: str, sql: str) -> QueryVariable:
    sql = replace(SCOPE, labels="1", kind="1").sql(sql)
    variable = QueryVariable(name).label(label).datasource(SOURCE).query(sql)
    return variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def _or_all(variable: QueryVariable | CustomVariable) -> Builder[VariableModel]:
    return variable.include_all(True).all_value(ANY).current(_ALL)


def _typed(name: str, label: str, default: str) -> TextBoxVariable:
    current = VariableOption(text=default, value=default)
    return TextBoxVariable(name).label(label).default_value(default).current(current)


def variables_in(sql: str) -> Iterator[Builder[VariableModel]]:
    """Those that a dashboard's queries use."""
    stages = "SELECT DISTINCT {stage_name} AS name FROM stage_scores AS s WHERE {cohort} ORDER BY name"
    metrics = "SELECT DISTINCT metric FROM scores WHERE {cohort} AND floor IS NOT NULL ORDER BY metric"
    for variable in (
        _queried("project", "Project", PROJECTS),
        _or_all(CustomVariable("kind").label("Kind").values("initial,continuation")),
        _or_all(_queried("label", "Label", LABELS)),
        _typed("by", "Compare by", VERSION_LABEL),
        _or_all(_queried("stage", "Failing stage", stages)),
        _or_all(_queried("metric", "Failing suite", metrics)),
        _or_all(CustomVariable("cause").label("Cause").values(",".join(CAUSES))),
        _typed("run", "Run", ""),
    ):
        if _value(variable.build().name) in sql:
            yield variable
