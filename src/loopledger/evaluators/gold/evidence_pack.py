"""The chunks that were chosen for the prompt: their budget, their roles and what they kept."""

from collections import Counter
from typing import Any

from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.builtin import builtin, contract_metrics, metrics, verdict
from loopledger.evaluators.gold.recorded import STRICT, id_of, ids_of, rankings_of
from loopledger.evaluators.text import excerpt, text_of
from loopledger.schemas.scores import Score

STAGE = "evidence_pack"


def _roles_of(pack: list[Any], roles: dict[str, int]) -> Counter[str]:
    used = Counter([text_of(chunk.get("role")) if type(chunk) is dict else "" for chunk in pack])
    if "next_check_hint" in used and "next_check_hint" not in roles:  # the hint's name on a continuation
        used["first_check_hint"] += used.pop("next_check_hint")
    return used


def _role_problems(used: Counter[str], roles: dict[str, int]) -> list[str]:
    return [
        f"{count} chunks have the role {role}, which takes {roles[role]}"
        if role in roles
        else f"unknown role {excerpt(role)!r}"
        for role, count in used.items()
        if count > roles.get(role, 0)
    ]


def _retrieved_strict(ranked: Any, expected: dict[str, dict[str, float]], unpacked: list[str]) -> set[str]:
    return {
        id_
        for target, ranking in rankings_of(ranked, expected).items()
        if target in expected and target not in unpacked and ranking is not None
        for id_ in ids_of(ranking, target)
        if expected[target].get(id_, 0) >= STRICT
    }


def _kept(pack: list[Any], available: set[str], budget: int) -> Score:
    lost = available - {id_of(chunk, "pack") for chunk in pack}
    share = min((len(available) - len(lost)) / min(len(available), budget), 1.0)
    why = "" if share == 1 else f"retrieved and expected, but left out: {excerpt(', '.join(sorted(lost)))}"
    return Score("pack_kept_expected", share, why)


def evidence_pack_checks(budget: int, roles: dict[str, int], unpacked: list[str], strict: bool) -> Evaluator:
    """`unpacked` names the targets whose ids are not chunks, and so never reach a pack."""

    def score(
        pack: Any, ranked: Any = None, expected_ranked: dict[str, dict[str, float]] | None = None
    ) -> list[Score]:
        if type(pack) is not list:
            if not strict:
                return []  # another agent's use of the word
            raise ValueError(f"pack: expected a list of chunks, got {excerpt(repr(pack))}")
        used = _roles_of(pack, roles)
        over = [f"{len(pack)} chunks, and the budget is {budget}"] if len(pack) > budget else []
        scores = [Score("pack_size", len(pack)), verdict("pack_within_budget", over)]
        filled = len(used.keys() & roles.keys())
        if roles and (strict or filled or not pack):  # else the agent has roles of its own, or none
            scores.append(verdict("pack_roles_valid", _role_problems(used, roles)))
            scores.append(Score("pack_roles_filled", filled / len(roles)))
        identified = all(type(chunk) is not dict or "id" in chunk for chunk in pack)
        if identified and ranked and expected_ranked:
            available = _retrieved_strict(ranked, expected_ranked, unpacked)
            if available:
                scores.append(_kept(pack, available, budget))
        return scores

    declared = (
        *metrics(STAGE, "diagnostic", pack_size="Chunks in the pack"),
        *metrics(STAGE, "gate", pack_roles_filled="Share of the roles that have a chunk"),
        *metrics(STAGE, "gold", pack_kept_expected="Share of the retrieved strict ids that the pack kept"),
        *contract_metrics(
            STAGE,
            strict,
            pack_within_budget="The pack has no more chunks than the budget",
            pack_roles_valid="Every role is known, and none has too many chunks",
        ),
    )
    settings = (budget, roles, unpacked, strict)
    return builtin("evidence_pack_checks", score, stage=STAGE, metrics=declared, settings=settings)
