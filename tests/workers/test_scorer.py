import asyncio
import threading

from loopledger.ingest.lines import LineChecker
from loopledger.ledger.writer import Writer
from loopledger.workers import runner, telemetry
from loopledger.workers.scorer import Scorer, _refresh
from tests.support.events import iteration
from tests.support.ledger import lines_of


def score(ledger, until):
    events = [event for name in range(20) for event in iteration(str(name), "i")]
    written = Writer(ledger.store).append(LineChecker().check(lines_of(events)))

    async def main():
        scorer = Scorer(ledger.runner)
        scorer.backlog = telemetry.Backlog("test", stalled_after_seconds=0.2)
        scorer.take(written)
        running = asyncio.create_task(scorer.run())
        await asyncio.wait_for(until(scorer), 60)
        running.cancel()

    asyncio.run(main())


def test_a_run_that_cannot_be_scored_holds_up_no_other(ledger, monkeypatch, caplog):
    fold = runner.fold_run
    monkeypatch.setattr(
        runner, "fold_run", lambda key, *rest: fold(key, *rest) if key.run_id != "7" else 1 / 0
    )
    score(ledger, Scorer.settled)
    assert ledger.value("SELECT count() FROM runs") == 19
    assert "run_id='7'" in caplog.text


def test_a_ledger_that_refuses_every_run_fails_the_health_check_and_the_work_waits(ledger, monkeypatch):
    refreshing = threading.Lock()  # a run that fails in a refresh where others pass is left to the sweep

    def refresh(*arguments):
        with refreshing:
            return _refresh(*arguments)

    monkeypatch.setattr("loopledger.workers.scorer._refresh", refresh)

    async def stalled_then_mended(scorer):
        while not scorer.backlog.problem:
            await asyncio.sleep(0.05)
        with refreshing:
            ledger.store.execute("RENAME TABLE hidden TO score_log")
        await scorer.settled()

    ledger.store.execute("RENAME TABLE score_log TO hidden")
    score(ledger, stalled_then_mended)
    assert ledger.value("SELECT count() FROM scores WHERE metric = 'latency_ms'") == 20


def test_ingest_gives_way_to_scoring_that_moves_and_not_to_scoring_that_is_stuck(ledger, monkeypatch):
    monkeypatch.setattr("loopledger.workers.scorer.EVENTS_AHEAD", 1)
    began, go_on = threading.Event(), threading.Event()
    refresh = ledger.runner.refresh
    monkeypatch.setattr(ledger.runner, "refresh", lambda *a: (began.set(), go_on.wait(), refresh(*a))[-1])

    async def behind_a_refresh(scorer):
        await asyncio.to_thread(began.wait)
        scorer.take(Writer(ledger.store).append(LineChecker().check(lines_of(iteration("late", "i")))))
        try:
            monkeypatch.setattr("loopledger.workers.scorer.GIVE_WAY_SECONDS", 0.01)
            await scorer.give_way()
            monkeypatch.setattr("loopledger.workers.scorer.GIVE_WAY_SECONDS", 3600)
            waiting = asyncio.create_task(scorer.give_way())
            assert not (await asyncio.wait([waiting], timeout=0.1))[0]
        finally:
            go_on.set()
        await waiting
        await scorer.settled()

    score(ledger, behind_a_refresh)
    assert ledger.value("SELECT count() FROM runs") == 21
