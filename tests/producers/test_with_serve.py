"""The SDK against a real `loopledger serve`."""

import runpy
import shutil
from hashlib import sha256

import pytest

import loopledger
from loopledger.ledger.connect import open_folder
from loopledger.producers import http
from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.processes import Serve, eventually

PROJECTS = ("killed", "docs", "examples", "kept", "remote")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    data = tmp_path_factory.mktemp("served") / "data"
    tokens = {"LOOPLEDGER_TOKENS": ",".join(f"{name}=token-of-{name}" for name in PROJECTS)}
    with Serve("--data", data, env=tokens) as server, open_folder(data) as store:
        yield server, store


@pytest.fixture
def connect(served, monkeypatch):
    """Aims recorders at a project, by its token. Returns a function that queries that project's views."""
    server, store = served

    def to(project):
        monkeypatch.setenv("LOOPLEDGER_URL", server.url)
        monkeypatch.setenv("LOOPLEDGER_TOKEN", f"token-of-{project}")
        return lambda columns, view, where="1": store.rows(
            f"SELECT {columns} FROM {view} WHERE project = '{project}' AND {where}"
        )

    return to


def test_kill_9_of_an_agent_loses_nothing_and_counts_and_scores_once(connect, agent, tmp_path):
    select = connect("killed")
    program = """
        expected = {"ranked": {"notes": ["a"]}}
        for number in range(int(os.environ["FIRST"]), 10**6):
            with recorder.run(str(number), expected=expected) as run, run.iteration() as iteration:
                for stage in ("plan", "retrieval", "answer"):
                    with iteration.step(stage, input="word " * 50) as step:
                        step.output = {"ranked": {"notes": ["b", "a"]}}
            print(number, flush=True)
            if number % 10 == 0:
                time.sleep(0.005)
    """
    finished = []
    for first in (0, 100_000, 200_000):
        process = agent(program, FIRST=str(first))
        finished += [process.stdout.readline().strip() for _ in range(700)]
        eventually(lambda: select("1", "events", f"run_id = '{first}'"))  # noqa: B023
        process.kill()
        finished += process.stdout.read().split()
        process.wait()
    assert list(tmp_path.glob("spool/*/*.jsonl"))
    assert loopledger.Recorder().close(120) == 0

    counts = dict(select("run_id, count()", "events", "1 GROUP BY run_id"))
    assert {counts[run_id] for run_id in finished} == {10}
    assert len(finished) * 10 >= 20_000
    assert len(counts) - len(finished) <= 3  # the runs that were cut short
    assert select("sum(conflicts)", "events") + select("count()", "rejected") == [[0], [0]]

    def scored(view):
        return sorted(
            run_id for [run_id] in select("run_id", view, "metric = 'rr_strict.notes' AND value = 0.5")
        )

    complete = sorted(run_id for [run_id] in select("run_id", "events", "type = 'iteration_finished'"))
    eventually(lambda: len(scored("scores")) >= len(complete))
    assert scored("scores") == scored("score_history") == complete


@pytest.mark.parametrize("release", [path.name for path in (ROOT / "tests/fixtures/spool").glob("*.*.*")])
def test_the_spool_of_an_earlier_release_is_shipped_whole(connect, served, tmp_path, release):
    select = connect("kept")
    written = ROOT / "tests/fixtures/spool" / release
    folder = shutil.copytree(written, tmp_path / "spool" / sha256(served[0].url.encode()).hexdigest()[:16])
    assert (loopledger.Recorder().close(60), list(folder.iterdir())) == (0, [])
    lines = [line for path in written.iterdir() for line in path.read_text("utf-8").splitlines()]
    stored = {body.replace(',"project":"kept"', "") for [body] in select("body", "events")}
    assert len(lines) == 20
    assert set(lines) <= stored
    eventually(lambda: select("1", "scores", "run_id = 'kept-1' AND metric = 'rr_strict.theory'"))


def test_a_remote_server_is_sent_gzip(connect, monkeypatch):
    select = connect("remote")
    monkeypatch.setattr(http, "_is_loopback", lambda host: False)
    monkeypatch.setenv("no_proxy", "*")
    with loopledger.Recorder() as recorder:
        recorder.score("run", "metric", 1)
        assert recorder.flush(60) == 0
    assert select("type", "events") == [["score_recorded"]]


def test_a_line_that_the_server_refuses_is_logged_and_blocks_nothing(connect, caplog):
    select = connect("docs")
    with loopledger.Recorder() as recorder:
        recorder.score("refused", "evidence_pack_role_fit", 7)
        recorder.score("refused", "evidence_pack_role_fit", 2)
        assert recorder.flush(60) == 0
    assert "7 is off the scale" in caplog.text
    assert select("count()", "events", "run_id = 'refused'") == [[1]]


def test_the_manuals_examples_run(connect, caplog):
    select, names = connect("docs"), {}
    for block in blocks("docs/sdk.md", "python"):
        exec(block, names)
    assert (names["recorder"].close(60), caplog.text) == (0, "")
    eventually(lambda: select("count()", "iterations", "state = 'complete'") == [[4]])
    assert select("count()", "effects", "tool = 'read_logs'") == [[2]]
    assert select("count()", "events", "body LIKE '%[email]%'") == [[1]]


def test_the_example_programs_run(connect):
    select = connect("examples")
    for path in ROOT.glob("examples/sdk_*.py"):
        assert runpy.run_path(path, run_name="__main__")["recorder"].close(60) == 0
    runs = [["chat-17", 2], ["incident-4711", 1]]
    eventually(lambda: select("run_id, iterations", "runs", "state = 'complete' ORDER BY run_id") == runs)
    assert select("value", "scores", "metric = 'ndcg.notes'") == [[1]]
