import asyncio

from loopledger.ingest.lines import LineChecker
from loopledger.ledger.writer import Writer
from loopledger.workers import runner, telemetry
from loopledger.workers.scorer import Scorer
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


def test_a_ledger_that_refuses_every_run_fails_the_health_check_and_the_work_waits(ledger):
    async def stalled_then_mended(scorer):
        while not scorer.backlog.problem:
            await asyncio.sleep(0.05)
        ledger.store.execute("RENAME TABLE hidden TO score_log")
        await scorer.settled()

    ledger.store.execute("RENAME TABLE score_log TO hidden")
    score(ledger, stalled_then_mended)
    assert ledger.value("SELECT count() FROM scores WHERE metric = 'latency_ms'") == 20
