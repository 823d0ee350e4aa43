import hashlib
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from loopledger.evaluators.decisions import Hypothesis, Review, rules, validate
from loopledger.schemas.errors import InputError, UsageError
from tests.support.decisions import reply, review
from tests.support.docs import blocks

SHARED_EVIDENCE = reply(evidence_ids=["times"])  # rejected by protocol 1, and accepted by protocol 2

ON_A_BARE_INSTALL = """
import json, sys
allowed = {*sys.stdlib_module_names, "loopledger", "msgspec"}
class Bare:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in allowed:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Bare())
from loopledger.evaluators.decisions import Review
print(Review.load(json.load(sys.stdin)).begin("c2").request.hash)
"""


def rejected(protocol=2):
    return review(protocol).begin("c1").answer(reply(evidence_ids=["ghost"]))


def test_a_retry_is_the_frozen_context_plus_all_earlier_failures():
    first = json.loads(review().begin("c1").request.text)
    request = rejected().begin("c2").answer("prose").begin("c3").request
    third = json.loads(request.text)
    assert third | {"feedback": []} == first
    assert [(each["call_ref"], each["failures"][0]["code"]) for each in third["feedback"]] == [
        ("c1", "unknown_reference"),
        ("c2", "malformed_decision"),
    ]
    assert third["feedback"][0]["failures"][0]["guidance"] == rules.GUIDANCE["unknown_reference"]
    assert request.hash == hashlib.sha256(request.text.encode()).hexdigest()


def test_the_hash_is_the_same_after_a_restart_on_the_bare_install():
    record = json.dumps(rejected().record(), sort_keys=True, indent=2)
    command = [sys.executable, "-c", ON_A_BARE_INSTALL]
    printed = subprocess.run(command, input=record, capture_output=True, text=True, check=True).stdout
    assert printed.strip() == rejected().begin("c2").request.hash


@pytest.mark.parametrize(("protocol", "digest"), [(1, "f0630c092af5d638"), (2, "94b002d13529da01")])
def test_a_released_protocols_request_never_changes(protocol, digest):
    assert review(protocol).begin("c1").request.hash.startswith(digest)


def test_reworded_guidance_changes_no_stored_hash(monkeypatch):
    pending = rejected().begin("c2")
    monkeypatch.setitem(rules.GUIDANCE, "unknown_reference", "Other words.")
    assert Review.load(pending.record()).request.hash == pending.attempts[-1].request_hash


def test_the_context_is_a_copy():
    finding = {"used": 100}
    pending = review(finding=finding).begin("c1")
    finding["used"] = 1
    assert '"used":100' in pending.request.text


def test_a_changed_record_gives_no_request():
    record = review().begin("c1").record()
    record["context"]["question"] = "Another?"
    with pytest.raises(InputError, match="changed after its request"):
        Review.load(record).answer(reply())


def test_a_pending_call_keeps_its_request_and_protocol():
    pending = review(protocol=1).begin("c1")
    resumed = Review.load(pending.record()).begin("c2")
    assert resumed == pending
    assert resumed.request.protocol == 1
    assert not resumed.answer(SHARED_EVIDENCE).accepted


def test_after_a_rejection_the_next_attempt_uses_the_current_protocol():
    old = review(protocol=1).begin("c1").answer(SHARED_EVIDENCE)
    done = old.begin("c2").answer(SHARED_EVIDENCE)
    assert done.accepted
    assert (done.request.protocol, done.context.evaluation_protocol) == (2, 1)
    assert done.attempts[0] == old.attempts[0]


def test_a_stored_decision_replays_under_its_own_protocol():
    refused = review(protocol=1).begin("c1").answer(SHARED_EVIDENCE)
    accepted = review(protocol=1).begin("c1").answer(reply(decision_basis=None))
    for stored in (refused, accepted):
        ((attempt, failures),) = Review.load(stored.record()).replay()
        assert failures == attempt.failures != validate(attempt.reply, stored.context, protocol=2)
    assert (refused.accepted, accepted.accepted) == (False, True)


def test_an_accepted_review_is_closed():
    done = review().begin("c1").answer(reply())
    with pytest.raises(UsageError, match="is decided"):
        done.begin("c2")
    with pytest.raises(UsageError, match="no pending call"):
        done.answer(reply())


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [("a", {}, "two hypotheses"), ("aa", {}, "'a' is used twice"), ("ab", {"protocol": 9}, "9 is unknown")],
)
def test_a_context_that_could_not_be_decided_is_refused(ids, options, message):
    with pytest.raises(InputError, match=message):
        Review.start("r", "Why?", [Hypothesis(id_, "A cause") for id_ in ids], [], **options)


def test_the_manuals_loop_accepts_the_manuals_reply():
    (code,), (answer,) = blocks("docs/decisions.md", "python"), blocks("docs/decisions.md", "json")
    step, saved = SimpleNamespace(), []
    exec(code, {"ask_model": lambda _: answer, "save": saved.append, "step": step})
    assert Review.load(saved[0]).pending
    assert Review.load(step.output["decision"]).accepted
