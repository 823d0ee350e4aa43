"""Failures by cause, from the view `failures`: one cohort, two side by side, and variant runs."""

from collections import defaultdict
from math import hypot
from statistics import fmean

from msgspec import Struct

from loopledger.analysis.cohort import Cohort
from loopledger.analysis.intervals import Estimate, wilson
from loopledger.evaluators.triage.causes import CAUSES, USUAL_FIX
from loopledger.ledger.store import Store, literal

CHEAPER = ("cheaper_model", "lower_effort")
SAME_WITHIN = 0.02  # a pass rate this much lower still counts as the same
ALPHA = 0.05

_IS_VARIANT = "splitByChar(':', labels['variant'])[1] IN (SELECT variant FROM variant_kinds)"


class Example(Struct):
    run_id: str
    iteration_id: str
    case_id: str
    stage: str
    evidence: str


class Cluster(Struct):
    cause: str
    count: int
    share: float  # of all failures
    runs: int  # with such a failure
    rate: Estimate  # those, as a share of all runs
    by_variants: int  # failures whose cause variant runs decided
    fix: str
    examples: list[Example]


class Variant(Struct):
    """One variant against plain runs, on the cases that have both. Each case weighs the same."""

    variant: str
    cases: int
    plain: Estimate
    varied: Estimate
    conclusion: str


class Triage(Struct):
    cohort: str
    runs: int
    failures: int
    correct_refusals: int
    clusters: list[Cluster]  # largest first
    variants: list[Variant]
    unknown_variants: list[str]  # values of the label `variant` that name none, so their runs count as plain


class Change(Struct):
    """How the share of runs with one cause moved, with Newcombe's 95% interval."""

    cause: str
    difference: float
    low: float
    high: float
    verdict: str  # more, fewer or unclear


class Comparison(Struct):
    baseline: Triage
    candidate: Triage
    changes: list[Change]  # largest move first


def _rate(share: float, n: int) -> Estimate:
    return Estimate(share, n, *wilson(share, n)) if n else Estimate()


def triage(store: Store, cohort: Cohort, examples: int) -> Triage:
    """Variant runs are experiments on the failures, and stay out unless the cohort names one."""
    where = cohort.where if "variant" in cohort.labels else f"{cohort.where} AND NOT {_IS_VARIANT}"
    rows = store.typed(
        f"""
        SELECT cause, count() AS size, uniqExact(run_id), countIf(by_variants),
            arrayMap(row -> row.2, groupArraySorted({max(examples, 1)})(
                (-toUnixTimestamp64Micro(time), (run_id, iteration_id, case_id, toString(stage), evidence))))
        FROM failures WHERE {where}
        GROUP BY cause ORDER BY size DESC, indexOf({literal(list(CAUSES))}, cause)""",
        tuple[str, int, int, int, list[tuple[str, str, str, str, str]]],
    )
    runs, correct_refusals, unknown = store.rows(f"""
        SELECT uniqExact(run_id), countIf(cleared),
            arraySort(groupUniqArrayIf(20)(labels['variant'], NOT {_IS_VARIANT}))
        FROM (
            SELECT project, run_id, time, kind, labels, triage = '' AND triage_evidence != '' AS cleared
            FROM iterations WHERE state IN ('complete', 'abandoned')
            UNION ALL
            SELECT project, run_id, time, '', labels, false FROM runs WHERE state = 'complete'
        ) WHERE {where}""")[0]
    failures = sum(size for _, size, *_ in rows)
    clusters = [
        Cluster(
            cause,
            size,
            size / failures,
            hit,
            _rate(hit / runs, runs),
            by_variants,
            USUAL_FIX[cause],
            [Example(*row) for row in newest[:examples]],
        )
        for cause, size, hit, by_variants, newest in rows
    ]
    variants = _variants(store, cohort, where)
    return Triage(
        str(cohort), runs, failures, correct_refusals, clusters, variants, list(filter(None, unknown))
    )


def _variants(store: Store, cohort: Cohort, where: str) -> list[Variant]:
    query = f"""
        SELECT name, variant, avg(plain), avg(varied)
        FROM (
            SELECT case_id, labels['version'] AS version, labels['variant'] AS name, variant,
                avg(passed) AS varied
            FROM variant_trials
            WHERE project = {literal(cohort.project)} AND variant != '' AND case_id != ''
                AND passed IS NOT NULL
            GROUP BY ALL
        ) AS changed
        JOIN (
            SELECT case_id, labels['version'] AS version, avg(passed) AS plain
            FROM (SELECT *, {literal(cohort.kind or "")} AS kind FROM variant_trials)
            WHERE {where} AND variant = '' AND passed IS NOT NULL
            GROUP BY ALL
        ) AS unchanged USING (case_id)
        WHERE changed.version IN ('', unchanged.version)
        GROUP BY name, variant, case_id ORDER BY name, case_id"""
    cases = defaultdict(list)
    for name, kind, plain, varied in store.rows(query):
        cases[name, kind].append((plain, varied))
    return [_variant(name, kind, pairs) for (name, kind), pairs in cases.items()]


def _variant(name: str, kind: str, pairs: list[tuple[float, float]]) -> Variant:
    plain, varied = map(fmean, zip(*pairs, strict=True))
    failing = sum(before < 0.5 for before, _ in pairs)
    fixed = sum(after - before > 0.5 for before, after in pairs)
    broken = sum(before - after > 0.5 for before, after in pairs)
    if kind not in CHEAPER:
        conclusion = f"fixes {fixed} of {failing} failing cases" + (
            f", and breaks {broken}" if broken else ""
        )
    elif not plain:
        conclusion = "shows nothing yet: run it on cases that pass, too"
    elif varied >= plain - SAME_WITHIN:
        conclusion = "does as well: the present setting may be more than the task needs"
    else:
        conclusion = "does worse: keep the present setting"
    return Variant(name, len(pairs), _rate(plain, len(pairs)), _rate(varied, len(pairs)), conclusion)


def compare(baseline: Triage, candidate: Triage) -> Comparison:
    """The unit is the run. A verdict needs Fisher's exact test, Bonferroni-corrected over the causes."""
    from scipy.stats import fisher_exact

    before, after = (
        {cluster.cause: cluster.runs for cluster in side.clusters} for side in (baseline, candidate)
    )
    causes = [cause for cause in CAUSES if cause in before or cause in after]
    changes = []
    for cause in causes if baseline.runs and candidate.runs else ():
        was, now = before.get(cause, 0), after.get(cause, 0)
        old, new = was / baseline.runs, now / candidate.runs
        (old_low, old_high), (new_low, new_high) = wilson(old, baseline.runs), wilson(new, candidate.runs)
        low = new - old - hypot(new - new_low, old_high - old)
        high = new - old + hypot(new_high - new, old - old_low)
        p = fisher_exact([[was, baseline.runs - was], [now, candidate.runs - now]]).pvalue
        verdict = "unclear" if p * len(causes) >= ALPHA else "more" if new > old else "fewer"
        changes.append(Change(cause, new - old, low, high, verdict))
    return Comparison(baseline, candidate, sorted(changes, key=lambda change: -abs(change.difference)))
