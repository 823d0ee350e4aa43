"""What must be evened out before the stages of two cohorts can be compared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import structs

from loopledger.analysis.intervals import apparent_scale
from loopledger.analysis.subjects import IS_QUALITY, Subjects
from loopledger.ledger.store import Store
from loopledger.ledger.subjects import SubjectRow
from loopledger.schemas.definitions import Definition
from loopledger.schemas.scores import Metric, StoredScore

RARE = 0.01  # of a side's commonest metric: a rarer one moves no stage, and is absent elsewhere by chance


class _Use(NamedTuple):
    metric: str
    version: str
    counts: tuple[int, int]
    lowest: float
    highest: float


class Alike:
    """A stage's mean pools its metrics, so both sides need the same ones, from one version, on one scale."""

    def __init__(self, store: Store, subjects: Subjects, is_candidate: str, definition: Definition) -> None:
        uses = defaultdict(list)
        for use in _uses(store, subjects, is_candidate):
            uses[use.metric].append(use)
        self.metrics = list(uses)  # those of quality that have a value
        counts = {
            name: [sum(use.counts[side] for use in each) for side in (0, 1)] for name, each in uses.items()
        }
        usual = [RARE * max((each[side] for each in counts.values()), default=0) for side in (0, 1)]
        self.only_baseline, self.only_candidate = (
            sorted(
                name
                for name, n in counts.items()
                if n[side] > usual[side] and usual[1 - side] and not n[1 - side]
            )
            for side in (0, 1)
        )
        best = {
            name: max(each, key=lambda use: min(use.counts)) for name, each in uses.items() if len(each) > 1
        }
        best = {name: use for name, use in best.items() if all(counts[name])}
        self.not_compared = sorted(name for name, use in best.items() if not all(use.counts))
        self._versions = {name: use.version for name, use in best.items()}
        self._dropped = {*self.only_baseline, *self.only_candidate, *self.not_compared}
        scaled = _scaled(uses, definition)
        self.definition = structs.replace(definition, metrics=definition.metrics | scaled)
        self.needs_restating = bool(self._versions or self._dropped or scaled)

    def scores(self, row: SubjectRow) -> Iterable[StoredScore]:
        for score in row.scores:
            if score.metric not in self._dropped:
                if score.version != self._versions.get(score.metric, score.version):
                    score.value, score.outcome = None, "skipped"
                yield score


def _uses(store: Store, subjects: Subjects, is_candidate: str) -> list[_Use]:
    parts = ("metric", "version", "value", "layer", "floor")
    lists = ", ".join(f"scores.{part} AS {part}_list" for part in parts)
    query = f"""
        SELECT metric, version, (countIf(NOT side), countIf(side)), min(value), max(value)
        FROM {subjects.select(f"{is_candidate} AS side, {lists}")}
        ARRAY JOIN {", ".join(f"{part}_list AS {part}" for part in parts)}
        WHERE isNotNull(value) AND {IS_QUALITY} GROUP BY metric, version ORDER BY metric, version"""
    return store.typed(query, _Use)


def _scaled(uses: dict[str, list[_Use]], definition: Definition) -> dict[str, Metric]:
    """Scales for the metrics that declare none, unless all values already share one that starts at 0."""

    def scale(name: str, each: Sequence[_Use]) -> tuple[float, float]:
        if (metric := definition.metric(name)) and metric.scale:
            return 0, 1
        return apparent_scale(min(use.lowest for use in each), max(use.highest for use in each))

    scales = {name: scale(name, each) for name, each in uses.items()}
    if len(set(scales.values())) <= 1 and all(bottom == 0 for bottom, _ in scales.values()):
        return {}
    return {name: Metric(name, scale=bounds) for name, bounds in scales.items() if bounds != (0, 1)}
