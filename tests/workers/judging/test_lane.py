"""What is judged, when, and how often it is paid for."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from loopledger.config.project import load_project
from loopledger.ledger.store import now_us
from loopledger.schemas.errors import LedgerUnavailable, UsageError
from loopledger.schemas.events import RunKey
from loopledger.workers import sweep
from loopledger.workers.judging import JudgeLane
from loopledger.workers.runner import Runner
from tests.support.anthropic import Verdicts, record_of
from tests.support.events import START, iteration, run
from tests.support.judge import chats, outcomes, running, until, work_off
from tests.support.processes import Serve, eventually

DAY_US = 86400 * 10**6


def another_worker(ledger, **options):
    return Runner(ledger.store, load_project(ledger.config), **options)


def spent(ledger):
    return ledger.value("SELECT sum(cost_usd) FROM judge_calls")


def test_nothing_is_judged_before_its_end_however_long_it_takes(ledger, api):
    ledger.configure("judge: true\nabandon_after: 0.001s")
    slow, endless = (iteration(name, "1", input=name, output="Done.") for name in ("slow", "endless"))
    slow[-1]["time"] = (START + timedelta(minutes=20)).isoformat()

    async def scenario():
        async with running(ledger.runner) as lane:
            lane.wake(ledger.load(slow[:-1] + endless[:-1]).runs)
            await until(lambda: not lane.backlog)
            assert api.requests == []
            lane.wake(ledger.load(slow[-1:]).tally.owed)
            await until(lambda: not lane.backlog)

    asyncio.run(scenario())
    assert ledger.rows("SELECT run_id FROM judge_calls") == [["slow"]]
    assert ledger.value("SELECT state FROM iterations WHERE run_id = 'endless'") == "abandoned"


def test_old_iterations_are_not_paid_for_when_the_judge_is_turned_on(ledger, api):
    ledger.load(chats(2, "old"))
    ledger.configure("judge: true")
    ledger.load(chats(2, "old") + chats(1, "new"))
    work_off(ledger.runner)
    assert ledger.rows("SELECT run_id FROM judge_calls") == [["new0"]]


def test_wakes_during_a_call_pay_nothing_and_a_later_turn_is_not_missed(ledger, api):
    ledger.configure("judge: true")
    api.hold_after = 0

    async def scenario():
        async with running(ledger.runner) as lane:
            keys = ledger.load(chats(1)).tally.owed
            lane.wake(keys)
            await until(lambda: api.requests)
            ledger.load(iteration("r0", "2", input="More", output="Done.", at=START + timedelta(minutes=1)))
            for _ in range(5):
                lane.wake(keys)
                await asyncio.sleep(0.01)
            assert ledger.value("SELECT count() FROM scores WHERE iteration_id = '2'") > 0  # the free ones
            api.hold_after = None
            await until(lambda: not lane.backlog)

    asyncio.run(scenario())
    assert len(api.requests) == 2
    assert outcomes(ledger) == {"scored": 2}


def test_identical_inputs_are_paid_for_once_across_runs_and_restarts(ledger, api):
    ledger.configure("judge: true")

    def same(name, minutes):
        return iteration(name, name, input="Hello", output="Hi.", at=START + timedelta(minutes=minutes))

    ledger.load([event for number in range(40) for event in same(f"a{number}", number)])
    work_off(ledger.runner)
    ledger.load(same("later", 99))
    work_off(another_worker(ledger))
    assert len(api.requests) == 1
    assert outcomes(ledger) == {"scored": 41}


def test_two_workers_woken_for_the_same_runs_pay_once(ledger, api):
    ledger.configure("judge: true")
    keys = ledger.load(chats(12)).tally.owed
    api.latency = 0.1

    async def scenario():
        async with running(ledger.runner) as first, running(another_worker(ledger)) as second:
            first.wake(keys)
            second.wake(keys)
            await until(lambda: not first.backlog and not second.backlog)

    asyncio.run(scenario())
    assert len(api.requests) == 12
    assert outcomes(ledger) == {"scored": 12}


@pytest.mark.parametrize("lost", ["score_log", "subjects"])
def test_a_worker_that_dies_after_a_reply_leaves_one_score_and_a_new_version_adds_one(
    ledger, api, monkeypatch, lost
):
    ledger.configure("judge: true")
    ledger.load(chats(1))
    api.script = [Verdicts(2), Verdicts(0)]
    insert = ledger.store.insert_lines

    def dying(table, *arguments):
        if table == lost:
            raise SystemError("killed")
        insert(table, *arguments)

    async def first_life():
        lane = JudgeLane(ledger.runner)
        lane.wake(sweep.owing(ledger.runner))
        await lane.run()

    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(ledger.store, "insert_lines", dying)
        asyncio.run(first_life())
    work_off(another_worker(ledger))
    history = "SELECT value FROM score_history WHERE metric = 'claims_supported' ORDER BY written"
    assert ledger.rows(history) == [[2]]
    assert sweep.owing(ledger.runner) == []

    ledger.configure("judge: {effort: high}")
    ledger.cli("evaluate", "--budget", 1)
    assert ledger.rows(history) == [[2], [0]]
    assert ledger.rows("SELECT value FROM scores WHERE metric = 'claims_supported'") == [[0]]


def test_an_outage_of_the_ledger_loses_no_reply(ledger, api, monkeypatch):
    ledger.configure("judge: true")
    ledger.load(chats(1))
    insert, failed = ledger.store.insert_lines, threading.Event()

    def losing_one_acknowledgement(table, *arguments):
        insert(table, *arguments)
        if table == "judge_log" and not failed.is_set():
            failed.set()
            raise LedgerUnavailable("down")

    monkeypatch.setattr(ledger.store, "insert_lines", losing_one_acknowledgement)
    work_off(ledger.runner)
    assert failed.is_set()
    assert (len(api.requests), ledger.value("SELECT count() FROM judge_calls")) == (1, 1)
    assert outcomes(ledger) == {"scored": 1}


def test_the_daily_budget_holds_across_workers_and_restarts_until_the_next_day(ledger, api):
    ledger.configure("judge: {daily_budget: 0.15, max_tokens: 500}")
    noon = now_us() // DAY_US * DAY_US + DAY_US // 2
    keys = sorted(ledger.load(chats(60)).tally.owed)
    api.latency = 0.02

    async def scenario():
        workers = [another_worker(ledger, clock=lambda: noon) for _ in range(2)]
        async with running(workers[0]) as first, running(workers[1]) as second:
            first.wake(keys[::2])
            second.wake(keys[1::2])
            await until(lambda: not first.backlog and not second.backlog)
            await asyncio.gather(first.drain(60), second.drain(60))

    asyncio.run(scenario())
    calls = len(api.requests)
    assert 0.12 < spent(ledger) <= 0.15
    assert outcomes(ledger) == {"scored": calls, "skipped": 60 - calls}
    assert "daily budget of $0.15" in ledger.value(
        "SELECT any(explanation) FROM scores WHERE outcome = 'skipped'"
    )

    ledger.load(chats(3, "restarted"))
    work_off(another_worker(ledger, clock=lambda: noon))
    assert len(api.requests) == calls

    ledger.load(chats(3, "tomorrow"))
    work_off(another_worker(ledger, clock=lambda: noon + DAY_US))
    assert len(api.requests) == calls + 3


def test_a_model_of_unknown_price_needs_one(ledger, api):
    ledger.configure("judge: {model: in-house-1}")
    with pytest.raises(UsageError, match=r"judge\.price"):
        JudgeLane(ledger.runner)
    ledger.configure("judge: {price: {input: 0, output: 100}, daily_budget: 1}")
    ledger.load(chats(1))
    work_off(ledger.runner)
    assert spent(ledger) == pytest.approx(0.05)


def test_sampling_takes_whole_runs_and_filters_leave_the_rest_alone(ledger, api):
    ledger.configure("judge: {sample_rate: 50%, labels: {env: prod}}")
    names = [f"r{number}" for number in range(30)]
    turns = [
        run(name, *(iteration(name, i, input=name + i, output="Done.") for i in "12"), labels={"env": "prod"})
        for name in names
    ]
    ledger.load([event for events in turns for event in events] + chats(3, "staging"))
    work_off(ledger.runner)
    per_run = "SELECT groupUniqArray(outcome) FROM scores WHERE metric = 'claims_supported' GROUP BY run_id"
    found = [outcome for ((outcome,),) in ledger.rows(per_run)]
    assert len(found) == 30
    assert 8 < found.count("skipped") < 22
    assert len(api.requests) == 2 * found.count("scored")
    assert ledger.rows("SELECT DISTINCT value, explanation FROM scores WHERE outcome = 'skipped'") == [
        [None, "not among the 50% of runs sampled"]
    ]
    assert sweep.owing(ledger.runner) == []


def test_samples_give_their_median_and_spread(ledger, api):
    ledger.configure("judge: {samples: 3, concurrency: 1}")
    ledger.load(chats(1))
    api.script = [Verdicts(2), Verdicts(0), Verdicts(1)]
    work_off(ledger.runner)
    ((value, detail),) = ledger.rows("SELECT value, detail FROM scores WHERE metric = 'claims_supported'")
    assert (value, json.loads(detail)) == (1, {"samples": [2, 0, 1], "spread": 2})


def test_drain_and_release_finish_what_is_in_flight_and_leave_the_rest_owed(ledger, api):
    ledger.configure("judge: {concurrency: 2}")
    keys = sorted(ledger.load(chats(8)).tally.owed)

    async def scenario(stop):
        api.hold_after = before = len(api.requests)
        async with running(ledger.runner) as lane:
            lane.wake(keys)
            await until(lambda: len(api.requests) == before + 2)
            stopping = asyncio.create_task(stop(lane))
            await asyncio.sleep(0.05)
            api.hold_after = None
            await stopping

    async def release(lane):
        lane.release(lambda key: key.run_id == "r7")
        await until(lambda: not lane.backlog)

    asyncio.run(scenario(lambda lane: lane.drain(60)))
    assert outcomes(ledger) == {"scored": 2}
    asyncio.run(scenario(release))
    assert outcomes(ledger) == {"scored": 5}
    assert len(api.requests) == 5
    assert [key.run_id for key in sorted(sweep.owing(ledger.runner))] == ["r4", "r5", "r6"]


def test_a_run_that_is_erased_during_its_call_does_not_come_back(ledger, api):
    ledger.configure("judge: true")
    ledger.load(chats(1))
    api.hold_after = 0

    async def scenario():
        async with running(ledger.runner) as lane:
            lane.wake([RunKey("default", "r0")])
            await until(lambda: api.requests)
            ledger.store.insert("erased", ("project", "run_id", "erased_us"), [("default", "r0", now_us())])
            api.hold_after = None
            await until(lambda: not lane.backlog)

    asyncio.run(scenario())
    assert ledger.rows("SELECT run_id, iteration_id, reply, cost_usd > 0 FROM judge_calls") == [
        ["", "", "", 1]
    ]
    assert ledger.value("SELECT count() FROM score_log WHERE evaluator = 'judge'") == 0


def test_a_secret_that_is_already_in_the_ledger_is_masked_before_it_is_sent(ledger, api):
    ledger.load(
        iteration("r", "1", input="My member number is M-123456", output={"pin": "9911", "text": "Hi"})
    )
    ledger.configure("masking: {patterns: 'M-\\d+', fields: pin}")
    ledger.cli("evaluate", "--judge")
    (sent,) = map(record_of, api.requests)
    assert "123456" not in sent
    assert "9911" not in sent
    assert sent.count("[masked]") == 2


def test_a_users_own_paid_evaluator_runs_in_the_lane(ledger, api):
    source = """
        from loopledger.evaluators import evaluator

        @evaluator(paid=True)
        def length(output):
            return len(output)
    """
    ledger.configure("evaluators: checks.py", checks=source)
    ledger.load(chats(2))
    assert outcomes(ledger, "length") == {}
    work_off(ledger.runner)
    assert ledger.rows("SELECT value FROM scores WHERE metric = 'length'") == [[5], [5]]
    assert api.requests == []


def test_serve_judges_live_work_while_a_backfill_runs_through_it(ledger, api):
    ledger.load(chats(10, "old"))
    ledger.configure("judge: {concurrency: 2}")
    ledger.close()
    api.latency = 0.1
    with Serve("--data", ledger.data) as server, ThreadPoolExecutor(1) as thread:
        backfill = thread.submit(ledger.cli, "evaluate", "--budget", 1)
        eventually(lambda: api.requests)
        assert server.post(chats(3, "live")).status == 200
        assert backfill.result().code == 0
        eventually(lambda: len(api.requests) == 13)
        assert server.stop() == 0
    assert len(api.requests) == 13
    assert outcomes(ledger) == {"scored": 13}
