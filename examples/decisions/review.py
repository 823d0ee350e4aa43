"""One review of a diagnosis: a rejected decision, a restart in mid-call, and an accepted retry.

Writes review.json and runs.jsonl in the working directory. The model's replies are scripted.
"""

import json
from pathlib import Path

import loopledger
from loopledger.evaluators.decisions import Evidence, Hypothesis, Request, Review

STORE = Path("review.json")
HYPOTHESES = [
    Hypothesis("pool", "The connection pool is exhausted"),
    Hypothesis("deploy", "The 11:30 deploy slowed the queries"),
]
EVIDENCE = [
    Evidence("pool-usage", ("100 of 100 connections in use from 11:42",), "payments-db, 11:00 to 12:00"),
    Evidence("query-times", ("p95 is 12 ms before and after 11:30",), "payments-db, 11:00 to 12:00"),
    Evidence("table-layout", ("columns: id, state, opened_at",), schema_only=True),
]


def ask_model(request: Request) -> str:
    """A real runtime sends `request.text`. This one cites a schema until the feedback objects."""
    countercheck = {
        "hypothesis_id": "deploy",
        "prediction": "Queries are slower after 11:30",
        "evidence_ids": ["query-times"],
        "result": "They are not",
    }
    basis = {
        "causal_explanation": "Requests wait for a free connection",
        "scope_limits": "payments-db, from 11:00 to 12:00",
        "sufficient_for_change": True,
        "contradictions": [],
    }
    return json.dumps(
        {
            "status": "confirmed",
            "cause_id": "pool",
            "evidence_ids": ["pool-usage" if request.feedback else "table-layout"],
            "confidence": "high",
            "alternatives": {"deploy": "refuted"},
            "counterchecks": [countercheck],
            "decision_basis": basis,
        }
    )


def decide() -> Review:
    review = Review.start("incident-4711", "Why is checkout slow?", HYPOTHESES, EVIDENCE)
    while not review.accepted and len(review.attempts) < 3:
        review = review.begin(f"call-{len(review.attempts) + 1}")
        STORE.write_text(json.dumps(review.record()))
        review = Review.load(json.loads(STORE.read_text()))  # as after a restart
        review = review.answer(ask_model(review.request))
        STORE.write_text(json.dumps(review.record()))
        attempt = review.attempts[-1]
        verdict = ", ".join(failure.code for failure in attempt.failures or ()) or "accepted"
        print(attempt.call_ref, attempt.request_hash[:12], verdict)
    return review


def main() -> None:
    recorder = loopledger.MemoryRecorder()
    with recorder.run("incident-4711") as run, run.iteration() as turn, turn.step("decision") as step:
        step.output = {"decision": decide().record()}
    Path("runs.jsonl").write_bytes(b"".join(recorder.lines))


if __name__ == "__main__":
    main()
