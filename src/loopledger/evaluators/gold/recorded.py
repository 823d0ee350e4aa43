"""What the gold evaluators share: reading recorded ids, and naming a metric per target or field."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from loopledger.evaluators.text import excerpt
from loopledger.schemas.scores import Metric, Score

STRICT = 1  # the grade from which an id or term is required; any grade above 0 is acceptable

# Terms and rankings share these names, so they have no stage here: each score takes its evaluator's.
RECALLS = (
    Metric("recall_strict", layer="gold", description="Share of the strict ids or terms that were found"),
    Metric("recall_soft", layer="gold", description="Share of all expected ids or terms that were found"),
)


def id_of(item: Any, where: str) -> str:
    """An id that was recorded as a string, a whole number or an object with an `id`."""
    value = item.get("id") if type(item) is dict else item
    if type(value) is str or type(value) is int:
        return str(value)
    raise ValueError(f"{where}: expected an id or an object with an `id`, got {excerpt(repr(item))}")


def ids_of(ranking: Any, target: str) -> list[str]:
    if type(ranking) is not list:
        raise ValueError(f"ranked.{target}: expected a list of ids, got {excerpt(repr(ranking))}")
    return [item if type(item) is str else id_of(item, f"ranked.{target}") for item in ranking]


def rankings_of(ranked: Any, expected: dict[str, Any]) -> dict[str, Any]:
    """`ranked` by target. A bare list belongs to the one target that is expected."""
    if type(ranked) is dict:
        return ranked
    if type(ranked) is list and len(expected) <= 1:
        return {next(iter(expected), "results"): ranked}
    raise ValueError(f"ranked: expected an object from target to ids, got {excerpt(repr(ranked))}")


@lru_cache(maxsize=4096)
def _names(families: tuple[str, ...], member: str) -> list[str]:
    return [f"{family}.{member}" for family in families]


def scores_of(families: tuple[str, ...], member: str, values: Iterable[float]) -> Iterable[Score]:
    """A score named `family.member` for each value."""
    return map(Score, _names(families, member), values)


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)
