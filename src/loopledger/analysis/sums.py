"""Takes, in ClickHouse, the sums that a clustered estimate needs: per name and kind, over an array column."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from loopledger.analysis.cohort import RAN_TO_ITS_END
from loopledger.analysis.intervals import Bounds, Estimate, Moments, estimate
from loopledger.analysis.subjects import Subjects
from loopledger.ledger.store import Store

ALL_KINDS = "all"
RUN_KIND = "run"

# Past this many runs, they are hashed into 256 buckets: as independent as runs are, and far fewer.
RUNS_KEPT_APART = 20_000

# Each array has three entries: for the value, the hard fails, and the hard fails that are not inherited.
_QUERY = """
SELECT name, scope, sum(unknown), ifNull(min(lowest), 0), ifNull(max(highest), 0), any(facts),
    arrayZip(
        sumForEach(arrayMap(a -> a > 0, n)), sumForEach(n), sumForEach(total), sumForEach(squares),
        sumForEach(arrayMap(a -> a * a, n)), sumForEach(arrayMap((a, b) -> a * b, n, total)),
        sumForEach(arrayMap(b -> b * b, total)))
FROM (
    SELECT name, scope, cluster, sum(u) AS unknown, min(l) AS lowest, max(h) AS highest, any(f) AS facts,
        sumForEach(c) AS n, sumForEach(t) AS total, sumForEach(q) AS squares
    FROM (
        SELECT name, kind, cluster, countIf({unknown}) AS u, min(value) AS l, max(value) AS h, [{facts}] AS f,
            [count(value), count({fail}), count({own_fail})] AS c,
            arrayMap(a -> toFloat64(ifNull(a, 0)), [sum(value), sum({fail}) * 1.0, sum({own_fail}) * 1.0]) AS t,
            [ifNull(sum(value * value), 0), t[2], t[3]] AS q
        FROM {rows} ARRAY JOIN {arrays}
        GROUP BY name, kind, cluster
    ) ARRAY JOIN ['{all_kinds}', if(kind = '', '{run_kind}', kind)] AS scope
    GROUP BY name, scope, cluster
)
GROUP BY name, scope
ORDER BY name, scope != 'initial', scope"""


class Group(NamedTuple):
    unknown: int
    lowest: float
    highest: float
    facts: list[str]
    values: Moments
    fails: Moments
    own_fails: Moments

    def bounds(self, scale: Bounds | None) -> Bounds | None:
        """The scale, 0 to 1 by default, if the values keep to it."""
        worst, best = scale or (0, 1)
        return (worst, best) if worst <= self.lowest and self.highest <= best else None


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
        facts: str = "",
    ) -> dict[str, dict[str, Group]]:
        """By name, then by kind. `arrays` names the parts of an entry, `name` and `value` among them."""
        cluster = "toUInt8(cityHash64(run_id))" if self._bucketed else "cityHash64(run_id)"
        lists = ", ".join(f"{column} AS {part}_list" for part, column in arrays.items())
        query = _QUERY.format(
            rows=self._subjects.select(
                f"{cluster} AS cluster, kind, first_failing_stage, {lists}", RAN_TO_ITS_END
            ),
            arrays=", ".join(f"{part}_list AS {part}" for part in arrays),
            fail=fail,
            own_fail=own_fail,
            unknown=unknown,
            facts=facts,
            all_kinds=ALL_KINDS,
            run_kind=RUN_KIND,
        )
        groups: dict[str, dict[str, Group]] = defaultdict(dict)
        for name, scope, *about, moments in self._store.rows(query):
            # A sum that overflowed comes back as null.
            groups[name][scope] = Group(*about, *(Moments(*(part or 0 for part in each)) for each in moments))
        return groups

    def estimate(self, moments: Moments, bounds: Bounds | None) -> Estimate:
        runs = max(moments.clusters, int(moments.n * self._runs_per_iteration)) if self._bucketed else None
        return estimate(moments, bounds, runs)
