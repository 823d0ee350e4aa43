"""Rankings against the ids that a case expects."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import log2
from operator import mul
from typing import Any, NamedTuple

from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.builtin import builtin, metrics
from loopledger.evaluators.gold.recorded import STRICT, ids_of, mean, rankings_of, scores_of
from loopledger.evaluators.text import excerpt
from loopledger.schemas.scores import Metric, Score, not_applicable

STAGE = "retrieval"
Cutoffs = int | list[int] | None

_SOFT = ("ndcg", "recall_soft", "rr_soft", "soft_hits")
_STRICT = ("recall_strict", "rr_strict", "precision", "strict_hits")


class Measures(NamedTuple):
    ndcg: float
    length: int
    soft_ranks: list[int]
    strict_ranks: list[int]


@lru_cache(maxsize=256)
def _discounts(length: int) -> list[float]:
    return [1 / log2(rank + 1) for rank in range(1, length + 1)]


def measure(ids: list[str], grades: dict[str, float], ideal: list[float], k: int | None) -> Measures:
    """The first k ids, then without repeats. nDCG has linear gain and the discount log2(rank + 1)."""
    top = dict.fromkeys(ids[:k])
    gain = 0.0
    soft, strict = [], []
    for rank, id_ in enumerate(top, 1):
        if id_ in grades and (grade := grades[id_]) > 0:
            gain += grade / log2(rank + 1)
            soft.append(rank)
            if grade >= STRICT:
                strict.append(rank)
    best = ideal[:k]
    return Measures(min(gain / sum(map(mul, best, _discounts(len(best)))), 1.0), len(top), soft, strict)


class _Scorer:
    """One iteration's scores, gathered target by target."""

    def __init__(self) -> None:
        self.scores: list[Score] = []
        self.ndcgs: list[float] = []
        self.found: list[float] = []
        self.complete: list[float] = []
        self.first_ranks: list[float] = []

    def describe(self, target: str, ranking: list[Any]) -> None:
        self.scores.append(Score(f"retrieved.{target}", len(ranking)))
        if ranking and type(ranking[0]) is dict:
            given = [i["score"] for i in ranking if type(i) is dict and type(i.get("score")) in (int, float)]
            if given:
                self.scores += scores_of(("top_score", "min_score"), target, (max(given), min(given)))

    def pass_over(self, target: str, families: tuple[str, ...], reason: str) -> None:
        self.scores += [not_applicable(f"{family}.{target}", reason) for family in families]

    def grade(self, target: str, ids: list[str], grades: dict[str, float], cutoffs: Cutoffs) -> None:
        ideal = sorted([grade for grade in grades.values() if grade > 0], reverse=True)
        if not ideal:
            return self.pass_over(target, _SOFT + _STRICT, "nothing is expected of this target")
        required = sum([grade >= STRICT for grade in ideal])
        k = max(cutoffs) if isinstance(cutoffs, list) else cutoffs
        ndcg, length, soft, strict = measure(ids, grades, ideal, k)
        scores = self.scores
        scores += scores_of(_SOFT, target, (ndcg, len(soft) / len(ideal), _reciprocal(soft), len(soft)))
        scores.append(
            Score(f"found_expected.{target}", float(bool(soft)), "" if soft else _miss(grades, length))
        )
        self.ndcgs.append(ndcg)
        self.found.append(bool(soft))
        if required:
            hits = len(strict)
            values = (hits / required, _reciprocal(strict), hits / (k or length or 1), hits)
            scores += scores_of(_STRICT, target, values)
            self.complete.append(hits == required)
            if strict:
                scores.append(Score(f"first_strict_rank.{target}", strict[0]))
            if k:
                self.first_ranks.append(strict[0] if strict else k + 1)
        else:
            self.pass_over(target, _STRICT, "no id of this target has a grade of 1 or more")
        for k in cutoffs if isinstance(cutoffs, list) else ():
            ndcg, _, _, strict = measure(ids, grades, ideal, k)
            scores.append(Score(f"ndcg_at_{k}.{target}", ndcg))
            if required:
                scores.append(Score(f"recall_at_{k}.{target}", len(strict) / required))
                scores.append(Score(f"precision_at_{k}.{target}", len(strict) / k))
        return None

    def finish(self) -> list[Score]:
        scores = self.scores
        if self.ndcgs:
            found = mean(self.found)
            scores.append(Score("runtime_retrieval_mean_ndcg", mean(self.ndcgs)))
            scores.append(Score("runtime_retrieval_all_soft_recall_success_rate", found))
            scores.append(Score("runtime_retrieval_zero_hit_rate", 1 - found))
        if self.complete:
            scores.append(Score("runtime_retrieval_all_strict_recall_success_rate", mean(self.complete)))
        if self.first_ranks:
            scores.append(Score("runtime_retrieval_penalised_first_strict_rank", mean(self.first_ranks)))
        return scores


def _reciprocal(ranks: list[int]) -> float:
    return 1 / ranks[0] if ranks else 0.0


def _miss(grades: dict[str, float], length: int) -> str:
    wanted = ", ".join([id_ for id_, grade in grades.items() if grade > 0])
    return f"none of the {length} ids that count is expected; expected {excerpt(wanted)}"


METRICS = (
    Metric("found_expected", STAGE, "gold", 1, description="The ranking holds something that is expected"),
    *metrics(
        STAGE,
        "gold",
        ndcg="nDCG at k, with linear gain",
        precision="Strict ids among the first k, over k",
        rr_strict="Reciprocal rank of the first strict id",
        rr_soft="Reciprocal rank of the first expected id",
        runtime_retrieval_mean_ndcg="nDCG, averaged over targets",
        runtime_retrieval_all_strict_recall_success_rate="Share of targets with every strict id found",
        runtime_retrieval_all_soft_recall_success_rate="Share of targets with something expected found",
    ),
    *metrics(
        STAGE,
        "diagnostic",
        retrieved="Ids returned, before the cut at k",
        top_score="The retriever's highest score",
        min_score="The retriever's lowest score",
        strict_hits="Strict ids among the first k",
        soft_hits="Expected ids among the first k",
        first_strict_rank="Rank of the first strict id, where there is one",
        runtime_retrieval_zero_hit_rate="Share of targets with nothing expected found",
        runtime_retrieval_penalised_first_strict_rank="Mean rank of the first strict id; a miss counts k + 1",
    ),
)


def _metrics_at(cutoffs: Iterable[Cutoffs]) -> tuple[Metric, ...]:
    return tuple(
        Metric(f"{name}_at_{k}", STAGE, "gold", description=f"{name} of the first {k} ids")
        for k in sorted({k for each in cutoffs if isinstance(each, list) for k in each})
        for name in ("ndcg", "recall", "precision")
    )


def retrieval_gold(k: Cutoffs | dict[str, Cutoffs]) -> Evaluator:
    """A target with no k counts its whole ranking. The plain names use the largest k of a list."""
    cutoffs_of: Callable[[str], Cutoffs] = k.get if isinstance(k, dict) else lambda _: k

    def score(ranked: Any, expected_ranked: dict[str, dict[str, float]] | None = None) -> list[Score]:
        expected = expected_ranked or {}
        if not expected and type(ranked) not in (dict, list):
            return []  # another agent's use of the word
        rankings = rankings_of(ranked, expected)
        scorer = _Scorer()
        for target, ranking in rankings.items():
            if type(ranking) is list:
                scorer.describe(target, ranking)
            if target in expected and ranking is not None:
                scorer.grade(target, ids_of(ranking, target), expected[target], cutoffs_of(target))
        for target in expected:
            if rankings.get(target) is None:
                others = excerpt(", ".join(rankings)) or "none"
                scorer.pass_over(target, ("ndcg",), f"this target has no ranking; recorded: {others}")
        return scorer.finish()

    declared = METRICS + _metrics_at(k.values() if isinstance(k, dict) else [k])
    return builtin("retrieval_gold", score, stage=STAGE, layer="gold", metrics=declared, settings=k)
