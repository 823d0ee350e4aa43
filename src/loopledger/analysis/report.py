"""Where quality is lost in one cohort: by stage, then by kind, then by suite."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct, structs

from loopledger.analysis.cohort import RAN_TO_ITS_END, Cohort
from loopledger.analysis.intervals import RATE, Bounds, Estimate
from loopledger.analysis.subjects import ABANDONED, EXPLANATION_CHARS, Subjects
from loopledger.analysis.sums import ALL_KINDS, RUN_KIND, Group, Sums
from loopledger.ledger.definitions import read_activations
from loopledger.ledger.store import Store, literal
from loopledger.schemas.definitions import Definition
from loopledger.schemas.scores import UNKNOWN

Summary = TypeVar("Summary", "MetricSummary", "StageSummary")

PLACING_ROWS = 5_000


class Counts(Struct):
    runs: int
    iterations: int
    complete: int
    open: int
    incomplete: int
    abandoned: int
    errored: int  # complete, but ended in error or cancelled, and so left out of every rate
    unscored: int  # have a score that is skipped, in error or still owed
    errored_runs: int


class MetricSummary(Estimate, frozen=True):
    stage: str = ""
    layer: str = ""  # or `composite`
    best: float | None = None
    hard_fails: int = 0
    hard_fail_rate: Estimate = Estimate()  # empty where the metric has no floor
    unknown: int = 0  # skipped or in error; on a composite, with an unknown input
    by_kind: dict[str, "MetricSummary"] = {}


class StageSummary(Struct):
    stage: str
    mean: Estimate  # of its scores, each as a share of the top of its scale
    best: float  # 1, unless a metric that declares no scale goes higher
    hard_fail_rate: Estimate
    own_rate: Estimate  # hard fails with none at an earlier stage
    hard_fails: int
    inherited: int
    unknown: int
    by_kind: dict[str, "StageSummary"] = {}


class Unscored(Struct):
    metric: str
    outcome: str
    scores: int
    example: str


class Report(Struct):
    cohort: str
    counts: Counts
    weakest_stage: str | None  # the most hard fails of its own; else the lowest mean
    weakest_suites: dict[str, str]  # likewise, among those scored on one kind only; `all` is the others
    stages: list[StageSummary]
    metrics: dict[str, MetricSummary]
    unscored: list[Unscored]


def report(store: Store, cohort: Cohort, *, human: bool = False) -> Report:
    """`human` takes people's verdicts in place of the current scores."""
    definition = read_activations(store, cohort.project).definition
    subjects = Subjects(cohort.where)
    if human:
        subjects = subjects.by_people(store, definition)
    counts = _counts(store, subjects)
    sums = Sums(store, subjects, counts.runs, counts.iterations)
    stages = _stages(sums, subjects.stages(store, definition))
    metrics = _metrics(store, subjects, sums, definition) | _composites(sums, definition)
    unscored = _unscored(store, subjects) if any(metric.unknown for metric in metrics.values()) else []
    return Report(
        str(cohort), counts, _weakest_stage(stages), _weakest_suites(metrics), stages, metrics, unscored
    )


def _counts(store: Store, subjects: Subjects) -> Counts:
    rows = subjects.select(
        f"""cityHash64(run_id) AS run, iteration_id != '' AS counted, {ABANDONED} AS silent,
        state, status, unscored"""
    )
    query = f"""
        SELECT uniqExact(run), countIf(counted), countIf(counted AND state = 'complete'),
            countIf(counted AND state = 'open' AND NOT silent), countIf(counted AND state = 'incomplete'),
            countIf(counted AND silent), countIf(counted AND state = 'complete' AND NOT ({RAN_TO_ITS_END})),
            countIf(counted AND unscored > 0), countIf(NOT counted AND NOT ({RAN_TO_ITS_END}))
        FROM {rows}"""
    return Counts(*store.rows(query)[0])


def _stages(sums: Sums, order: list[str]) -> list[StageSummary]:
    def summary(stage: str, group: Group) -> StageSummary:
        return StageSummary(
            stage,
            sums.estimate(group.values, bounds := groups[stage][ALL_KINDS].bounds()),
            bounds[1],
            sums.estimate(group.fails, RATE),
            sums.estimate(group.own_fails, RATE),
            int(group.fails.total),
            int(group.fails.total - group.own_fails.total),
            group.unknown,
        )

    groups = sums.of(
        {"name": "stages.name", "value": "stages.mean", "failed": "stages.hard_fail"},
        fail="failed",
        own_fail="if(isNull(failed), NULL, failed AND name = first_failing_stage)",
    )
    return [_with_kinds(summary, stage, groups[stage]) for stage in order if stage in groups]


def _metrics(
    store: Store, subjects: Subjects, sums: Sums, definition: Definition
) -> dict[str, MetricSummary]:
    def summary(name: str, group: Group) -> MetricSummary:
        stage, layer = places.get(name, ("", ""))
        scale = _scale(definition, name)
        bounds = groups[name][ALL_KINDS].bounds(scale) if scale or layer != "diagnostic" else None
        mean = sums.estimate(group.values, bounds)
        if mean.low is not None and group.lowest >= 0:
            mean = structs.replace(mean, low=max(mean.low, 0.0))
        return MetricSummary(
            **structs.asdict(mean),
            stage=stage,
            layer=layer,
            best=bounds and bounds[1],
            hard_fails=int(group.fails.total),
            hard_fail_rate=sums.estimate(group.fails, RATE),
            unknown=group.unknown,
        )

    groups = sums.of(
        {"name": "scores.metric"} | {part: f"scores.{part}" for part in ("value", "floor", "outcome")},
        fail="value < floor",
        unknown=f"outcome IN {literal(UNKNOWN)}",
    )
    places = _places(store, subjects, set(groups))
    return {name: _with_kinds(summary, name, by_kind) for name, by_kind in groups.items()}


def _places(store: Store, subjects: Subjects, metrics: set[str]) -> dict[str, tuple[str, str]]:
    """The stage and layer of each metric. The first rows that have it tell, and the rest stay unread."""
    rows = subjects.select(
        "scores.metric AS names, scores.stage AS stages, scores.layer AS layers",
        f"{RAN_TO_ITS_END} AND arrayExists(name -> name IN {literal(sorted(metrics))}, names)",
    )
    query = f"""
        SELECT name, any(stage), any(layer) FROM (SELECT * FROM {rows} LIMIT {PLACING_ROWS})
        ARRAY JOIN names AS name, stages AS stage, layers AS layer GROUP BY name"""
    found = {name: (stage, layer) for name, stage, layer in store.rows(query)}
    rarer = metrics - found.keys()
    return found | _places(store, subjects, rarer) if found and rarer else found


def _composites(sums: Sums, definition: Definition) -> dict[str, MetricSummary]:
    composites = {composite.name: composite for composite in definition.composites}

    def summary(name: str, group: Group) -> MetricSummary:
        scales = [_scale(definition, metric) or RATE for metric in composites[name].mean] or [RATE]
        bounds = group.bounds((min(low for low, _ in scales), max(high for _, high in scales)))
        return MetricSummary(
            **structs.asdict(sums.estimate(group.values, bounds)),
            stage=composites[name].stage,
            layer="composite",
            best=bounds[1],
            unknown=group.unknown,
        )

    groups = sums.of({"name": "composites.name", "value": "composites.value"})
    return {name: _with_kinds(summary, name, groups[name]) for name in composites if name in groups}


def _scale(definition: Definition, name: str) -> Bounds | None:
    metric = definition.metric(name)
    return (min(metric.scale), max(metric.scale)) if metric and len(set(metric.scale)) > 1 else None


def _with_kinds(summary: Callable[[str, Group], Summary], name: str, groups: dict[str, Group]) -> Summary:
    by_kind = {kind: summary(name, group) for kind, group in groups.items() if kind != ALL_KINDS}
    return structs.replace(summary(name, groups[ALL_KINDS]), by_kind=by_kind)


def _weakest_stage(stages: list[StageSummary]) -> str | None:
    imperfect = [
        stage
        for stage in stages
        if stage.stage and (stage.hard_fails or (stage.mean.value or 0) < stage.best)
    ]
    ranked = [
        (-(s.own_rate.value or 0), s.mean.value / s.best, s.stage)
        for s in imperfect
        if s.mean.value is not None
    ]
    return min(ranked)[2] if ranked else None


def _weakest_suites(metrics: dict[str, MetricSummary]) -> dict[str, str]:
    ranked = defaultdict(list)
    for name, metric in metrics.items():
        if metric.value is not None and metric.hard_fail_rate.value is not None:
            share = metric.value / (metric.best or 1)
            if share < 1 or metric.hard_fails:
                kind = next(iter(metric.by_kind)) if len(metric.by_kind) == 1 else ALL_KINDS
                ranked[kind].append((-metric.hard_fail_rate.value, share, name))
    return {
        kind: min(ranked[kind])[2]
        for kind in ("initial", "continuation", ALL_KINDS, RUN_KIND)
        if kind in ranked
    }


def _unscored(store: Store, subjects: Subjects) -> list[Unscored]:
    rows = subjects.select(
        "run_id, iteration_id, scores.metric AS metrics, scores.outcome AS outcomes",
        f"unscored > 0 AND {RAN_TO_ITS_END}",
    )
    groups = store.rows(f"""
        SELECT metric, outcome, count(), min((run_id, iteration_id))
        FROM {rows} ARRAY JOIN metrics AS metric, outcomes AS outcome WHERE outcome IN {literal(UNKNOWN)}
        GROUP BY metric, outcome ORDER BY outcome, count() DESC, metric""")
    examples = subjects.only(key for *_, key in groups).select(
        "scores.metric AS metrics, scores.outcome AS outcomes, scores.explanation AS reasons"
    )
    query = f"""
        SELECT metric, outcome, substringUTF8(min(reason), 1, {EXPLANATION_CHARS}) FROM {examples}
        ARRAY JOIN metrics AS metric, outcomes AS outcome, reasons AS reason GROUP BY metric, outcome"""
    reasons = {(metric, outcome): reason for metric, outcome, reason in store.rows(query)}
    return [
        Unscored(metric, outcome, n, reasons.get((metric, outcome), "")) for metric, outcome, n, _ in groups
    ]
