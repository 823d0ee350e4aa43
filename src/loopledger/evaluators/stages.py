"""How well each stage of one iteration or run did."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from loopledger.ledger.subjects import StageRow
from loopledger.schemas.definitions import Definition, order_stages
from loopledger.schemas.scores import UNKNOWN, Score


def is_quality(score: Score) -> bool:
    """A diagnostic only explains, unless it was given a floor."""
    return score.layer != "diagnostic" or score.floor is not None


def stage_rows(
    quality: Sequence[Score], started: tuple[str, ...], definition: Definition, owed: Iterable[str] = ()
) -> list[StageRow]:
    """In stage order. One unknown score, or work still `owed`, makes its whole stage unknown."""
    shares: dict[str, list[float]] = {}
    hard_fail: dict[str, bool] = {}
    unknown = set(owed)
    for score in quality:
        if score.value is not None:
            shares.setdefault(score.stage, []).append(definition.share(score.metric, score.value))
            if score.floor is not None:
                hard_fail[score.stage] = score.value < score.floor or hard_fail.get(score.stage, False)
        elif score.outcome in UNKNOWN:
            unknown.add(score.stage)
    rows: list[StageRow] = []
    for stage in in_order(definition.stages, started, frozenset(shares.keys() | unknown)):
        if stage in unknown:
            rows.append((stage, None, None, None))
        else:
            values = shares[stage]
            rows.append((stage, sum(values) / len(values), min(values), hard_fail.get(stage)))
    return rows


def first_failing_stage(quality: Sequence[Score], stages: Sequence[StageRow]) -> str:
    failing = {score.stage for score in quality if score.hard_fail}
    return next((stage[0] for stage in stages if stage[0] in failing), "")


@lru_cache(maxsize=4096)
def in_order(named: tuple[str, ...], started: tuple[str, ...], scored: frozenset[str]) -> list[str]:
    """The scored stages. Scores that have no stage are about the whole, and come last."""
    order = [stage for stage in order_stages(named, started) if stage and stage in scored]
    return order + sorted(scored.difference(order), key=lambda stage: (not stage, stage))
