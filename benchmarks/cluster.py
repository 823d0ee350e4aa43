"""Kafka to ClickHouse to scores, beside a bare chDB insert, and the time from finished to scored.

The broker, ClickHouse, a writer and a worker share this machine. Needs Linux, Java and Maven.
`python -m benchmarks.cluster`
"""

import asyncio
import os
import signal
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

import loopledger
from benchmarks.workload import Workload, bare_insert
from loopledger.ledger.connect import open_server
from loopledger.ledger.reads import of_runs
from loopledger.producers.kafka import KafkaAddress, KafkaSender, pack
from tests.support.clickhouse import ClickHouse
from tests.support.cluster import Member, until
from tests.support.kafka import Broker
from tests.support.processes import free_port

EVENTS = 300_000
LIVE_EVENTS = 3
LATENCY_SECONDS = 12
TICK_SECONDS = 0.05


def cpu_seconds(process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def send(address: str, messages: list, over_seconds: float = 0) -> None:
    async def paced() -> None:
        kafka = KafkaAddress.parse(address)
        sender, began = KafkaSender(kafka, timeout=120), time.monotonic()
        ticks = max(int(over_seconds / TICK_SECONDS), 1)
        for tick in range(ticks):
            await asyncio.sleep(began + tick * TICK_SECONDS - time.monotonic())
            await sender.send(kafka.topic("events"), messages[tick::ticks])
        await sender.close()

    asyncio.run(paced())


def latencies(address: str, store) -> list[float]:
    """Seconds from the end of an iteration in the SDK until a query shows its score. It asks every 0.1 s."""
    waiting: dict[str, float] = {}
    found, end = [], time.monotonic() + LATENCY_SECONDS
    with (
        tempfile.TemporaryDirectory() as spool,
        loopledger.Recorder(address, project="probe", spool=spool) as recorder,
    ):
        while waiting or time.monotonic() < end:
            if time.monotonic() < end:
                with (
                    recorder.run(name := f"probe-{time.time_ns()}") as run,
                    run.iteration(expected={"ranked": {"docs": {"a": 1}}}) as iteration,
                    iteration.step("retrieval") as step,
                ):
                    step.output = {"ranked": {"docs": ["a", "b"]}}
                waiting[name] = time.monotonic()
            time.sleep(0.1)
            query = f"SELECT DISTINCT run_id FROM scores WHERE {of_runs('probe', waiting)}"
            found += [time.monotonic() - waiting.pop(name) for (name,) in store.rows(query)]
    return found


def show_latencies(label: str, seconds: list[float]) -> None:
    cuts = quantiles(seconds, n=20, method="inclusive")
    print(f"finished to scored, {label}: median {cuts[9]:.2f} s, p95 {cuts[18]:.2f} s (target 1 s)")


def show_cpu(processes: dict, before: dict[str, float], events: int) -> None:
    for name, process in processes.items():
        print(f"  CPU per event, {name}: {(cpu_seconds(process) - before[name]) / events * 1e6:.1f} µs")


def send_live(address: str, store, runs: list[list[bytes]]) -> None:
    """As slow agents do: each run is folded anew after every few events."""
    folded = "SELECT sum(events) FROM subjects FINAL WHERE project = 'live' AND iteration_id = ''"
    sent = 0
    for start in range(0, max(map(len, runs)), LIVE_EVENTS):
        lines = [line for run in runs for line in run[start : start + LIVE_EVENTS]]
        send(address, pack(b"\n".join(b'{"project":"live",' + line[1:] for line in lines))[0])
        sent += len(lines)
        while store.value(folded) < sent:
            time.sleep(0.5)


def main() -> None:
    workload = Workload()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        events = workload.write(file := folder / "events.jsonl", EVENTS)
        bare, _ = bare_insert(file)
        messages, _ = pack(file.read_bytes())
        runs = len({key for key, _ in messages})
        subjects = runs + sum(value.count(b'"iteration_started"') for _, value in messages)

        broker, clickhouse = stack.enter_context(Broker(folder)), stack.enter_context(ClickHouse(folder))
        address, url = broker.new_address(), clickhouse.new_database()
        processes = {"Kafka": broker.process, "ClickHouse": clickhouse.process}
        for role in ("writer", "worker"):
            options = ["--kafka", address, "--clickhouse", url, "--session-timeout", 300]
            member = stack.enter_context(Member([role, *options, "--port", port := free_port()], port))
            member.wait_until_healthy()
            processes[role] = member.process
        store = stack.enter_context(open_server(url))
        show_latencies("idle", latencies(address, store))

        processes["writer"].send_signal(signal.SIGSTOP)  # so that the topic is full when the clock starts
        send(address, messages)
        before = {name: cpu_seconds(process) for name, process in processes.items()}
        began = time.perf_counter()
        processes["writer"].send_signal(signal.SIGCONT)
        scored = "SELECT count() FROM runs WHERE project = 'default' AND state = 'complete'"
        # That query is too dear to repeat all along, so a cheap one comes first.
        until(lambda: store.value("SELECT count() FROM subjects") >= subjects)
        until(lambda: store.value(scored) == runs)
        seconds = time.perf_counter() - began
        print(f"bare chDB insert: {events / bare:,.0f} events a second")
        print(
            f"Kafka to scores: {events / seconds:,.0f} a second, {bare / seconds:.2f} of that (target 0.15)"
        )
        show_cpu(processes, before, events)

        half = int(events / seconds / 2 * LATENCY_SECONDS)
        load, _ = pack(b"\n".join(line for lines in workload.runs(half) for line in lines))
        loading = threading.Thread(target=send, args=[address, load, LATENCY_SECONDS])
        loading.start()
        show_latencies("at half of that load", latencies(address, store))
        loading.join()

        live = list(workload.runs(EVENTS // 5))
        before = {name: cpu_seconds(process) for name, process in processes.items()}
        send_live(address, store, live)
        print(f"runs that arrive {LIVE_EVENTS} events at a time:")
        show_cpu(processes, before, sum(map(len, live)))


if __name__ == "__main__":
    main()
