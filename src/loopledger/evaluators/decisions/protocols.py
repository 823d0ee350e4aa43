"""The evaluation protocols, and the validator. A released protocol's text and rules never change."""

from typing import Any, NamedTuple

import msgspec

from loopledger.evaluators.decisions import rules
from loopledger.evaluators.decisions.records import Context, Decision, Failure
from loopledger.schemas.errors import InputError


class Protocol(NamedTuple):
    instructions: str
    rules: tuple[rules.Rule, ...]


_REPLY = """\
Reply with one JSON object:
status: "confirmed" or "inconclusive"; cause_id; evidence_ids: the support for the cause;
confidence: "low", "medium" or "high"; alternatives: {id: "supported", "refuted" or "unfinished"};
counterchecks: [{hypothesis_id, prediction, evidence_ids, result}]"""

_FIRST = f"""\
Decide which hypothesis is the cause. Confirm it only if every alternative is refuted, one at least by a
countercheck. Cite for each hypothesis only the evidence that was gathered for it, and that holds findings.
{_REPLY}."""

_SECOND = f"""\
Decide whether one cause is supported well enough to justify a bounded change that can be verified.
You need not exclude every cause, and must not claim to have done so.
Any evidence may serve any hypothesis. Cite only evidence that holds findings: a schema supports nothing.
Say which prediction or prerequisite a finding tests, and keep each claim within the evidence's coverage.
What is absent from one filtered snapshot may still happen elsewhere.
Countercheck at least one alternative. Where others are unfinished, say what remains uncertain.
List the findings that conflict with the cause. That a rival is also supported is not such a conflict.
Confidence in the cause is not readiness to change: list the implementation data you lack, and invent none.
Correct every failure that `feedback` lists.
{_REPLY}; remaining_uncertainty;
decision_basis: {{causal_explanation, scope_limits, sufficient_for_change: boolean,
contradictions: [{{description, evidence_ids, material: boolean, resolution: "resolved" or "unresolved",
reason}}]}}; ready_to_change: boolean; missing_implementation_data: [text]."""

_ALWAYS = (rules.references_hold_findings, rules.cause_is_supported_and_counterchecked)

PROTOCOLS = {
    1: Protocol(
        _FIRST, (*_ALWAYS, rules.evidence_stays_with_its_hypothesis, rules.alternatives_are_excluded)
    ),
    2: Protocol(
        _SECOND,
        (
            *_ALWAYS,
            rules.basis_is_stated,
            rules.contradictions_are_settled,
            rules.unfinished_alternatives_are_admitted,
            rules.readiness_is_earned,
        ),
    ),
}
CURRENT_PROTOCOL = max(PROTOCOLS)


def protocol_of(number: int) -> Protocol:
    if number not in PROTOCOLS:
        raise InputError(f"evaluation protocol {number} is unknown; this release has 1 to {CURRENT_PROTOCOL}")
    return PROTOCOLS[number]


def _failure(code: str, detail: str) -> Failure:
    return Failure(code, detail, rules.GUIDANCE[code])


def validate(reply: Any, context: Context, protocol: int | None = None) -> tuple[Failure, ...]:
    """The failures of a `Decision`, or of its JSON as text or a dict; none if it is accepted.

    Uses the context's protocol unless another is given. Checks structure and references, never meaning.
    """
    chosen = protocol_of(context.evaluation_protocol if protocol is None else protocol)
    try:
        if isinstance(reply, str | bytes):
            decision = msgspec.json.decode(reply, type=Decision)
        else:
            decision = msgspec.convert(reply, Decision)
    except (ValueError, RecursionError) as error:
        return (_failure("malformed_decision", str(error)),)
    return tuple([_failure(*fault) for rule in chosen.rules for fault in rule(decision, context)])
