"""Turns a panel's SQL into a statement, for one choice of filters."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import timedelta

from loopledger.analysis.cohort import RAN_TO_ITS_END, Cohort
from loopledger.analysis.subjects import ABANDONED
from loopledger.dashboards.panels import FOLDER, PANELS
from loopledger.evaluators.triage.causes import USUAL_FIX
from loopledger.ledger.store import literal

ANY = "*"  # as a stage, metric or cause: no choice is made
NO_STAGE = "(no stage)"
VERSION_LABEL = "version"

# A placeholder that a file of its own fills in.
_FRAGMENTS = {path.stem: path.read_text("utf-8").strip() for path in FOLDER.glob("*.sql")}
_USUAL_FIX = f"transform(cause, {literal(list(USUAL_FIX))}, {literal(list(USUAL_FIX.values()))}, '')"


@dataclass(frozen=True)
class Focus:
    """What a click has narrowed the failing iterations to."""

    stage: str = ANY
    metric: str = ANY
    cause: str = ANY
    run: str = ""


@dataclass(frozen=True)
class Scope:
    """Pieces of SQL. The page makes them of literals, and Grafana of its variables and macros."""

    project: str  # a value
    labels: str  # a condition
    kind: str  # a condition
    period: str  # a condition on `time`
    bucket: str  # `time`, rounded down
    by: str  # the label whose values stand side by side
    stage: str  # this and the rest are the values of a `Focus`
    metric: str
    cause: str
    run: str

    def sql(self, template: str) -> str:
        every_kind = f"project = {self.project} AND {self.labels} AND {self.period}"
        cohort = f"{every_kind} AND {self.kind}"
        pieces = vars(self) | {
            "cohort": cohort,
            "every_kind": every_kind,
            "rated": f"{cohort} AND {RAN_TO_ITS_END}",
            "rated_of_every_kind": f"{every_kind} AND {RAN_TO_ITS_END}",
            "ran_to_its_end": RAN_TO_ITS_END,
            "iteration_rows": "subjects FINAL WHERE iteration_id != '' AND state != 'removed'",
            "abandoned": ABANDONED,
            "failed": "if(unscored = 0 AND hasAny(stages.hard_fail, [true, false]), hard_fails > 0, NULL)",
            "stage_name": f"if(s.stage = '', '{NO_STAGE}', s.stage)",
            "stage_position": "if(has(stage_order, stage), indexOf(stage_order, stage), 999)",
            "usual_fix": _USUAL_FIX,
            "runs": "uniqCombined(14)(cityHash64(run_id))",
            "rate": _Macro(_rate),
            "mean": _Macro(_mean),
        }
        fragments = {name: fragment.format_map(pieces) for name, fragment in _FRAGMENTS.items()}
        return template.strip().format_map(pieces | fragments)


@dataclass(frozen=True)
class _Macro:
    """`{rate:NAME=EXPRESSION}` gives the columns NAME, NAME_low and NAME_high. It needs the alias `runs`."""

    expand: Callable[[str, str], str]

    def __format__(self, argument: str) -> str:
        return self.expand(*argument.split("=", 1))


def _average(expression: str) -> str:
    """Null without a value. The sum and the count are shared with other columns, which `avg` is not."""
    return f"sum({expression}) / nullIf(count({expression}), 0)"


# The iterations of a run tend to fail together, so an interval counts each run once. That errs on the wide
# side, and needs no grouping by run.
def _rate(name: str, expression: str) -> str:
    """Wilson's interval."""
    size = f"least(runs, count({expression}))"
    half = f"1.96 * sqrt({size} * {name} * (1 - {name}) + 0.9604)"
    low, high = (f"round(({size} * {name} + 1.9208 {sign} {half}) / ({size} + 3.8416), 4)" for sign in "-+")
    return f"{_average(expression)} AS {name},\n    abs({low}) AS {name}_low,\n    {high} AS {name}_high"


def _mean(name: str, expression: str) -> str:
    """The normal interval, where enough runs differ. Rounded, since a sum of floats depends on its order."""
    half = f"1.96 * sqrt(varSamp({expression}) / runs)"
    least, most = f"min({expression})", f"max({expression})"
    known = f"least(runs, count({expression})) >= 10 AND {least} < {most}"
    return (
        f"round({_average(expression)}, 6) AS {name},\n"
        f"    if({known}, round(greatest({name} - {half}, {least}), 4), NULL) AS {name}_low,\n"
        f"    if({known}, round(least({name} + {half}, {most}), 4), NULL) AS {name}_high"
    )


def scope_of(
    cohort: Cohort, step: timedelta = timedelta(hours=1), by: str = VERSION_LABEL, focus: Focus | None = None
) -> Scope:
    labels = [f"labels[{literal(key)}] = {literal(value)}" for key, value in cohort.labels.items()]
    ends = ((">=", cohort.since), ("<", cohort.until))
    step_ms = step // timedelta(milliseconds=1)
    bucket_ms = f"intDiv(toUnixTimestamp64Milli(time), {step_ms}) * {step_ms}"
    return Scope(
        project=literal(cohort.project),
        labels=" AND ".join(labels) or "1",
        kind=f"kind = {literal(cohort.kind)}" if cohort.kind else "1",
        period=" AND ".join(f"time {test} {literal(moment)}" for test, moment in ends if moment) or "1",
        bucket=f"fromUnixTimestamp64Milli({bucket_ms}, 'UTC')",
        by=literal(by),
        **{name: literal(value) for name, value in asdict(focus or Focus()).items()},
    )


def panel_queries(cohort: Cohort, step: timedelta = timedelta(hours=1)) -> dict[str, str]:
    """Every panel's statement, by the panel's name."""
    scope = scope_of(cohort, step)
    return {name: scope.sql(panel.sql) for name, panel in PANELS.items()}
