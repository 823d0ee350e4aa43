"""Takes, in ClickHouse, the sums for a clustered estimate: per name and kind, over an array column."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from loopledger.analysis.cohort import RAN_TO_ITS_END
from loopledger.analysis.intervals import Bounds, Estimate, Moments, apparent_scale, estimate
from loopledger.analysis.subjects import KIND_NUMBER, KINDS, Subjects
from loopledger.ledger.store import Store, literal

ALL_KINDS = "all"
RUN_KIND = "run"

# Past this many runs, they are hashed into 64 buckets: as independent as runs are, and far fewer.
RUNS_KEPT_APART = 2_000

# The cluster, with the kind in its two lowest bits. Grouping by one small number takes half the time.
_SLOT = f"bitShiftLeft(cityHash64(run_id), 2) + {KIND_NUMBER}"

# Each array has three entries: for the value, the hard fails, and the hard fails that are not inherited.
_QUERY = """
SELECT name, scope, sum(unknown), ifNull(min(lowest), 0), ifNull(max(highest), 0),
    arrayZip(
        sumForEach(arrayMap(a -> a > 0, n)), sumForEach(n), sumForEach(total), sumForEach(squares),
        sumForEach(arrayMap(a -> a * a, n)), sumForEach(arrayMap((a, b) -> a * b, n, total)),
        sumForEach(arrayMap(b -> b * b, total)))
FROM (
    SELECT name, scope, intDiv(slot, 4) AS cluster, sum(u) AS unknown, min(l) AS lowest, max(h) AS highest,
        sumForEach(c) AS n, sumForEach(t) AS total, sumForEach(q) AS squares
    FROM (
        SELECT name, slot, countIf({unknown}) AS u, min(value) AS l, max(value) AS h,
            [count(value), count({fail}), count({own_fail})] AS c,
            arrayMap(a -> toFloat64(ifNull(a, 0)),
                [sum(value), sum({fail}) * 1.0, sum({own_fail}) * 1.0]) AS t,
            [ifNull(sum(value * value), 0), t[2], t[3]] AS q
        FROM {rows} ARRAY JOIN {arrays}
        GROUP BY name, slot
    ) ARRAY JOIN ['{all_kinds}', {kinds}[slot % 4 + 1]] AS scope
    GROUP BY name, scope, cluster
)
GROUP BY name, scope
ORDER BY name, scope != 'initial', scope"""


class Group(NamedTuple):
    unknown: int
    lowest: float
    highest: float
    values: Moments
    fails: Moments
    own_fails: Moments

    def bounds(self, scale: Bounds | None = None) -> Bounds:
        """The scale, if there is one and the values keep to it."""
        if scale and scale[0] <= self.lowest and self.highest <= scale[1]:
            return scale
        return apparent_scale(self.lowest, self.highest)


class Sums:
    def __init__(self, store: Store, subjects: Subjects, runs: int, iterations: int) -> None:
        self._store = store
        self._subjects = subjects
        self._bucketed = runs > RUNS_KEPT_APART
        self._runs_per_iteration = runs / max(iterations, runs, 1)

    def of(
        self,
        arrays: Mapping[str, str],
        *,
        fail: str = "NULL",
        own_fail: str = "NULL",
        unknown: str = "isNull(value)",
    ) -> dict[str, dict[str, Group]]:
        """By name, then by kind. `arrays` names the parts of an entry, `name` and `value` among them."""
        slot = f"toUInt8({_SLOT})" if self._bucketed else _SLOT
        lists = ", ".join(f"{column} AS {part}_list" for part, column in arrays.items())
        query = _QUERY.format(
            rows=self._subjects.select(f"{slot} AS slot, first_failing_stage, {lists}", RAN_TO_ITS_END),
            arrays=", ".join(f"{part}_list AS {part}" for part in arrays),
            fail=fail,
            own_fail=own_fail,
            unknown=unknown,
            all_kinds=ALL_KINDS,
            kinds=literal([kind or RUN_KIND for kind in KINDS]),
        )
        groups: dict[str, dict[str, Group]] = defaultdict(dict)
        for name, scope, *about, moments in self._store.rows(query):
            # A sum that overflowed comes back as null.
            sums = [Moments._make(inf if part is None else part for part in each) for each in moments]
            groups[name][scope] = Group(*about, *sums)
        return groups

    def estimate(self, moments: Moments, bounds: Bounds | None) -> Estimate:
        runs = max(moments.clusters, int(moments.n * self._runs_per_iteration)) if self._bucketed else None
        return estimate(moments, bounds, runs)
