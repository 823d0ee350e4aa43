"""The validator's rules. Each yields a failure code and a detail for every fault that it finds.

A stored decision replays under these, so a rule that a protocol uses never changes: add a protocol.
"""

from collections.abc import Callable, Iterator

from loopledger.evaluators.decisions.records import Context, Contradiction, Decision
from loopledger.evaluators.text import is_blank

Faults = Iterator[tuple[str, str]]
Rule = Callable[[Decision, Context], Faults]

GUIDANCE = {
    "malformed_decision": "Reply with one JSON object that has the decision's fields and types.",
    "unknown_reference": "Cite only the evidence and hypothesis ids that the context lists.",
    "unsupported_cause": "Name the cause and cite evidence for it, or set status to inconclusive.",
    "schema_only_evidence": "Cite captures that hold findings. A schema says nothing of what happened.",
    "empty_evidence": "Cite captures that hold findings.",
    "missing_countercheck": "Test one alternative: give its prediction, the evidence and the result.",
    "inconsistent_decision": "Make the status, the cause and the alternatives agree.",
    "missing_decision_basis": "Give decision_basis, with a causal explanation and the limits of its scope.",
    "incomplete_contradiction": "Cite evidence and a reason. A supported rival alone is no contradiction.",
    "unresolved_contradiction": "Resolve it from the evidence, or set sufficient_for_change to false.",
    "missing_uncertainty": "Say in remaining_uncertainty what is still open. You need not research it.",
    "premature_readiness": "Set ready_to_change to false, and keep your confidence. Invent no missing data.",
    "foreign_evidence": "Cite, for each hypothesis, only evidence that was gathered for it.",
    "alternative_not_excluded": "Refute every alternative, or set status to inconclusive.",
}


def _support(decision: Decision) -> list[tuple[str | None, tuple[str, ...]]]:
    """Each hypothesis that the decision makes a claim on, with the evidence that is cited for the claim."""
    checks = [(check.hypothesis_id, check.evidence_ids) for check in decision.counterchecks]
    return [(decision.cause_id, decision.evidence_ids), *checks]


def _contradictions(decision: Decision) -> tuple[Contradiction, ...]:
    return decision.decision_basis.contradictions if decision.decision_basis else ()


def _alternatives(decision: Decision, context: Context) -> dict[str, str]:
    ids = [hypothesis.id for hypothesis in context.hypotheses if hypothesis.id != decision.cause_id]
    return {id_: decision.alternatives.get(id_, "unfinished") for id_ in ids}


def references_hold_findings(decision: Decision, context: Context) -> Faults:
    support = _support(decision)
    hypotheses = {None, *[hypothesis.id for hypothesis in context.hypotheses]}
    for named in dict(support) | decision.alternatives:
        if named not in hypotheses:
            yield "unknown_reference", f"there is no hypothesis {named!r}"
    evidence = {item.id: item for item in context.evidence}
    supporting = dict.fromkeys([id_ for _, ids in support for id_ in ids])
    for id_ in supporting | dict.fromkeys([id_ for c in _contradictions(decision) for id_ in c.evidence_ids]):
        if id_ not in evidence:
            yield "unknown_reference", f"there is no evidence {id_!r}"
        elif id_ in supporting and evidence[id_].schema_only:
            yield "schema_only_evidence", f"{id_} is only a schema"
        elif id_ in supporting and all(map(is_blank, evidence[id_].findings)):
            yield "empty_evidence", f"{id_} has no findings"


def cause_is_supported_and_counterchecked(decision: Decision, context: Context) -> Faults:
    if decision.status != "confirmed":
        return
    if decision.cause_id is None or not decision.evidence_ids:
        yield "unsupported_cause", "a confirmed decision needs a cause_id and evidence_ids"
    elif (state := decision.alternatives.get(decision.cause_id, "supported")) != "supported":
        yield "inconsistent_decision", f"{decision.cause_id} is both the confirmed cause and {state}"
    for check in decision.counterchecks:
        targeted = check.hypothesis_id != decision.cause_id and check.prediction.strip()
        if targeted and check.evidence_ids and check.result.strip():
            return
    yield "missing_countercheck", "no complete countercheck targets an alternative"


def basis_is_stated(decision: Decision, context: Context) -> Faults:
    basis = decision.decision_basis
    if basis is None:
        yield "missing_decision_basis", "there is no decision_basis"
    elif not (basis.causal_explanation.strip() and basis.scope_limits.strip()):
        yield "missing_decision_basis", "causal_explanation or scope_limits is blank"
    elif basis.sufficient_for_change and decision.status != "confirmed":
        yield "inconsistent_decision", "an inconclusive decision cannot be sufficient for a change"


def _is_sufficient(decision: Decision) -> bool:
    basis = decision.decision_basis
    return decision.status == "confirmed" and basis is not None and basis.sufficient_for_change


def contradictions_are_settled(decision: Decision, context: Context) -> Faults:
    for number, contradiction in enumerate(_contradictions(decision), 1):
        if not contradiction.material:
            continue
        if not (contradiction.evidence_ids and contradiction.reason.strip()):
            yield "incomplete_contradiction", f"contradiction {number} lacks evidence or a reason"
        if contradiction.resolution == "unresolved" and _is_sufficient(decision):
            yield "unresolved_contradiction", f"contradiction {number} is material and unresolved"


def unfinished_alternatives_are_admitted(decision: Decision, context: Context) -> Faults:
    if is_blank(decision.remaining_uncertainty):
        unfinished = [id_ for id_, state in _alternatives(decision, context).items() if state == "unfinished"]
        if unfinished:
            yield "missing_uncertainty", f"unfinished: {', '.join(unfinished)}"


def readiness_is_earned(decision: Decision, context: Context) -> Faults:
    if decision.ready_to_change and decision.missing_implementation_data:
        yield "premature_readiness", f"still missing: {', '.join(decision.missing_implementation_data)}"
    elif decision.ready_to_change and not _is_sufficient(decision):
        yield "premature_readiness", "the support is not declared sufficient for a change"


def evidence_stays_with_its_hypothesis(decision: Decision, context: Context) -> Faults:
    gathered_for = {item.id: item.hypothesis_id for item in context.evidence}
    for hypothesis, ids in _support(decision):
        for id_ in ids:
            if gathered_for.get(id_, hypothesis) != hypothesis:
                yield "foreign_evidence", f"{id_} was not gathered for {hypothesis}"


def alternatives_are_excluded(decision: Decision, context: Context) -> Faults:
    for id_, state in _alternatives(decision, context).items():
        if decision.status == "confirmed" and state != "refuted":
            yield "alternative_not_excluded", f"{id_} is {state}"
