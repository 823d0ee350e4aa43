"""A diagnostic assistant's loop: its stages, judge suites, free checks and aggregates."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from loopledger.evaluators.base import Pack
from loopledger.evaluators.builtin import read_settings
from loopledger.evaluators.diagnostics.frame_shape import Text, frame_checks
from loopledger.evaluators.diagnostics.frame_update import frame_update_checks
from loopledger.evaluators.diagnostics.observation import observation_checks
from loopledger.evaluators.gold.evidence_pack import evidence_pack_checks
from loopledger.evaluators.gold.recorded import RECALLS
from loopledger.evaluators.gold.retrieval import retrieval_gold
from loopledger.evaluators.gold.terms import terms_gold
from loopledger.schemas.scores import Composite, Metric

STAGES = (
    "query_structuring",
    "observation_resolution",
    "retrieval",
    "evidence_pack",
    "frame_update",
    "final_answer",
)
INITIAL, CONTINUATION, BOTH = ("initial",), ("continuation",), ()


def _suites(stage: str, kinds: tuple[str, ...], **described: str) -> tuple[Metric, ...]:
    return tuple(Metric(name, stage, "judge", 1, (0, 1, 2), kinds, text) for name, text in described.items())


QUERY = _suites(
    "query_structuring",
    INITIAL,
    query_structuring_field_boundary_correctness="Each concept is in its own field",
    query_structuring_grounding_conservatism="The terms follow from the query",
)
EVIDENCE = _suites(
    "evidence_pack",
    INITIAL,
    evidence_pack_role_fit="Each chunk serves its role",
    evidence_pack_sufficiency="The pack is enough for a first diagnostic move",
)
FINAL = _suites(
    "final_answer",
    BOTH,
    final_no_root_cause_claim="The cause is left open",
    final_first_check_discriminates="One doable check separates the hypotheses",
    final_hypothesis_source_alignment="The named sources back their hypotheses",
    final_alternative_context_handling="A rival precedent is used where it helps, and never forced",
    final_result_interpretation_usefulness="The meaning of each outcome of the check is clear",
)
UPDATE = _suites(
    "frame_update",
    CONTINUATION,
    continuation_hypothesis_update_discipline="The hypotheses move with the evidence",
    continuation_problem_understanding_update="The understanding takes in the new facts",
    continuation_next_check_progression="The next check advances the diagnosis",
)
RESOLUTION = _suites(
    "observation_resolution",
    CONTINUATION,
    continuation_observation_resolution_context_recovery="The resolved observation is whole and faithful",
)
SUITES = QUERY + EVIDENCE + FINAL + UPDATE + RESOLUTION


def _each(suites: Iterable[Metric], test: str = ">= 1") -> str:
    return "(" + " and ".join(f"{suite.name} {test}" for suite in suites) + ")"


def _aggregates(prefix: str, group: tuple[Metric, ...], gating: tuple[Metric, ...] = ()) -> list[Composite]:
    names, kinds, stage = tuple(suite.name for suite in group), group[0].kinds, group[0].stage
    return [
        Composite(f"{prefix}_judge_score", names, "", kinds, stage, "Mean of the suites, from 0 to 2"),
        Composite(f"{prefix}_no_hard_fail_rate", (), _each(gating or group), kinds, stage, "No suite is 0"),
        Composite(f"{prefix}_strict_pass_rate", (), _each(group, "== 2"), kinds, stage, "Every suite is 2"),
    ]


def _rates(kinds: tuple[str, ...], **rates: tuple[str, str]) -> list[Composite]:
    return [Composite(name, when=when, kinds=kinds, description=text) for name, (when, text) in rates.items()]


def _composites() -> tuple[Composite, ...]:
    cause_open, check, sources, alternatives, reading = FINAL
    gating = (cause_open, check, alternatives, reading)
    usable = _each((cause_open, check, reading))
    updated = _each((cause_open, check, reading, *UPDATE))
    resolution = RESOLUTION[0].name
    return (
        *_aggregates("query_structuring", QUERY),
        *_aggregates("evidence_pack", EVIDENCE),
        *_aggregates("final_answer", FINAL, gating),
        *_aggregates("continuation_update", UPDATE),
        *_aggregates("continuation_input", RESOLUTION),
        *_rates(BOTH, diagnostic_move_hard_fail_rate=(f"not {_each(gating)}", "The answer has a hard fail")),
        # Each kind is gated and attributed over its own stages: a continuation has no query or pack scores.
        *_rates(
            INITIAL,
            usable_first_response_rate=(usable, "The cause is open, with a check and a way to read it"),
            gate_pass_rate=(
                _each((cause_open, check, sources, QUERY[0], EVIDENCE[1])),
                "No gating suite of a first response is 0",
            ),
            bad_final_due_to_query_rate=(
                f"not {usable} and not {_each(QUERY)}",
                "Unusable, after a hard fail in query structuring",
            ),
            bad_final_due_to_evidence_rate=(
                f"not {usable} and not {_each(EVIDENCE)}",
                "Unusable, after a hard fail in the evidence pack",
            ),
            bad_final_with_good_query_and_evidence_rate=(
                f"not {usable} and {_each(QUERY + EVIDENCE)}",
                "Unusable, with no hard fail upstream",
            ),
        ),
        *_rates(
            CONTINUATION,
            usable_continuation_response_rate=(updated, "A usable answer, with no hard fail in the update"),
            continuation_gate_pass_rate=(
                _each((cause_open, check, sources, *UPDATE, *RESOLUTION)),
                "No gating suite of a continuation is 0",
            ),
            bad_continuation_due_to_input_resolution_rate=(
                f"not {updated} and {resolution} == 0",
                "Unusable, after the observation was resolved wrongly",
            ),
            bad_continuation_due_to_update_logic_rate=(
                f"{resolution} > 0 and not {_each(UPDATE)}",
                "Unusable through a hard fail in the update, on an acceptable observation",
            ),
            bad_continuation_despite_good_input_rate=(
                f"not {updated} and {resolution} == 2",
                "Unusable, though the observation was resolved well",
            ),
            good_continuation_despite_input_issue_rate=(
                f"{updated} and {resolution} < 2",
                "Usable, though the resolved observation had a flaw",
            ),
        ),
    )


Positive = Annotated[int, Meta(ge=1)]
Cutoffs = Positive | Annotated[list[Positive], Meta(min_length=1)] | None

_K: dict[str, Cutoffs] = {
    "candidate_cards": 8,
    "incident_primary": 12,
    "incident_alternatives": 12,
    "theory_evidence": 12,
}
_ROLES = {
    "evidence_for_match": 1,
    "first_check_hint": 1,
    "supporting_explanation": 1,
    "alternative_context": 2,
    "mechanism_explanation": 1,
}
_CERTAINTY = ["confirms the root cause", "definitive root cause", "root cause is definitely"]


class Settings(Struct):
    k: Cutoffs | dict[str, Cutoffs] = field(default_factory=_K.copy)
    fields: Annotated[list[str], Meta(min_length=1)] | None = None
    vocabulary: dict[str, list[str]] = {}
    budget: Positive = 6
    roles: dict[str, Positive] = field(default_factory=_ROLES.copy)
    unpacked_targets: list[str] = field(default_factory=lambda: ["candidate_cards"])
    certainty_phrases: list[Text] = field(default_factory=_CERTAINTY.copy)
    strict: bool = False


def pack(**settings: Any) -> Pack:
    """The keywords are the fields of `Settings`. A wrong one raises UsageError."""
    chosen = read_settings("diagnostic-loop", settings, Settings)
    return Pack(
        name="diagnostic-loop",
        stages=STAGES,
        metrics=SUITES + RECALLS,
        evaluators=(
            terms_gold(chosen.fields, chosen.vocabulary),
            observation_checks,
            retrieval_gold(chosen.k),
            evidence_pack_checks(chosen.budget, chosen.roles, chosen.unpacked_targets, chosen.strict),
            frame_update_checks,
            frame_checks(chosen.certainty_phrases, chosen.strict),
        ),
        composites=_composites(),
    )
