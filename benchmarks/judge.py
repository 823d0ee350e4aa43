"""The judge on a mock with 200 ms of latency: throughput, prompt bytes, and the free scores beside it."""

import asyncio
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

from loopledger.cli.tuning import tune_for_batches
from loopledger.evaluators.judge.suite import shipped_rubrics
from loopledger.workers import sweep
from tests.support.anthropic import MockAnthropic
from tests.support.events import iteration, step
from tests.support.judge import diagnosis, running, until
from tests.support.ledger import Ledger

LATENCY, CONCURRENCY, RUNS = 0.2, 32, 400


def serve_mock(connection):
    with MockAnthropic(LATENCY) as api:
        connection.send(api.env)
        connection.recv()


def prompt_bytes(ledger):
    ledger.load(diagnosis("bytes"))
    sizes = []
    for isolate in (False, True):
        ledger.configure(json.dumps({"suites": {name: {"isolate": isolate} for name in shipped_rubrics()}}))
        planned = ledger.cli("evaluate", "--dry-run", "--json").json
        sizes.append((len(planned) / 2, sum(len(json.dumps(each["request"])) for each in planned)))
    (calls, shared), (each_calls, apart) = sizes
    print(f"calls an iteration: {calls:g}, against {each_calls:g} with one a suite (target: at most 3)")
    print(f"prompt bytes: {shared / apart:.2f} of one call a suite (target: at most 0.5)")


def free_latencies(ledger, name, go_on):
    """From an iteration's last event to its free scores, ten times a second. No suite applies to these."""
    times = []
    while go_on(len(times)):
        began = time.perf_counter()
        ledger.load(iteration(f"{name}{len(times)}", "1", step("plan")))
        times.append(time.perf_counter() - began)
        time.sleep(0.1)
    return statistics.median(times) * 1000, statistics.quantiles(times, n=20)[-1] * 1000


async def judge(ledger, name, probed):
    ledger.load([event for number in range(RUNS) for event in diagnosis(f"{name}{number}")])
    async with running(ledger.runner) as lane:
        began = time.perf_counter()
        lane.wake(sweep.owing(ledger.runner))
        busy = probed and await asyncio.to_thread(free_latencies, ledger, "busy", lambda _: lane.backlog)
        await until(lambda: not lane.backlog, 300)
        rate = lane.judged.calls / (time.perf_counter() - began)
        await lane.drain(10)
    assert (lane.judged.calls, lane.judged.failed_calls) == (RUNS * 6, 0)
    return rate / (CONCURRENCY / LATENCY), busy


def main():
    ours, theirs = multiprocessing.Pipe()
    mock = multiprocessing.get_context("spawn").Process(target=serve_mock, args=(theirs,), daemon=True)
    mock.start()
    os.environ.update(ours.recv())
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
        prompt_bytes(ledger)
        ledger.configure(f"judge: {{concurrency: {CONCURRENCY}, daily_budget: 1000}}")
        tune_for_batches()
        idle = free_latencies(ledger, "idle", lambda count: count < 60)
        alone, _ = asyncio.run(judge(ledger, "alone", probed=False))
        beside, busy = asyncio.run(judge(ledger, "beside", probed=True))
    ours.send(None)
    mock.join()
    print(f"throughput: {alone:.2f} of what {CONCURRENCY} calls at once allow (target: at least 0.8)")
    print(f"throughput beside live traffic: {beside:.2f}")
    for name, before, during in zip(("median", "p95"), idle, busy, strict=True):
        print(f"free scores, {name}: {during:.0f} ms beside the judge, {during / before:.2f} of idle")


if __name__ == "__main__":
    main()
