"""Reviews, checked again from the ledger."""

import json
import runpy

import loopledger
from loopledger.evaluators.decisions import Review
from tests.support.data import ROOT
from tests.support.decisions import basis, reply, review
from tests.support.scores import stored

CHECKS = ("decision_valid", "decision_request_intact", "decision_replays")
UNKNOWN = "not_applicable"


def decided(answer=None, **context):
    return review(**context).begin("c1").answer(answer or reply()).record()


def test_what_the_ledger_makes_of_each_record(ledger):
    edited, approved = decided(), decided(reply(evidence_ids=["times"]), protocol=1)
    edited["context"]["question"] = "Another?"
    approved["attempts"][0]["failures"] = []
    long_reply = json.dumps(reply(decision_basis=basis(causal_explanation="Because. " * 300_000)))
    cases = {
        "accepted": (decided(), (1, 1, 1)),
        "rejected by its own protocol": (decided(reply(evidence_ids=["times"]), protocol=1), (0, 1, 1)),
        "pending": (review().begin("c1").record(), (UNKNOWN, 1, 1)),
        "edited": (edited, (1, 0, 1)),
        "approved by hand": (approved, (0, 1, 0)),
        "masked": (decided(finding="key sk-ant-" + "a1B2" * 8), (1, UNKNOWN, 1)),
        "shortened": (decided(long_reply), (UNKNOWN, 1, UNKNOWN)),
        "reply alone": (review().record() | {"reply": reply(counterchecks=[])}, (0, None, None)),
    }
    recorder = loopledger.MemoryRecorder()
    for name, (record, _) in cases.items():
        with recorder.run(name) as run, run.iteration() as turn, turn.step("decision") as step:
            step.output = {"decision": record}
    ledger.load(recorder.lines)
    found = {name: tuple(map(scores.get, CHECKS)) for name, scores in stored(ledger).items()}
    assert found == {name: expected for name, (_, expected) in cases.items()}


def test_the_examples_hashes_can_be_checked_from_the_ledger(ledger, capsys):
    runpy.run_path(ROOT / "examples/decisions/review.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert ledger.cli("import", "runs.jsonl").code == 0
    assert stored(ledger, "stage = 'decision'")["incident-4711"] == dict.fromkeys(CHECKS, 1) | {
        "decision_attempts": 2,
        "decision_failures.schema_only_evidence": 1,
    }
    event = json.loads(ledger.value("SELECT body FROM events WHERE type = 'step_finished'"))
    assert f"call-2 {Review.load(event['output']['decision']).request.hash[:12]} accepted" in printed
