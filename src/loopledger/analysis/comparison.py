"""Two cohorts side by side, summed in ClickHouse per run and stratum."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopledger.analysis.alike import Alike
from loopledger.analysis.cohort import RAN_TO_ITS_END, Cohort
from loopledger.analysis.contrast import Contrast, contrast
from loopledger.analysis.subjects import ABANDONED, IS_QUALITY, KIND_NUMBER, KINDS, Subjects
from loopledger.ledger.store import Store, literal
from loopledger.schemas.definitions import Definition
from loopledger.schemas.errors import UsageError

# A larger side is sampled by run. At this size the error of a rate is a third of a point at most.
MOST_ITERATIONS = 50_000
MOST_RESTATED = 3_000
SHARED_CASES = 0.25  # of either side: from here on, only the cases that both have are compared

# How well the earlier stages did: unknown; or minus the position of the last one that has a hard fail; or
# their lowest share, in quarters.
UNKNOWN_UPSTREAM = -(2**15)
_LEVELS = f"""arrayMap(
    (lowest, failed, position) -> toInt16(multiIf(
        isNull(lowest), {UNKNOWN_UPSTREAM}, ifNull(failed, false), -position,
        floor(4 * clamp(assumeNotNull(lowest), 0, 1000)))),
    stages.lowest, stages.hard_fail, arrayEnumerate(stages.lowest))"""
_UPSTREAM = (
    "arrayMap(i -> if(i = 1, toInt16(4), arrayMin(arraySlice(levels, 1, i - 1))), arrayEnumerate(levels))"
)

# Shares of iterations that have no place in the quality scores, and must not make a cohort look better.
SHARES = {
    "abandoned": ABANDONED,
    "errored": f"state = 'complete' AND NOT ({RAN_TO_ITS_END})",
    "unscored": f"(state != 'complete' AND NOT {ABANDONED}) OR unscored > 0",
}
MISSING_STAGES = "missing_stages"  # the share of stages for which a complete iteration has no score at all
ERRORED_RUNS = "errored_runs"

_CELL = np.dtype(
    [("name", "<u2"), ("side", "u1"), ("kind", "u1"), ("level", "<i2"), ("case", "<u8"), ("run", "<u8")]
    + [(sum_name, "<f8") for sum_name in ("rows", "n", "total", "highest", "judged", "fails")]
)


@dataclass(frozen=True)
class Cells:
    """One stage, metric or share: per run, side and stratum, its values and its hard fails."""

    all: NDArray[Any]
    by_case: bool

    def of(self, *, side: int | None = None, kind: str | None = None) -> "Cells":
        chosen = self.all["side"] == side if side is not None else self.all["kind"] == KINDS.index(kind or "")
        return Cells(self.all[chosen], self.by_case)

    @property
    def unit(self) -> float:
        """The top of the scale, as far as it shows."""
        return max(1.0, float(np.ceil(self.all["highest"].max(initial=0))))

    def contrasts(self) -> tuple[Contrast, Contrast]:
        """Of the mean and of the hard-fail rate, among iterations whose earlier stages did equally well."""
        cells = self.all[self.all["level"] != UNKNOWN_UPSTREAM]
        case = _numbered(cells["case"]) if self.by_case else 0
        stratum = _numbered((case * len(KINDS) + cells["kind"].astype(np.int64)) * 2**16 + cells["level"])
        where = stratum, _numbered(cells["run"]), cells["side"].astype(float)
        return contrast(*where, cells["n"], cells["total"], self.unit), contrast(
            *where, cells["judged"], cells["fails"]
        )


def _numbered(keys: NDArray[Any]) -> NDArray[Any]:
    return np.unique(keys, return_inverse=True)[1]


class Comparison:
    """Side 0 is the baseline and side 1 the candidate."""

    def __init__(self, store: Store, definition: Definition, baseline: Cohort, candidate: Cohort) -> None:
        self._store = store
        self._cohorts = baseline, candidate
        self.is_candidate = f"({candidate.where})"
        self._count()
        self.subjects = self._sample(MOST_ITERATIONS)
        self.alike = alike = Alike(store, self.subjects, self.is_candidate, definition)
        if alike.needs_restating:
            self.subjects = self._sample(MOST_RESTATED).restated(store, alike.definition, alike.scores)
        self.in_new_cases = 0.0  # the share of the candidate whose cases the baseline lacks
        self.stages = self.subjects.stages(store, definition)

    def _count(self) -> None:
        baseline, candidate = (cohort.where for cohort in self._cohorts)
        rows = Subjects(f"({baseline}) OR ({candidate})").select(
            f"""cityHash64(run_id) AS run, iteration_id != '' AS counted, case_id,
            ({baseline}) AS old, ({candidate}) AS new"""
        )
        query = f"""
            SELECT sum(both), [uniqExactIfMerge(old_runs), uniqExactIfMerge(new_runs)],
                [sum(old_its), sum(new_its)], [sum(olds), sum(news)],
                [sumIf(olds, news > 0), sumIf(news, olds > 0)], countIf(case_id != '')
            FROM (
                SELECT case_id, countIf(old AND new) AS both, countIf(old) AS olds, countIf(new) AS news,
                    countIf(old AND counted) AS old_its, countIf(new AND counted) AS new_its,
                    uniqExactIfState(run, old) AS old_runs, uniqExactIfState(run, new) AS new_runs
                FROM {rows} GROUP BY case_id)"""
        both, runs, iterations, self._rows, in_shared_cases, cases = self._store.rows(query)[0]
        if both:
            raise UsageError(f"the cohorts overlap: {both:,} runs and iterations are in both")
        self.runs: list[int] = runs
        self.iterations: list[int] = iterations
        shares = [shared / max(rows, 1) for shared, rows in zip(in_shared_cases, self._rows, strict=True)]
        self.by_case: bool = cases > 0 and max(shares) >= SHARED_CASES

    def _sample(self, most: int) -> Subjects:
        sizes = [iterations or rows for iterations, rows in zip(self.iterations, self._rows, strict=True)]
        self.one_in = [max(ceil(size / most), 1) for size in sizes]
        drawn = [f"cityHash64(run_id) % {k} = 0" for k in self.one_in]
        sides = [f"({cohort.where} AND {draw})" for cohort, draw in zip(self._cohorts, drawn, strict=True)]
        # The first half is implied. It tests only the table's key, so it drops rows ahead of FINAL.
        return Subjects(f"({' OR '.join(drawn)}) AND ({' OR '.join(sides)})")

    def stage_cells(self) -> dict[str, Cells]:
        columns = (
            f"stages.name AS names, stages.mean AS means, stages.hard_fail AS fails, {_LEVELS} AS levels"
        )
        join = f"names AS name, means AS value, fails AS fail, {_UPSTREAM} AS level"
        return self._cells(self.stages, columns, RAN_TO_ITS_END, join)

    def metric_cells(self, stage: str) -> dict[str, Cells]:
        """The quality scores within a stage."""
        columns = self._scores(stage, "metric", "value", "floor", "layer", "stage")
        join = """metric_list AS name, value_list AS value, floor_list AS floor, layer_list AS layer,
            stage_list AS stage"""
        within = f"stage = {literal(stage)} AND {IS_QUALITY}"
        join += f" WHERE {within}"
        cells = self._cells(self.alike.metrics, columns, RAN_TO_ITS_END, join, "value < floor")
        return {metric: each for metric, each in cells.items() if len(each.all)}

    def share_cells(self) -> dict[str, Cells]:
        stages = max(len(self.stages), 1)
        lacking = f"if(state = 'complete' AND {RAN_TO_ITS_END}, 1 - length(stages.name) / {stages}, NULL)"
        of_iterations = [f"if(iteration_id = '', NULL, {each})" for each in (*SHARES.values(), lacking)]
        of_runs = f"if(iteration_id = '', NOT ({RAN_TO_ITS_END}), NULL)"
        columns = (
            f"[{', '.join(f'toFloat64({each})' for each in (*of_iterations, of_runs))}] AS flags, 0 AS level"
        )
        names = [*SHARES, MISSING_STAGES, ERRORED_RUNS]
        return self._cells(
            names, columns, "1", f"{literal(names)} AS name, flags AS value WHERE isNotNull(value)", "NULL"
        )

    def worst(self, stage: str, metric: str, kind: str | None, most: int) -> list[list[Any]]:
        """The candidate's lowest scores, those with sound earlier stages first.

        One without an explanation borrows that of the lowest score in its stage that has one.
        """
        of_kind = f"AND kind = {literal(kind)}" if kind else ""
        rows = self.subjects.select(
            f"run_id, iteration_id, kind, case_id, time, {self._scores(stage, 'metric', 'value')}",
            f"{self.is_candidate} AND {RAN_TO_ITS_END} {of_kind}",
        )
        lowest = self._store.rows(f"""
            SELECT run_id, iteration_id, kind, case_id,
                value_list[indexOf(metric_list, {literal(metric)})] AS value
            FROM {rows} WHERE isNotNull(value)
            ORDER BY level < 0, value, level DESC, time DESC, run_id LIMIT 1 BY run_id LIMIT {most}""")
        parts = self._scores(stage, "metric", "value", "explanation", "stage", "layer")
        rows = self.subjects.only(row[:2] for row in lowest).select(f"run_id, {parts}")
        query = f"""
            WITH indexOf(metric_list, {literal(metric)}) AS own,
                arrayFilter(
                    i -> stage_list[i] = {literal(stage)} AND explanation_list[i] != ''
                        AND value_list[i] IS NOT NULL,
                    arrayEnumerate(metric_list)) AS explained,
                arraySort(i -> (i != own, layer_list[i] = 'diagnostic', value_list[i]), explained)[1] AS told
            SELECT run_id,
                if(told = 0, '', if(told = own, '', metric_list[told] || ': ') || explanation_list[told])
            FROM {rows}"""
        explanations = dict(self._store.typed(query, tuple[str, str]))
        return [[*row, explanations.get(row[0], "")] for row in lowest]

    def stopped(self, share: str) -> list[list[Any]]:
        """Like `worst`, for iterations that were abandoned or errored: the stage that each stopped in."""
        which = f"iteration_id != '' AND {SHARES[share]}" if share in SHARES else f"NOT ({RAN_TO_ITS_END})"
        columns = """run_id, iteration_id, kind, case_id, time,
            arrayLastIndex(ended -> ended != 'ok', steps.status) AS last,
            steps.stage[last] AS stage, steps.error[last] AS error"""
        rows = self.subjects.select(columns, f"{self.is_candidate} AND {which}")
        return self._store.rows(
            f"SELECT * EXCEPT (time, last) FROM {rows} ORDER BY time DESC, run_id LIMIT 1000"
        )

    @staticmethod
    def _scores(stage: str, *parts: str) -> str:
        level = f"{_LEVELS} AS levels, {_UPSTREAM}[indexOf(stages.name, {literal(stage)})] AS level"
        return ", ".join([level, *(f"scores.{part} AS {part}_list" for part in parts)])

    def _cells(
        self, names: Sequence[str], columns: str, where: str, join: str, fail: str = "fail"
    ) -> dict[str, Cells]:
        if not names:
            return {}
        rows = self.subjects.select(
            f"""toUInt8({self.is_candidate}) AS side, {KIND_NUMBER} AS sort,
            cityHash64(case_id) AS golden, cityHash64(run_id) AS run, {columns}""",
            where,
        )
        sums = ("count()", "count(value)", "sum(value)", "max(value)", f"count({fail})", f"sum({fail})")
        query = f"""
            SELECT toUInt16(indexOf({literal(names)}, toString(name))) AS item, side, sort,
                toInt16(level) AS upstream, golden, run,
                {", ".join(f"toFloat64(ifNull({each}, 0))" for each in sums)}
            FROM {rows} ARRAY JOIN {join} GROUP BY item, side, sort, upstream, golden, run"""
        cells = np.frombuffer(self._store.execute(query, "RowBinary"), _CELL).copy()
        if self.by_case and len(cells):
            self.in_new_cases = max(_pool_cases(cells), self.in_new_cases)
        return {name: Cells(cells[cells["name"] == item], self.by_case) for item, name in enumerate(names, 1)}


def _pool_cases(cells: NDArray[Any]) -> float:
    """Leaves out the cases that one side lacks, and returns their share of the candidate.

    A case with a single run is only that run's name, so those are pooled.
    """
    case = _numbered(cells["case"])
    on_candidate = np.bincount(case, cells["side"])
    one_sided = ((on_candidate == 0) | (on_candidate == np.bincount(case)))[case]
    some_run = np.zeros(len(on_candidate), np.uint64)
    some_run[case] = cells["run"]
    has_repeats = np.bincount(case, cells["run"] != some_run[case])[case] > 0
    cells["case"][one_sided & ~has_repeats] = 0
    cells["level"][one_sided & has_repeats] = UNKNOWN_UPSTREAM
    candidate = cells["rows"] * cells["side"]
    return float(candidate[one_sided & has_repeats].sum() / max(candidate.sum(), 1))
