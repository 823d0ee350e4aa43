"""`import` and `serve` beside a bare chDB insert of the same lines, and the time until scores are visible."""

import asyncio
import random
import statistics
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import msgspec

from benchmarks.processes import measured, serve
from benchmarks.workload import Workload, bare_insert
from loopledger.ledger.connect import open_folder
from loopledger.ledger.store import Store, literal

SENDERS = 32
REQUEST_EVENTS = 200
TRIES = 3


def requests_of(path: Path) -> Iterator[bytes]:
    """As runtimes send them: a run's lines come from one sender, in order, cut wherever a request is full."""
    lines = path.read_bytes().splitlines(keepends=True)
    share = -(-len(lines) // SENDERS)
    for start in range(0, share, REQUEST_EVENTS):
        for sender in range(SENDERS):
            yield b"".join(
                lines[sender * share + start : sender * share + min(start + REQUEST_EVENTS, share)]
            )


async def send_all(
    url: str, bodies: list[bytes], per_second: float = 0, stop: threading.Event | None = None
) -> None:
    began, queue = time.perf_counter(), iter(enumerate(bodies))

    async def sender(session: aiohttp.ClientSession) -> None:
        for number, body in queue:
            if per_second:
                await asyncio.sleep(began + number * REQUEST_EVENTS / per_second - time.perf_counter())
            while not (stop and stop.is_set()):
                async with session.post(f"{url}/v1/events", data=body) as response:
                    if response.status == 200:
                        break
                    await asyncio.sleep(float(response.headers["Retry-After"]))
            else:
                return

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(sender(session) for _ in range(SENDERS)))


def wait_until_scored(url: str) -> None:
    while b'loopledger_lag{queue="scoring"} 0.0' not in urllib.request.urlopen(f"{url}/metrics").read():
        time.sleep(0.02)


def serve_seconds(data: Path, bodies: list[bytes], events: int) -> float:
    with serve(data) as (url, _), open_folder(data) as store:
        seconds_until_visible(url, store, Workload(0))  # the first price loads the price list
        before = store.value("SELECT sum(events) FROM subjects FINAL WHERE iteration_id = ''")
        began = time.perf_counter()
        asyncio.run(send_all(url, bodies))
        wait_until_scored(url)
        seconds = time.perf_counter() - began
        assert (
            store.value("SELECT sum(events) FROM subjects FINAL WHERE iteration_id = ''") == before + events
        )
    return seconds


def seconds_until_visible(url: str, store: Store, workload: Workload) -> float:
    lines = workload.run(1)
    run_id = msgspec.json.decode(lines[0])["run_id"]
    query = f"SELECT count() FROM scores WHERE project = 'default' AND run_id = {literal(run_id)}"
    began = time.perf_counter()
    urllib.request.urlopen(f"{url}/v1/events", b"\n".join(lines)).close()
    while not store.value(query):
        time.sleep(0.005)
    return time.perf_counter() - began


def p95_ms(url: str, store: Store, workload: Workload, seconds: float) -> str:
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        times.append(1000 * seconds_until_visible(url, store, workload))
        time.sleep(random.random() / 10)
    p50, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    return f"p50 {p50:.0f} ms, p95 {p95:.0f} ms, n={len(times)}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, path = Path(name), Path(name, "events.jsonl")
        print(f"--help: {min(measured('--help').seconds for _ in range(5)):.3f} s (target 0.2)")
        for size in (2_000, 200_000, 1_000_000):
            events = Workload(size).write(path, size)
            bodies = list(requests_of(path))
            tries = [
                (
                    *bare_insert(path),
                    measured("import", path, "--data", folder / f"import-{size}-{n}"),
                    serve_seconds(folder / f"serve-{size}-{n}", bodies, events),
                )
                for n in range(TRIES if size < 10**6 else 1)
            ]
            inserts, process, imported, served = (min(column) for column in zip(*tries, strict=True))
            print(f"{events:,} events of {path.stat().st_size / events:.0f} bytes")
            print(f"  bare insert: {inserts:.2f} s, {process:.2f} s with its process")
            print(
                f"  import: {imported.seconds:.2f} s, "
                f"{1e6 * imported.cpu_seconds / events:.0f} µs of CPU an event; "
                f"{process / imported.seconds:.2f} of "
                f"the bare process (target 0.4), {inserts / imported.seconds:.2f} of its inserts alone"
            )
            print(
                f"  serve: {served:.2f} s, {events / served:,.0f} a second; "
                f"{inserts / served:.2f} of the inserts (target 0.25)"
            )

        with serve(folder / "latency") as (url, _), open_folder(folder / "latency") as store:
            workload, stop = Workload(3), threading.Event()
            seconds_until_visible(url, store, workload)
            print(f"finished to scores visible, idle: {p95_ms(url, store, workload, 10)} (target p95 100)")
            half = events / served / 2
            load = threading.Thread(target=asyncio.run, args=[send_all(url, bodies, half, stop)])
            load.start()
            print(f"  at {half:,.0f} events a second: {p95_ms(url, store, workload, 20)} (target p95 1,000)")
            stop.set()
            load.join()


if __name__ == "__main__":
    main()
