"""Names the earliest stage at which a candidate cohort does worse than its baseline.

A stage that gets bad input fails too, so each stage is tested among iterations whose earlier stages did
equally well. All tests are one-sided, and share one chance of a false alarm by Bonferroni's rule.
"""

from collections import Counter
from math import ceil, hypot
from typing import Literal, NamedTuple

from loopledger.analysis.cohort import Cohort
from loopledger.analysis.comparison import ERRORED_RUNS, UNKNOWN_UPSTREAM, Cells, Comparison
from loopledger.analysis.contrast import Contrast
from loopledger.analysis.intervals import Z_95
from loopledger.analysis.location import (
    Change,
    Example,
    Location,
    Side,
    StageChange,
    StageSide,
    blind_spot,
    sentence,
)
from loopledger.analysis.subjects import KINDS
from loopledger.ledger.definitions import read_activations
from loopledger.ledger.store import Store

ALPHA = 0.025  # one side of a 95% interval
MARGIN = 0.05
EXAMPLES = 5
FALL, RISE = -1, 1
_Z_POWER = 1.28  # nine times in ten


class _Test(NamedTuple):
    measure: Literal["mean", "hard_fail_rate", "share"]
    cells: Cells
    contrast: Contrast

    @property
    def worse(self) -> int:
        return FALL if self.measure == "mean" else RISE

    @property
    def unit(self) -> float:
        return self.cells.unit if self.measure == "mean" else 1

    @property
    def z(self) -> float:
        return self.contrast.z(self.worse)

    @property
    def worsening(self) -> float:
        """As a share of the scale."""
        return self.worse * self.contrast.change / self.unit

    def level(self, side: int) -> float | None:
        cells = self.cells.of(side=side).all
        n, total = ("judged", "fails") if self.measure == "hard_fail_rate" else ("n", "total")
        return float(cells[total].sum() / cells[n].sum()) if cells[n].any() else None


def _tests(cells: Cells) -> list[_Test]:
    mean, hard_fails = cells.contrasts()
    tests = [_Test("mean", cells, mean), _Test("hard_fail_rate", cells, hard_fails)]
    return [test for test in tests if test.level(0) is not None or test.level(1) is not None]


class _Rule(NamedTuple):
    alpha: float  # per test
    smallest: float

    def change(self, test: _Test) -> Change:
        change = Change(test.measure, test.level(0), test.level(1), unit=test.unit)
        if test.contrast.runs:
            change.change, (change.low, change.high) = test.contrast.change, test.contrast.interval
            change.p = test.contrast.p(test.worse)
            change.moved = change.p < self.alpha and test.worsening >= self.smallest
        return change


def locate(
    store: Store,
    baseline: Cohort,
    candidate: Cohort,
    *,
    margin: float = MARGIN,
    alpha: float = ALPHA,
    smallest: float = 0,
) -> Location:
    """`no_change` rules out a worsening by `margin`. One of less than `smallest` is no finding.

    Both are shares of a scale. `alpha` is the chance of any false alarm.
    """
    comparison = Comparison(store, read_activations(store, candidate.project).definition, baseline, candidate)
    cells = comparison.stage_cells()
    stages = {stage: _tests(each) for stage, each in cells.items()}
    shares = {
        name: _Test("share", each, each.contrasts()[0]) for name, each in comparison.share_cells().items()
    }
    quality = [test for tests in stages.values() for test in tests]
    rule = _Rule(alpha / (len(quality) + len(shares)), smallest)
    sides = zip((baseline, candidate), comparison.runs, comparison.iterations, comparison.one_in, strict=True)
    old, new = (Side(str(cohort), *counts) for cohort, *counts in sides)
    location = Location(
        baseline=old,
        candidate=new,
        margin=margin,
        by_case=comparison.by_case,
        not_compared=comparison.alike.not_compared,
        only_baseline=comparison.alike.only_baseline,
        only_candidate=comparison.alike.only_candidate,
        in_new_cases=comparison.in_new_cases,
        stages=[_stage_change(stage, cells[stage], tests, rule) for stage, tests in stages.items()],
        shares={name: rule.change(test) for name, test in shares.items()},
    )
    moved = [stage.stage for stage in location.stages if stage.moved]
    lost = [name for name in ("abandoned", "errored", ERRORED_RUNS) if location.shares[name].moved]
    if moved:
        _name_suite(location, comparison, moved[0], rule)
        location.also_moved = moved[1:]
    elif lost:
        _name_stop(location, comparison, lost[0])
    else:
        _rule_out(location, quality, [test for test in shares.values() if test.contrast.runs])
    location.sentence = sentence(location)
    return location


def _stage_change(stage: str, cells: Cells, tests: list[_Test], rule: _Rule) -> StageChange:
    def side(number: int) -> StageSide:
        own = cells.of(side=number).all
        inherited = int(own["fails"][(own["level"] < 0) & (own["level"] != UNKNOWN_UPSTREAM)].sum())
        compared = int(own["n"][own["level"] != UNKNOWN_UPSTREAM].sum())
        left_out = int(own["rows"].sum()) - compared
        return StageSide(int(own["n"].sum()), int(own["fails"].sum()) - inherited, inherited, left_out)

    changes = {test.measure: rule.change(test) for test in tests}
    moved = any(change.moved for change in changes.values())
    return StageChange(stage, moved, side(0), side(1), changes.get("mean"), changes.get("hard_fail_rate"))


def _name_suite(location: Location, comparison: Comparison, stage: str, rule: _Rule) -> None:
    """The score that moved most surely, and the kind of iteration, if it is clearly one and not the other."""
    metrics = comparison.metric_cells(stage)
    metric, test = max(
        ((name, test) for name, cells in metrics.items() for test in _tests(cells)),
        # A score with a floor says more than one that only explains, if it moved about as surely.
        key=lambda pair: (
            pair[1].contrast.runs > 0,
            pair[1].z * (1.1 if pair[1].cells.all["judged"].any() else 1),
        ),
    )
    by_kind = [
        (kind, each)
        for kind in KINDS
        for each in _tests(test.cells.of(kind=kind))
        if each.measure == test.measure
    ]
    (kind, worst), *others = sorted(by_kind, key=lambda pair: -pair[1].z)
    if all(_clearly_worse(worst, other) for _, other in others):
        location.kind, test = kind or None, worst
    location.verdict, location.stage, location.metric = "degraded", stage or None, metric
    location.change = rule.change(test)
    rows = comparison.worst(stage, metric, location.kind, EXAMPLES)
    location.worst = [Example(*row) for row in rows]


def _clearly_worse(one: _Test, other: _Test) -> bool:
    gap = one.worse * (one.contrast.change - other.contrast.change)
    return other.z < Z_95 and gap > Z_95 * hypot(one.contrast.error, other.contrast.error)


def _name_stop(location: Location, comparison: Comparison, share: str) -> None:
    rows = comparison.stopped(share)
    stage, count = Counter(row[4] for row in rows).most_common(1)[0]
    location.verdict, location.metric, location.change = "degraded", share, location.shares[share]
    location.stage = stage if stage and count > len(rows) / 2 else None
    for run_id, iteration_id, kind, case_id, stage, error in rows[:EXAMPLES]:
        where = f"stopped in {stage}" if stage else "stopped between steps"
        location.worst.append(
            Example(run_id, iteration_id, kind, case_id, None, f"{where}: {error}" if error else where)
        )


def _rule_out(location: Location, quality: list[_Test], shares: list[_Test]) -> None:
    """`no_change` if every interval excludes the margin; else how many more runs it would take."""
    if not quality or blind_spot(location) or not all(test.contrast.runs for test in quality):
        return
    growth = 0.0
    for test in quality + shares:
        error = test.contrast.error / test.unit
        if test.worsening + Z_95 * error >= location.margin:
            # Enough to show the change that is seen, or else to rule the margin out.
            room = max(location.margin - max(test.worsening, 0), test.worsening)
            growth = max(growth, ((Z_95 + _Z_POWER) * error / room) ** 2, 1.2)
    if not growth:
        location.verdict = "no_change"
    else:
        runs = min(side.runs / side.sampled_one_in for side in (location.baseline, location.candidate))
        location.runs_needed = ceil(runs * (growth - 1))
