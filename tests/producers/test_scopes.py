import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import loopledger
from loopledger.producers.testing import capture


def test_a_recorded_run_is_complete_and_scored_in_the_ledger(recorder, ledger):
    expected = {"ranked": {"theory": ["c2"]}}
    with recorder.run("incident", case_id="split", labels={"version": 2}, expected=expected) as run:
        for message in ("it is down", "yes"):
            with run.iteration(input=message) as iteration:
                with iteration.step("retrieval", input="query") as step:
                    step.output = {"ranked": {"theory": ["c7", "c2"]}}
                    step.effect("query_metrics", {"window": "10m"}, result=[1])
                iteration.output = "an answer"
    iteration.score("helpful", True, source="checker", floor=1)
    iteration.feedback(0, "too vague")
    assert ledger.load(recorder.lines).rejected == 0
    assert ledger.rows("SELECT kind, state, case_id, labels['version'] FROM iterations ORDER BY number") == [
        ["initial", "complete", "split", "2"],
        ["continuation", "complete", "split", "2"],
    ]
    assert ledger.rows("SELECT run_id, state FROM runs") == [["incident", "complete"]]
    assert ledger.rows("SELECT DISTINCT stage, arguments FROM effects") == [["retrieval", '{"window":"10m"}']]
    assert ledger.rows(
        "SELECT DISTINCT metric, value FROM scores "
        "WHERE metric IN ('rr_strict.theory', 'helpful', 'feedback') ORDER BY metric"
    ) == [["helpful", 1], ["rr_strict.theory", 0.5]]
    assert ledger.rows("SELECT explanation FROM score_history WHERE source = 'human'") == [["too vague"]]


def test_a_run_left_open_takes_its_next_turn_in_another_recorder(ledger):
    first, second = loopledger.MemoryRecorder(), loopledger.MemoryRecorder()
    with first.run("chat", finish=False) as run, run.iteration():
        pass
    ledger.load(first.lines)
    assert ledger.value("SELECT state FROM runs") == "open"
    with second.run("chat") as run, run.iteration():
        pass
    ledger.load(second.lines)
    assert ledger.rows("SELECT state, iterations, conflicts FROM runs") == [["complete", 2, 0]]
    assert ledger.value("SELECT kind FROM iterations WHERE number = 2") == "continuation"


@pytest.mark.parametrize(
    ("error", "status", "text"),
    [
        (ValueError("no"), "error", "ValueError: no"),
        (KeyboardInterrupt(), "cancelled", None),
        (asyncio.CancelledError(), "cancelled", None),
        (SystemExit(0), "ok", None),
        (SystemExit(3), "error", "SystemExit: 3"),
    ],
)
def test_an_exception_is_recorded_and_passes_through(recorder, recorded, error, status, text):
    with pytest.raises(type(error)) as raised, recorder.iteration() as iteration, iteration.step("plan"):
        raise error
    assert raised.value is error
    for kind in ("step_finished", "iteration_finished"):
        assert [(event["status"], event.get("error")) for event in recorded(kind)] == [(status, text)]
    assert recorded("run_finished")[0]["status"] == status


def test_a_handled_failure_and_a_wait_are_set_by_hand(recorder, recorded, caplog):
    with recorder.iteration(kind="second") as iteration:
        with iteration.step("plan") as step:
            step.error = TimeoutError("slow")
        iteration.status = "waiting"
    assert recorded("step_finished")[0]["error"] == "TimeoutError: slow"
    assert recorded("iteration_finished")[0]["status"] == "waiting"
    assert "kind must be one of initial, continuation" in caplog.text


def test_decorators_record_arguments_results_and_nesting(recorder, recorded):
    @loopledger.tool
    def restart(hosts, force=False):
        hosts.clear()
        raise OSError("refused")

    class Agent:
        @recorder.run(id_from="chat")
        @recorder.iteration
        def turn(self, chat, message):
            return self.plan(message, 1, 2)

        @loopledger.step("planning")
        def plan(self, message, *rest):
            with loopledger.step("acting"), suppress(OSError):
                restart(["a"], force=True)
            return message.upper()

    assert Agent().turn("c1", message="hi") == "HI"
    assert {json.loads(line)["run_id"] for line in recorder.lines} == {"c1"}
    assert recorded("iteration_started")[0]["input"] == {"chat": "c1", "message": "hi"}
    outer, inner = recorded("step_started")
    assert (outer["name"], outer["input"]) == ("plan", {"message": "hi", "rest": [1, 2]})
    assert inner["parent"] == outer["step_id"]
    assert recorded("step_finished")[1]["output"] == "HI"
    [effect] = recorded("effect_committed")
    assert effect["arguments"] == {"hosts": ["a"], "force": True}
    assert (effect["step_id"], effect["is_error"], effect["result"]) == (
        inner["step_id"],
        True,
        "OSError: refused",
    )


def test_a_bare_run_decorator_gives_each_call_its_own_run(recorder, recorded):
    double = recorder.run(lambda number: 2 * number)
    assert [double(1), double(2)] == [2, 4]
    assert len({event["run_id"] for event in recorded("run_finished")}) == 2


def test_outside_an_iteration_nothing_is_recorded_and_nothing_raises(recorder):
    with capture() as recording:
        assert loopledger.step(abs)(-1) == loopledger.tool(abs)(-1) == 1
        loopledger.effect("tool")
        loopledger.current_step().output = 1
    assert (recording.lines, loopledger.current_iteration(), loopledger.current_run()) == ([], None, None)


def test_concurrent_tasks_keep_their_own_iterations(recorder, recorded):
    @loopledger.step("think")
    async def think(name):
        await asyncio.sleep(0)
        return loopledger.current_run().id

    async def converse(name):
        async with recorder.run(name) as run, run.iteration():
            await asyncio.gather(think(name), think(name))

    async def main():
        await asyncio.gather(*map(converse, "abc"))

    asyncio.run(main())
    assert sorted((e["run_id"], e["output"]) for e in recorded("step_finished")) == [(n, n) for n in "aabbcc"]
    assert not any("parent" in event for event in recorded("step_started"))


def test_threads_share_an_iteration_without_a_gap_in_seq(recorder, recorded):
    work = loopledger.step("work")(lambda number: number)
    with recorder.iteration() as iteration, iteration.step("fan_out") as step, ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(loopledger.bind(work), range(500))) == sum(range(500))
    assert sorted(event.seq for event in recorder.events if event.iteration_id) == list(range(1004))
    assert {event["parent"] for event in recorded("step_started")[1:]} == {step.id}


def test_the_off_switch_leaves_no_trace_until_a_capture(monkeypatch, tmp_path):
    monkeypatch.setenv("LOOPLEDGER_DISABLED", "1")
    recorder = loopledger.Recorder()

    @recorder.iteration
    def turn():
        with loopledger.step("plan") as step:
            step.effect("tool")
        return 7

    assert (turn(), recorder.close()) == (7, 0)
    with capture() as recording:
        turn()
    assert len(recording.events) == 7
    assert list(tmp_path.iterdir()) == []


def test_labels_from_the_environment_win(monkeypatch):
    monkeypatch.setenv("LOOPLEDGER_LABELS", "version=v9, rung = 2")
    recorder = loopledger.MemoryRecorder()
    labels = {"version": "v1", "team": "a"}
    with recorder.run(labels=labels) as run, run.iteration(labels=labels):
        pass
    assert recorder.events[0].labels == {"version": "v9", "team": "a", "rung": "2"}
    assert recorder.events[1].labels == {"version": "v9", "team": "a"}


@pytest.mark.parametrize("order", ["", "plan,search,answer"])
def test_stages_after_the_chosen_one_do_not_run(monkeypatch, order):
    monkeypatch.setenv("LOOPLEDGER_THROUGH_STAGE", "search")
    monkeypatch.setenv("LOOPLEDGER_STAGES", order)
    recorder, ran = loopledger.MemoryRecorder(), []
    with recorder.iteration() as iteration:
        for stage in ("plan", "search", "plan", "answer"):
            with suppress(Exception), iteration.step(stage):
                ran.append(stage)
    assert ran == ["plan", "search", "plan"]
    assert (recorder.events[1].through_stage, recorder.events[-2].status) == ("search", "ok")
    assert [event.seq for event in recorder.events if event.iteration_id] == list(range(8))


def test_the_sdk_needs_msgspec_alone():
    program = """
import sys
before = set(sys.modules)
import loopledger
[getattr(loopledger, name) for name in loopledger.__all__]
loopledger.Recorder()
print(*{name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
"""
    variables = {"LOOPLEDGER_URL": "file:///dev/null"}
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, env=variables).split()
    assert set(loaded) - {"typing_extensions"} == {"loopledger", "msgspec"}
