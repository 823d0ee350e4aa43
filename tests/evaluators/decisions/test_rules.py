import json

import pytest

from loopledger.evaluators.decisions import validate
from tests.support.decisions import COUNTERCHECK, basis, reply, review


def codes(protocol=2, **changes):
    failures = validate(reply(**changes), review(protocol).context)
    assert all(failure.detail and failure.guidance for failure in failures)
    return [failure.code for failure in failures]


def contradicted(sufficient=True, **changes):
    entry = {"description": "Early", "evidence_ids": ["times"], "resolution": "resolved", "reason": "Skew"}
    return basis(contradictions=[entry | changes], sufficient_for_change=sufficient)


def test_a_sound_decision_is_accepted_as_a_dict_or_as_text():
    assert codes() == []
    assert validate(json.dumps(reply()), review().context) == ()


@pytest.mark.parametrize(
    "text", ["I think so", '{"status": "conf', '{"status": "sure"}', "[]", "\ud800", None]
)
def test_a_malformed_reply_is_a_failure_and_no_exception(text):
    (failure,) = review().begin("c1").answer(text).attempts[0].failures
    assert failure.code == "malformed_decision"


@pytest.mark.parametrize(
    "changes",
    [
        {"evidence_ids": ["usage", "ghost"]},
        {"alternatives": {"deploy": "refuted", "ghost": "refuted"}},
        {"counterchecks": [COUNTERCHECK | {"hypothesis_id": "ghost"}]},
        {"counterchecks": [COUNTERCHECK | {"evidence_ids": ["ghost"]}]},
        {"decision_basis": contradicted(evidence_ids=["ghost"])},
    ],
)
def test_references_exist(changes):
    assert codes(**changes) == ["unknown_reference"]


def test_evidence_may_serve_any_hypothesis():
    swapped = {"evidence_ids": ["times"], "counterchecks": [COUNTERCHECK | {"evidence_ids": ["usage"]}]}
    assert codes(**swapped) == []
    assert codes(1, **swapped) == ["foreign_evidence"] * 2


def test_a_schema_only_capture_supports_nothing():
    assert codes(evidence_ids=["layout"]) == ["schema_only_evidence"]
    assert codes(counterchecks=[COUNTERCHECK | {"evidence_ids": ["layout"]}]) == ["schema_only_evidence"]


def test_a_confirmed_cause_needs_findings():
    assert codes(evidence_ids=["nothing"]) == ["empty_evidence"]
    assert codes(evidence_ids=[]) == ["unsupported_cause"]


@pytest.mark.parametrize(
    "changes", [None, {"hypothesis_id": "pool"}, {"prediction": " "}, {"evidence_ids": []}, {"result": ""}]
)
def test_at_least_one_targeted_countercheck(changes):
    assert codes(counterchecks=[COUNTERCHECK | changes] if changes else []) == ["missing_countercheck"]


def test_the_basis_is_stated():
    assert codes(decision_basis=None) == ["missing_decision_basis"]
    assert codes(decision_basis=basis(scope_limits=" ")) == ["missing_decision_basis"]


def test_the_parts_of_a_decision_agree():
    assert codes(alternatives={"deploy": "refuted", "pool": "refuted"}) == ["inconsistent_decision"]
    assert codes(status="inconclusive") == ["inconsistent_decision"]
    assert codes(status="inconclusive", decision_basis=basis(sufficient_for_change=False)) == []


def test_no_sufficiency_with_a_material_contradiction_unresolved():
    assert codes(decision_basis=contradicted(resolution="unresolved")) == ["unresolved_contradiction"]
    assert codes(decision_basis=contradicted(resolution="unresolved", sufficient=False)) == []
    assert codes(decision_basis=contradicted(resolution="unresolved", material=False)) == []
    assert codes(decision_basis=contradicted()) == []


def test_a_material_contradiction_has_evidence_and_a_reason():
    assert codes(decision_basis=contradicted(evidence_ids=[])) == ["incomplete_contradiction"]
    assert codes(decision_basis=contradicted(reason="")) == ["incomplete_contradiction"]


@pytest.mark.parametrize("alternatives", [{}, {"deploy": "unfinished"}])
def test_unfinished_alternatives_need_remaining_uncertainty(alternatives):
    assert codes(alternatives=alternatives) == ["missing_uncertainty"]
    assert codes(alternatives=alternatives, remaining_uncertainty="The deploy is half tested") == []


def test_another_supported_hypothesis_is_no_contradiction():
    assert codes(alternatives={"deploy": "supported"}) == []
    assert codes(1, alternatives={"deploy": "supported"}) == ["alternative_not_excluded"]


def test_confidence_stays_apart_from_readiness():
    lacking = {"confidence": "high", "missing_implementation_data": ["the limit"]}
    assert codes(**lacking) == []
    assert codes(**lacking, ready_to_change=True) == ["premature_readiness"]
    assert codes(confidence="low", ready_to_change=True) == []
    unsure = basis(sufficient_for_change=False)
    assert codes(confidence="high", ready_to_change=True, decision_basis=unsure) == ["premature_readiness"]
