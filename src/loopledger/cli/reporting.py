"""Lays out the report."""

from collections import defaultdict
from collections.abc import Iterator

from loopledger.analysis.intervals import Estimate
from loopledger.analysis.report import MetricSummary, Report, StageSummary
from loopledger.cli.output import Block, Heading, Table
from loopledger.cli.text import NO_STAGE, counted, one_line

_SUITES = {
    "initial": "initial iterations",
    "continuation": "continuations",
    "all": "both kinds",
    "run": "whole runs",
}


def figure(value: float) -> str:
    return (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}" if 0 < abs(value) < 0.005 else f"{value:.2f}"
    )


def mean_text(mean: Estimate) -> str:
    if mean.value is None:
        return "–"
    spread = (
        f" ({figure(mean.low)} to {figure(mean.high)})"
        if mean.low is not None and mean.high is not None
        else ""
    )
    return figure(mean.value) + spread


def rate_text(rate: Estimate) -> str:
    if rate.value is None:
        return "–"
    digits = 1 if rate.n >= 200 else 0
    return f"{rate.value:.{digits}%} ({rate.low:.{digits}%} to {rate.high:.{digits}%})"


def report_blocks(report: Report, *, everything: bool = False) -> list[Block]:
    """Without `everything`, the diagnostics of single stages are left out."""
    if not report.counts.runs:
        return [f"No runs ({report.cohort})."]
    blocks: list[Block] = [
        Heading(f"Where quality is lost: {report.cohort}"),
        _counts(report),
        *_findings(report),
    ]
    if report.stages:
        columns = ["stage", "kind", "n", "mean", "hard fails", "own", "inherited", "unknown"]
        blocks += [
            Heading("Stages"),
            Table(columns, [row for stage in report.stages for row in _stage_rows(stage)]),
        ]
    order = {stage.stage: position for position, stage in enumerate(report.stages)}
    metrics = sorted(report.metrics.items(), key=lambda item: order.get(item[1].stage, len(order)))
    shown = [(name, metric) for name, metric in metrics if metric.n or metric.unknown]
    explaining = [item for item in shown if item[1].layer == "diagnostic" and not item[1].hard_fail_rate.n]
    composites = [item for item in shown if item[1].layer == "composite"]
    if suites := [item for item in shown if item not in explaining and item not in composites]:
        blocks += [Heading("Suites"), _suites(suites)]
    diagnostics = [item for item in explaining if everything or not item[1].stage]
    for title, group in (("Composites", composites), ("Diagnostics", diagnostics)):
        if group:
            rows = [
                [name, f"{metric.n:,}", mean_text(metric), metric.unknown or ""] for name, metric in group
            ]
            blocks += [Heading(title), Table(["name", "n", "mean", "unknown"], rows)]
    if hidden := len(explaining) - len(diagnostics):
        blocks.append(f"--all adds {counted(hidden, 'diagnostic')} of single stages.")
    if report.unscored:
        rows = [
            [each.metric, each.outcome, f"{each.scores:,}", one_line(each.example)]
            for each in report.unscored
        ]
        blocks += [Heading("Not scored"), Table(["metric", "outcome", "count", "for example"], rows)]
    return blocks


def _counts(report: Report) -> str:
    counts = report.counts
    apart = {
        "open": counts.open,
        "incomplete": counts.incomplete,
        "abandoned": counts.abandoned,
        "ended in error or cancelled": counts.errored,
        "with a score skipped, in error or owed": counts.unscored,
    }
    beside = ", ".join(f"{count:,} {what}" for what, count in apart.items() if count)
    size = f"{counted(counts.runs, 'run')}, {counted(counts.iterations, 'iteration')}"
    broken = f"; {counted(counts.errored_runs, 'run')} ended in error or cancelled" * bool(
        counts.errored_runs
    )
    return f"{size}{f' ({beside})' if beside else ''}{broken}. In brackets: 95% intervals, clustered by run."


def _findings(report: Report) -> Iterator[str]:
    if not report.stages:
        yield "There are no judge, gold or gate scores: give cases, gates or the judge in the project file."
    for stage in report.stages:
        if stage.stage == report.weakest_stage:
            own = f"own hard fails {rate_text(stage.own_rate)}, " if stage.own_rate.n else ""
            yield f"Weakest stage: {stage.stage}, with {own}mean {mean_text(stage.mean)}, n={stage.mean.n:,}."
    for kind, name in report.weakest_suites.items():
        suite = report.metrics[name]
        scale = f" of {suite.best:g}" if suite.best else ""
        yield (
            f"Weakest suite for {_SUITES[kind]}: {name}, with {counted(suite.hard_fails, 'hard fail')} "
            f"and mean {mean_text(suite)}{scale}, n={suite.n:,}."
        )


def _stage_rows(stage: StageSummary) -> Iterator[list[object]]:
    for kind, part in stage.by_kind.items():
        fails = [part.hard_fails - part.inherited, part.inherited] if part.hard_fail_rate.n else ["–", "–"]
        name = stage.stage or NO_STAGE
        yield [
            name,
            kind,
            f"{part.mean.n:,}",
            mean_text(part.mean) + (f" of {part.best:g}" if part.best != 1 else ""),
            rate_text(part.hard_fail_rate),
            *fails,
            part.unknown or "",
        ]


def _fails(metric: MetricSummary) -> str:
    return f"{metric.hard_fails:,} = {rate_text(metric.hard_fail_rate)}" if metric.hard_fail_rate.n else "–"


def _suites(suites: list[tuple[str, MetricSummary]]) -> Table:
    """Each stage and kind has a row of its own above its suites, which keeps the table narrow."""
    groups: dict[str, list[list[object]]] = defaultdict(list)
    for name, metric in suites:
        for kind, part in metric.by_kind.items():
            if part.n or part.unknown:
                row: list[object] = [
                    f"  {name}",
                    f"{part.n:,}",
                    mean_text(part),
                    _fails(part),
                    part.unknown or "",
                ]
                groups[f"{metric.stage or NO_STAGE}, {kind}:"].append(row)
    rows: list[list[object]] = []
    for title, group in groups.items():
        rows += [[title, "", "", "", ""], *group]
    return Table(["suite", "n", "mean", "hard fails", "unknown"], rows)
