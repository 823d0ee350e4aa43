"""Runs for the judge to read, and a lane to read them."""

import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cache

import pytest

from loopledger.workers import sweep
from loopledger.workers.judging import JudgeLane
from loopledger.workers.judging.examples import shipped_examples
from tests.support.anthropic import MockAnthropic
from tests.support.events import START, iteration, run, step
from tests.support.ledger import lines_of


@pytest.fixture
def api(monkeypatch):
    """The mock, which the SDK's variables point at. No test may send it what the real API would refuse."""
    with MockAnthropic() as mock:
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        yield mock
    assert mock.invalid == []


@cache
def sound(kind):
    return next(example.inputs for example in shipped_examples() if example.inputs.get("kind") == kind)


def diagnosis(run_id, **started):
    """Two iterations, to which all 13 suites apply. No two runs have a prompt in common."""
    first, second = sound("initial"), sound("continuation")
    pack = step("evidence_pack", {"pack": first["pack"]})
    return run(
        run_id,
        iteration(
            run_id,
            "1",
            step("query_structuring", {"terms": first["terms"]}),
            pack,
            input=f"{first['query']} ({run_id})",
            output=first["frame"],
        ),
        iteration(
            run_id,
            "2",
            step("observation_resolution", {"observation": second["observation"]}),
            pack,
            input=f"{second['input']} ({run_id})",
            output=second["frame"],
            at=START + timedelta(seconds=30),
        ),
        **started,
    )


def chats(count, prefix="r", **options):
    """Runs of one turn with no frame: one call and two scores each."""
    names = [f"{prefix}{number}" for number in range(count)]
    return [e for name in names for e in iteration(name, "1", input=f"Ask {name}", output="Done.", **options)]


def import_events(ledger, events, *arguments):
    return ledger.cli("import", "-", *arguments, input=lines_of(events))


def outcomes(ledger, metric="claims_supported"):
    return dict(
        ledger.rows(f"SELECT outcome, count() FROM scores WHERE metric = '{metric}' GROUP BY outcome")
    )


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def running(runner):
    lane = JudgeLane(runner)
    task = asyncio.create_task(lane.run())
    await asyncio.sleep(0)
    try:
        yield lane
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def work_off(runner):
    """What is owed, by a lane that then stops as it would on SIGTERM."""

    async def work():
        async with running(runner) as lane:
            lane.wake(sweep.owing(runner))
            await until(lambda: not lane.backlog or lane.paused)
            await lane.drain(60)
            return lane

    return asyncio.run(work())
