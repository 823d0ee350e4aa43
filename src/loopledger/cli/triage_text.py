"""Failure clusters in words."""

from collections.abc import Iterator

from loopledger.analysis.intervals import Estimate
from loopledger.analysis.triage import Cluster, Comparison, Triage
from loopledger.cli.output import Block, Heading, Table
from loopledger.cli.text import counted, one_line


def _rate(rate: Estimate) -> str:
    return f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})"


def _summary(found: Triage) -> str:
    if not found.runs:
        return f"No finished run in {found.cohort}."
    refusals = f" Left out: {counted(found.correct_refusals, 'correct refusal')}." * bool(
        found.correct_refusals
    )
    return (
        f"{counted(found.failures, 'failure')} in {counted(found.runs, 'run')} of {found.cohort}.{refusals}"
    )


def _cluster(cluster: Cluster) -> Iterator[Block]:
    decided = f", {cluster.by_variants:,} shown by variant runs" if cluster.by_variants else ""
    yield Heading(f"{cluster.cause}: {cluster.count:,}{decided}")
    yield cluster.fix
    for example in cluster.examples:
        case = f" (case {example.case_id})" if example.case_id else ""
        yield f"  {one_line(example.run_id + case, 300)}: {one_line(example.evidence, 300)}"


def _variants(found: Triage) -> Iterator[Block]:
    if found.variants:
        yield Heading("Variant runs")
        yield Table(
            ("variant", "cases", "plain runs pass", "the variant passes", "conclusion"),
            [(v.variant, v.cases, _rate(v.plain), _rate(v.varied), v.conclusion) for v in found.variants],
        )
    if found.unknown_variants:
        yield ""
        yield (
            f"Counted as plain runs, since the view `variant_kinds` has no such variant: "
            f"{one_line(', '.join(found.unknown_variants))}."
        )


def triage_blocks(found: Triage) -> Iterator[Block]:
    yield _summary(found)
    if found.clusters:
        yield Table(
            ("cause", "failures", "share", "runs affected (95% interval)"),
            [(c.cause, f"{c.count:,}", f"{c.share:.0%}", _rate(c.rate)) for c in found.clusters],
        )
    for cluster in found.clusters:
        yield from _cluster(cluster)
    yield from _variants(found)


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    baseline, candidate = comparison.baseline, comparison.candidate
    yield f"Baseline: {_summary(baseline)}"
    yield f"Candidate: {_summary(candidate)}"
    before, after = ({cluster.cause: cluster for cluster in side.clusters} for side in (baseline, candidate))
    if comparison.changes:
        yield Table(
            ("cause", "baseline", "candidate", "change in runs affected (95% interval)", "verdict"),
            [
                (
                    change.cause,
                    *(
                        f"{side[change.cause].count if change.cause in side else 0:,}"
                        for side in (before, after)
                    ),
                    f"{change.difference:+.1%} ({change.low:+.1%} to {change.high:+.1%})",
                    change.verdict,
                )
                for change in comparison.changes
            ],
        )
    for cluster in candidate.clusters:
        yield from _cluster(cluster)
    yield from _variants(candidate)
