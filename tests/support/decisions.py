"""A review and a valid reply to it, to vary."""

from loopledger.evaluators.decisions import Evidence, Hypothesis, Review

COUNTERCHECK = {"hypothesis_id": "deploy", "prediction": "Slower", "evidence_ids": ["times"], "result": "No"}


def review(protocol=2, finding="100 of 100 in use"):
    hypotheses = [Hypothesis("pool", "The pool is full"), Hypothesis("deploy", "The deploy is slow")]
    evidence = [
        Evidence("usage", (finding,), hypothesis_id="pool"),
        Evidence(
            "times",
            ({"p95": 12.0, "by_status": {500: 2**64 + 1}, "where": "Zürich"},),
            hypothesis_id="deploy",
        ),
        Evidence("layout", ("columns: id",), schema_only=True),
        Evidence("nothing", (" ", [])),
    ]
    return Review.start("r1", "Why is it slow?", hypotheses, evidence, protocol)


def basis(**changes):
    stated = {"causal_explanation": "Requests wait", "scope_limits": "One hour"}
    return stated | {"sufficient_for_change": True, "contradictions": []} | changes


def reply(**changes):
    return {
        "status": "confirmed",
        "cause_id": "pool",
        "evidence_ids": ["usage"],
        "alternatives": {"deploy": "refuted"},
        "counterchecks": [COUNTERCHECK],
        "decision_basis": basis(),
    } | changes
