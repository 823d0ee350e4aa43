"""`evaluate`, and the judge's part of `import`."""

import os
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

from loopledger.ledger import spend
from tests.support.anthropic import Failure, Verdicts, record_of
from tests.support.events import START, iteration
from tests.support.judge import api as api
from tests.support.judge import chats, diagnosis, import_events, outcomes
from tests.support.ledger import LOOPLEDGER
from tests.support.processes import eventually

CHECKS = """
    import pathlib
    from loopledger.evaluators import evaluator

    @evaluator
    def length(input):
        if pathlib.Path("broken").exists():
            raise RuntimeError("broken")
        return len(input)
"""


def start_evaluate(ledger, *arguments):
    ledger.close()
    command = [*LOOPLEDGER, "evaluate", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ledger.folder, env=os.environ, stdout=subprocess.DEVNULL)


def test_it_backfills_a_new_evaluator_within_the_filters_and_retries_errors(ledger):
    ledger.load(chats(2, "old") + chats(3, "new", at=START + timedelta(days=2)))
    ledger.configure("evaluators: checks.py", checks=CHECKS)
    (ledger.folder / "broken").touch()
    assert ledger.cli("evaluate", "--since", "2026-03-02", "--json").json["errors"] == 3
    (ledger.folder / "broken").unlink()
    assert ledger.cli("evaluate", "--since", "2026-03-02", "--json").json["scores"] == 3
    assert outcomes(ledger, "length") == {"scored": 3}
    assert "Wrote 2 scores" in ledger.cli("evaluate").out
    assert "Wrote 0 scores" in ledger.cli("evaluate").out


def test_it_keeps_a_project_files_definitions_until_it_is_told_to_drop_them(ledger, api):
    ledger.configure("metrics: {latency_ms: {floor: 1000}}")
    ledger.load(chats(1))
    ledger.config.unlink()
    ledger.config = None
    definitions = "SELECT count() FROM definitions"
    ledger.cli("evaluate")
    assert ledger.value(definitions) == 1
    assert "--config" in ledger.cli("evaluate", "--judge").err
    ledger.cli("evaluate", "--reset")
    assert ledger.value(definitions) == 2


def test_a_key_in_the_environment_alone_causes_no_call(ledger, api):
    assert import_events(ledger, diagnosis("a") + chats(1)).code == 0
    assert ledger.cli("evaluate").code == 0
    assert ledger.cli("evaluate", "--budget", 5).code == 2
    ledger.configure("judge: {enabled: false, model: claude-opus-5-6}")
    assert import_events(ledger, chats(1, "more")).code == 0
    assert api.requests == []
    assert ledger.value("SELECT count() FROM scores WHERE layer = 'judge'") == 0
    loaded = "from loopledger.config.project import *; import sys; load_project(None); print(*sys.modules)"
    assert b"anthropic" not in subprocess.check_output([sys.executable, "-c", loaded])


def test_import_judges_what_it_loads_once_and_nothing_else(ledger, api):
    import_events(ledger, chats(2, "earlier") + chats(1, "other"))
    first = import_events(ledger, chats(2, "earlier") + chats(1, "fresh"), "--judge")
    assert first.code == 0
    assert "The judge made 3 calls" in first.out
    before = ledger.views()
    assert import_events(ledger, chats(2, "earlier"), "--judge", "--json").json["judge"]["calls"] == 0
    assert ledger.views() == before
    import_events(ledger, chats(1, "unjudged"))
    assert outcomes(ledger) == {"scored": 3}


def test_import_skips_what_is_over_the_daily_budget_and_evaluate_makes_up_for_it(ledger, api):
    ledger.configure("judge: {daily_budget: 0}")
    assert "evaluate --budget" in import_events(ledger, chats(3)).out
    assert outcomes(ledger) == {"skipped": 3}
    unpaid = ledger.cli("evaluate")
    assert "3 calls to claude-sonnet-5-6" in unpaid.out
    assert "Nothing was sent" in unpaid.out
    assert api.requests == []
    ledger.cli("evaluate", "--budget", "$1")
    assert outcomes(ledger) == {"scored": 3}


@pytest.mark.parametrize(("key", "message"), [("wrong-key", "refused the key"), ("", "there is no key")])
def test_import_with_a_bad_key_says_so_and_the_work_waits(ledger, api, monkeypatch, key, message):
    with monkeypatch.context() as patch:
        patch.setenv("ANTHROPIC_API_KEY", key)
        patch.setenv("HOME", str(ledger.folder))
        patch.delenv("XDG_CONFIG_HOME", raising=False)
        failed = import_events(ledger, chats(3), "--judge", "--json")
    assert failed.code == 1
    assert message in failed.json["judge"]["paused"]
    assert "wrong-key" not in failed.out + failed.err
    assert outcomes(ledger) == {}
    assert ledger.cli("evaluate", "--judge").code == 0
    assert outcomes(ledger) == {"scored": 3}


def test_dry_run_prints_what_is_then_sent_and_changes_nothing(ledger, api):
    ledger.load(diagnosis("a"))
    before = ledger.views(), ledger.rows("SELECT * FROM definitions")
    planned = ledger.cli("evaluate", "--dry-run", "--json", "--kind", "continuation").json
    shown = ledger.cli("evaluate", "--dry-run", "--kind", "continuation").out
    assert api.requests == []
    assert (ledger.views(), ledger.rows("SELECT * FROM definitions")) == before

    done = ledger.cli("evaluate", "--judge", "--kind", "continuation").out
    assert done.index("3 calls to claude-sonnet-5-6: an estimated $") < done.index("The judge made 3 calls")
    assert sorted((each["request"] for each in planned), key=record_of) == sorted(api.requests, key=record_of)
    for sent in api.requests:
        assert sent["system"][0]["text"] in shown
        assert record_of(sent) in shown


def test_errors_are_asked_again_only_when_told_to(ledger, api):
    api.script = [Verdicts(stop_reason="max_tokens")]
    import_events(ledger, chats(2), "--judge")
    ledger.cli("evaluate", "--judge")
    assert outcomes(ledger) == {"scored": 1, "error": 1}
    ledger.configure("judge: {max_tokens: 9000}")
    ledger.cli("evaluate", "--budget", 1, "--retry-errors")
    assert outcomes(ledger) == {"scored": 2}
    assert [request["max_tokens"] for request in api.requests] == [6000, 6000, 9000]


def test_a_budget_that_runs_out_hides_no_earlier_verdict(ledger, api):
    import_events(ledger, chats(30), "--judge")
    ledger.configure("judge: {model: claude-opus-5-6, max_tokens: 500}")
    judged = ledger.cli("evaluate", "--budget", 0.15, "--json").json["judge"]
    assert 0.1 < judged["cost_usd"] <= 0.15
    assert judged["over_budget"]
    assert outcomes(ledger) == {"scored": 30}
    ledger.cli("evaluate", "--budget", 1)
    assert len(api.requests) == 60


def test_a_backfill_that_is_killed_or_interrupted_repeats_only_calls_in_flight(ledger, api, monkeypatch):
    ledger.load(chats(30, "scored", labels={"part": "first"}) + chats(70))
    ledger.configure("judge: {concurrency: 4, daily_budget: 0}")
    ledger.cli("evaluate", "--budget", 5, "--label", "part=first")

    api.hold_after = 50
    with start_evaluate(ledger, "--budget", 5) as process:
        eventually(lambda: len(api.requests) == 54)
        process.kill()
    # Without this, its claims would lapse only after some seconds.
    ledger.store.execute(
        f"ALTER TABLE judge_claims UPDATE written = written - {spend.LEASE_SECONDS} WHERE 1 "
        "SETTINGS mutations_sync = 1"
    )

    api.hold_after = 70
    with start_evaluate(ledger, "--budget", 5) as process:
        eventually(lambda: len(api.requests) == 74)
        process.send_signal(signal.SIGINT)
        api.hold_after = None
    assert outcomes(ledger) == {"scored": len(api.requests) - 4}

    ledger.cli("evaluate", "--budget", 5)
    assert len(api.requests) == 104
    assert ledger.rows(
        "SELECT count(), uniq(time), toString(any(time)) FROM score_history WHERE metric = 'claims_supported'"
    ) == [[100, 1, "2026-03-01 12:00:00.000000"]]


def test_batches_cost_half_and_their_failures_are_errors(ledger, api):
    odd = iteration("run: 7/é " + "x" * 80, "1", input="Odd", output="Done.")
    ledger.load(chats(4) + odd)
    api.script = [Failure(400, "invalid_request_error"), "expired"]
    assert ledger.cli("evaluate", "--judge", "--batch").code == 2
    assert ledger.cli("evaluate", "--judge", "--batch", "--budget", 1).code == 0
    assert api.requests == []
    assert outcomes(ledger) == {"scored": 3, "error": 2}
    for call in ledger.records("SELECT * FROM judge_calls WHERE outcome = 'ok'"):
        read, written = call["cache_read_tokens"], call["cache_write_tokens"]
        whole = (call["input_tokens"] - read - written) * 2 + read * 0.1 + written * 2.5 + 500 * 10
        assert call["cost_usd"] == pytest.approx(whole / 2e6)


def test_batches_keep_the_budget_over_several_rounds(ledger, api):
    ledger.load(chats(40))
    ledger.configure("judge: {max_tokens: 500}")
    judged = ledger.cli("evaluate", "--batch", "--budget", 0.06, "--json").json["judge"]
    assert len(api.batches) > 1
    assert 0.045 < judged["cost_usd"] <= 0.06
    assert outcomes(ledger) == {"scored": judged["calls"]}


def test_a_batch_outlives_its_command_and_is_not_sent_twice(ledger, api):
    ledger.load(chats(3))
    api.batches_end = False
    with start_evaluate(ledger, "--judge", "--batch", "--budget", 1) as process:
        eventually(lambda: api.polls)
        process.kill()
    api.batches_end = True
    ledger.cli("evaluate", "--judge")
    assert (len(api.batches), api.requests) == (1, [])
    assert outcomes(ledger) == {"scored": 3}
