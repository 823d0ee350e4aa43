import gzip
import json
import stat
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException

import pytest

from loopledger.ingest.lines import LineChecker
from loopledger.ledger.remote import ADDRESS_FILE
from loopledger.ledger.writer import Writer
from loopledger.schemas.errors import LedgerUnavailable
from loopledger.schemas.limits import MAX_REQUEST_BYTES, MAX_REQUEST_LINES
from loopledger.server import bodies
from loopledger.server.running import running_server
from loopledger.workers import runner, scorer, telemetry
from tests.support.events import effect, iteration, run, step
from tests.support.ledger import LOOPLEDGER, lines_of
from tests.support.processes import Serve, eventually, request


def one_run(name, steps=1):
    return run(
        name, iteration(name, "i", *(step("plan", step_id=str(n)) for n in range(steps)), effect("search"))
    )


@contextmanager
def in_process(ledger):
    with running_server(ledger.store, ledger.runner.project) as server:
        send = partial(request, int(server.url.rpartition(":")[2]))
        yield server, send, lambda events, headers=None: send("POST", "/v1/events", lines_of(events), headers)


def test_a_bad_line_is_named_and_the_others_are_kept_and_scored(ledger):
    events = one_run("r")
    with in_process(ledger) as (server, _, post):
        reply = post(
            gzip.compress(lines_of([events[0], b"", b"{oops", *events[1:]])), {"Content-Encoding": "gzip"}
        )
        assert ledger.value("SELECT count() FROM events") == reply.json["accepted"] == len(events)
        assert [(each["line"], each["reason"][:8]) for each in reply.json["rejected"]] == [(3, "not JSON")]
        assert ledger.value("SELECT input FROM rejected") == "{oops"
        server.wait_until_scored()
        assert ledger.value("SELECT count() FROM scores WHERE metric = 'latency_ms'") == 1


@contextmanager
def held_inserts(ledger, monkeypatch):
    """Inserts of events wait until the block ends. Gives the list of those that have begun."""
    begun, release, insert = [], threading.Event(), ledger.store.insert_lines

    def held(table, *arguments):
        if table == "event_log":
            begun.append(table)
            release.wait(60)
        insert(table, *arguments)

    monkeypatch.setattr(ledger.store, "insert_lines", held)
    try:
        yield begun
    finally:
        release.set()


def waiting_requests():
    return telemetry.LAG.labels("events").collect()[0].samples[0].value


def test_the_answer_waits_for_the_insert_and_concurrent_requests_share_one(ledger, monkeypatch):
    with in_process(ledger) as (_, _, post), ThreadPoolExecutor(20) as senders:
        with held_inserts(ledger, monkeypatch) as inserts:
            replies = [senders.submit(post, one_run(str(n))) for n in range(20)]
            eventually(lambda: waiting_requests() == 20)
            assert not any(reply.done() for reply in replies)
        assert {reply.result().status for reply in replies} == {200}
        assert len(inserts) <= 2
        assert ledger.value("SELECT uniqExact(run_id) FROM events") == 20


def test_a_server_that_is_behind_answers_503_and_recovers(ledger, monkeypatch):
    monkeypatch.setattr(bodies, "BYTES_IN_FLIGHT", len(lines_of(one_run("a"))) + 10)
    with in_process(ledger) as (_, _, post), ThreadPoolExecutor(1) as sender:
        with held_inserts(ledger, monkeypatch) as inserts:
            first = sender.submit(post, one_run("a"))
            eventually(lambda: inserts)
            refused = post(one_run("b"))
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert first.result().status == post(one_run("b")).status == 200


def test_a_failed_insert_is_never_acknowledged(ledger, monkeypatch):
    def fail(*_):
        raise LedgerUnavailable("no space left")

    with in_process(ledger) as (_, _, post):
        with monkeypatch.context() as patch:
            patch.setattr(ledger.store, "insert_lines", fail)
            assert post(one_run("r")).status == 503
        assert post(one_run("r")).status == 200


def test_requests_past_the_limits_are_refused(ledger):
    zipped = {"Content-Encoding": "gzip"}
    with in_process(ledger) as (_, send, post):
        bomb = post(gzip.compress(b" " * MAX_REQUEST_BYTES + b"x", 1), zipped)
        assert (bomb.status, b"after decompression" in bomb.body) == (413, True)
        assert send("POST", "/v1/events", None, {"Content-Length": str(10**12)}).status == 413
        assert post(b"x\n" * (MAX_REQUEST_LINES + 1)).status == 413
        assert post(b"not gzip", zipped).status == 400
        assert post(gzip.compress(lines_of(one_run("r", 50)))[:-200], zipped).status == 400
        assert (
            post(zlib.compress(lines_of(one_run("r", 50)))[:-200], {"Content-Encoding": "deflate"}).status
            == 400
        )
        assert post(b"{}", {"Content-Encoding": "compress"}).status == 415
        assert ledger.value("SELECT count() FROM event_log") == 0
        assert post(one_run("r")).status == 200


def test_a_slow_evaluator_does_not_hold_up_ingest(ledger):
    checks = """
        import pathlib, time
        from loopledger.evaluators import evaluator

        @evaluator(timeout=60)
        def patient(kind):
            while not pathlib.Path("go").exists():
                time.sleep(0.01)
            return 1
    """
    ledger.configure("evaluators: checks.py", checks=checks)
    with in_process(ledger) as (server, send, post):
        assert [post(one_run(str(n))).status for n in range(3)] == [200] * 3
        assert ledger.value("SELECT count() FROM scores") == 0
        assert b'loopledger_lag{queue="scoring"} 0' not in send("GET", "/metrics").body
        (ledger.folder / "go").touch()
        server.wait_until_scored()
        assert ledger.value("SELECT count() FROM scores WHERE metric = 'patient'") == 3


def test_health_fails_when_work_waits_without_progress():
    backlog = telemetry.Backlog("test", stalled_after_seconds=0.05)
    backlog.waiting(3)
    assert "3 waiting" in eventually(lambda: backlog.problem)
    backlog.waiting(0)
    assert backlog.problem is None


def test_kill_9_under_a_stream_loses_nothing_acknowledged_and_all_is_scored_once(ledger):
    batches = [[event for n in range(10) for event in one_run(f"{batch}-{n}", 8)] for batch in range(100)]
    acknowledged = set()

    def send(number):
        with suppress(OSError, HTTPException):
            if server.post(batches[number]).status == 200:
                acknowledged.add(number)

    with Serve("--data", ledger.data) as server, ThreadPoolExecutor(4) as senders:
        for killed_after in (20, 60):
            sending = senders.map(send, sorted(set(range(100)) - acknowledged))
            eventually(lambda least=killed_after: len(acknowledged) >= least)
            server.kill()
            list(sending)
            server.start()
        list(senders.map(send, set(range(100)) - acknowledged))
        eventually(lambda: ledger.value("SELECT count() FROM runs WHERE state = 'complete'") == 1000)
        assert ledger.value("SELECT count() FROM events") == sum(map(len, batches)) > 20_000
        for view in ("scores", "score_history"):
            assert ledger.value(f"SELECT count() FROM {view} WHERE metric = 'latency_ms'") == 1000


def test_other_commands_work_through_the_server_on_the_owners_credential(ledger):
    with Serve("--data", ledger.data) as server:
        assert ledger.cli("import", "-", input=lines_of(one_run("imported"))).code == 0
        assert ledger.cli("report", "--json").json["counts"]["runs"] == 1
        assert ledger.cli("sql", "SELECT run_id FROM runs", "--format", "TSV").out == "imported\n"
        assert "UNKNOWN_TABLE" in ledger.cli("sql", "SELECT * FROM nothing").err
        failing = "SELECT number, throwIf(number = 3000000) FROM numbers(4000000)"
        assert ledger.cli("sql", failing, "--format", "TSV").code == 1

        address = ledger.data / ADDRESS_FILE
        assert stat.S_IMODE(address.stat().st_mode) == 0o600
        door = json.loads(address.read_text())
        assert request(door["port"], "POST", "/execute?format=", b"SELECT 1").status == 401
        assert request(server.port, "POST", "/execute?format=", b"SELECT 1").status in (404, 405)

        second = subprocess.run([*LOOPLEDGER, "serve", "--data", ledger.data], capture_output=True, text=True)
        assert (second.returncode, "holds" in second.stderr) == (2, True)

        server.post(one_run("last"))
        assert server.stop() == 0
        assert "Traceback" not in server.log
    ledger.close()
    assert ledger.value("SELECT count() FROM runs") == 2


def test_a_port_in_use_is_named(ledger):
    with in_process(ledger) as (server, _, _):
        command = [*LOOPLEDGER, "serve", "--data", "other", "--port", server.url.rpartition(":")[2]]
        result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "already in use" in result.stderr, "Traceback" in result.stderr) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize("path", ["/healthz", "/metrics"])
def test_status(ledger, path):
    with in_process(ledger) as (_, send, _):
        assert send("GET", path).status == 200


def test_a_long_run_is_folded_less_often_than_it_is_written_to_and_ends_whole(ledger, monkeypatch):
    monkeypatch.setattr(scorer, "REST_SECONDS_PER_EVENT", 1e-3)
    folded, fold = [], runner.fold_run
    monkeypatch.setattr(runner, "fold_run", lambda key, *rest: folded.append(key.run_id) or fold(key, *rest))
    with in_process(ledger) as (server, _, post):
        post(one_run("long", runner.LONG_RUN_EVENTS)[:-1])
        server.wait_until_scored()
        for number in range(10):
            post(iteration("long", str(number)) + one_run(f"short-{number}"))
        server.wait_until_scored()
    assert folded.count("long") < 6
    assert ledger.value("SELECT count() FROM scores WHERE metric = 'latency_ms'") == 21


def test_a_query_ends_when_its_reader_has_gone(ledger):
    endless = "SELECT count() FROM numbers(2e12) WHERE sipHash64(number) = 1 SETTINGS max_threads = 1"
    running = "SELECT count() FROM system.processes WHERE query LIKE '/*%'"
    with Serve("--data", ledger.data) as server:
        with subprocess.Popen([*LOOPLEDGER, "sql", endless, "--data", ledger.data]) as reader:
            eventually(lambda: ledger.value(running))
            reader.kill()
        eventually(lambda: not ledger.value(running))
        assert ledger.cli("sql", "DESCRIBE scores", "--json").json[0]["name"] == "project"
        assert server.stop() == 0


def test_a_reading_command_scores_what_a_killed_server_had_acknowledged(ledger):
    Writer(ledger.store).append(LineChecker().check(lines_of(one_run("r"))))
    assert ledger.cli("report", "--json").json["metrics"]["latency_ms"]["n"] == 1
