"""A definition: all that a project's scores depend on, apart from its events."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

from msgspec import Struct

from loopledger.schemas.cases import Expected
from loopledger.schemas.ladder import Level
from loopledger.schemas.scores import Composite, Metric


class EvaluatorVersion(Struct, frozen=True, omit_defaults=True):
    """An evaluator without its code: enough to tell whether a score of it still holds."""

    name: str
    version: str
    inputs: tuple[str, ...]
    optional_inputs: tuple[str, ...] = ()
    stage: str = ""
    level: str = "iteration"
    kinds: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    paid: bool = False


class Source(Struct, frozen=True, omit_defaults=True):
    """Where an evaluator's input is found, if not in its usual place."""

    path: str = ""  # keys joined by dots; empty is the whole output
    stage: str | None = None  # in the output of this stage's steps; None is the iteration's output


class Definition(Struct, dict=True, omit_defaults=True):
    evaluators: tuple[EvaluatorVersion, ...] = ()
    stages: tuple[str, ...] = ()
    metrics: dict[str, Metric] = {}
    composites: tuple[Composite, ...] = ()
    cases: dict[str, Expected] = {}
    sources: dict[str, Source] = {}
    ladder: tuple[Level, ...] = ()
    abandon_after_seconds: float = 3600
    from_file: bool = False

    @cached_property
    def metric(self) -> Callable[[str], Metric | None]:
        """The metric of a name, else its family's: `ndcg` for `ndcg.theory`. It is asked for every score."""
        declared = self.metrics.get
        return lru_cache(maxsize=65536)(lambda name: declared(name) or declared(name.partition(".")[0]))

    def share(self, name: str, value: float) -> float:
        """A value as a share of the top of its metric's scale. Without a scale, it stays as it is."""
        metric = self.metric(name)
        if metric is None or not metric.scale:
            return value
        bottom = min(0, *metric.scale)
        return (value - bottom) / (max(metric.scale) - bottom or 1)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(evaluator.name for evaluator in self.evaluators)

    @cached_property
    def stage_order(self) -> dict[str, int]:
        return {stage: position for position, stage in enumerate(self.stages)}


def order_stages(named: Iterable[str], started: Iterable[str]) -> list[str]:
    """Named stages keep their order. Any other follows the stage that started before it."""
    order = list(named)
    position = 0
    for stage in started:
        if stage not in order:
            order.insert(position, stage)
        position = order.index(stage) + 1
    return order
