"""OTLP from sent to queryable, bytes on disk and time to start, beside arize-phoenix.

Phoenix's gRPC port binds every interface, so the whole measurement runs in a network namespace that has
only loopback. Where none can be made, Phoenix is left out.
"""

import argparse
import http.client
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks import peers
from benchmarks.workload import MODELS, TOOLS, Workload
from loopledger.ledger.connect import open_folder
from loopledger.ledger.erasure import wait_for_old_parts

SPANS_PER_TRACE = 8
SPANS_PER_REQUEST = 512  # as the SDKs' batch processor sends them
SENDERS = 4
PHOENIX_REQUESTS = 7
ISOLATED = [
    "unshare",
    "--user",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]


class Measured(NamedTuple):
    start_seconds: float
    spans_per_second: float
    bytes_per_span: float


def _attributes(values: dict[str, str | int]) -> list[KeyValue]:
    return [
        KeyValue(key=key, value=AnyValue(**{"int_value" if type(value) is int else "string_value": value}))
        for key, value in values.items()
    ]


def _trace(workload: Workload, session: str, start_ns: int) -> Iterator[Span]:
    """A turn in OpenInference's convention, which both read. A span has about 500 bytes in and out."""
    pick = workload.random
    trace_id, root_id = pick.randbytes(16), pick.randbytes(8)
    for number in range(SPANS_PER_TRACE):
        is_root = number == SPANS_PER_TRACE - 1
        kind = "AGENT" if is_root else ("LLM", "TOOL", "CHAIN")[number % 3]
        values: dict[str, str | int] = {
            "openinference.span.kind": kind,
            "input.value": workload.text(500),
            "output.value": workload.text(500),
        }
        if kind == "LLM":
            values["llm.model_name"] = pick.choice(MODELS)
            values["llm.token_count.prompt"] = pick.randint(500, 9000)
            values["llm.token_count.completion"] = pick.randint(20, 900)
        elif kind == "TOOL":
            values["tool.name"] = pick.choice(TOOLS)
            values["input.value"] = json.dumps({"query": values["input.value"], "limit": 20})
        elif is_root:
            values["session.id"] = session
        began = start_ns + (0 if is_root else number * 10**8 + pick.randrange(10**7))
        yield Span(
            trace_id=trace_id,
            span_id=root_id if is_root else pick.randbytes(8),
            parent_span_id=b"" if is_root else root_id,
            name=kind.lower(),
            start_time_unix_nano=began,
            end_time_unix_nano=began + (10**9 if is_root else pick.randrange(10**7, 9 * 10**7)),
            attributes=_attributes(values),
        )


def requests(count: int) -> list[bytes]:
    """Conversations of three turns. The turns of one are in different requests."""
    workload, bodies, start_ns = Workload(), [], time.time_ns() - 3600 * 10**9
    for number in range(count):
        if number % 3 == 0:
            sessions = [workload.name() for _ in range(SPANS_PER_REQUEST // SPANS_PER_TRACE)]
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add()
        group.resource.attributes.extend(_attributes({"service.name": "helpdesk", "service.version": "v1"}))
        spans = group.scope_spans.add().spans
        for session in sessions:
            spans.extend(_trace(workload, session, start_ns + number * 2 * 10**9))
        bodies.append(request.SerializeToString())
    return bodies


def _status(port: int, method: str, path: str, body: bytes | None = None) -> int:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        try:
            connection.request(method, path, body, {"Content-Type": "application/x-protobuf"})
        except ConnectionRefusedError:
            return 0
        return connection.getresponse().status


def _wait(condition: Callable[[], bool], pause: float) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(pause)


@contextmanager
def _serving(command: list[str], port: int, env: dict[str, str]) -> Iterator[float]:
    """Gives the seconds until it was healthy."""
    began = time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        _wait(lambda: _status(port, "GET", "/healthz") == 200, 0.02)
        yield time.perf_counter() - began
    finally:
        process.terminate()
        process.wait()


def _rate(port: int, bodies: list[bytes], queryable: Callable[[], int]) -> float:
    def send(body: bytes) -> None:
        _wait(lambda: _status(port, "POST", "/v1/traces", body) == 200, 0.2)

    first, *rest = bodies  # the first has a server load what it needs, and is not timed
    send(first)
    _wait(lambda: queryable() >= SPANS_PER_REQUEST, 0.25)
    began = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(send, rest))
    _wait(lambda: queryable() >= len(bodies) * SPANS_PER_REQUEST, 0.25)
    return len(rest) * SPANS_PER_REQUEST / (time.perf_counter() - began)


def _bytes_in(folder: Path) -> int:
    while True:
        with suppress(FileNotFoundError):  # ClickHouse is still removing old parts
            return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure_ours(bodies: list[bytes], folder: Path, port: int) -> Measured:
    """A span is queryable when it is in `steps`, so its trace has settled and has been scored."""
    command = [sys.executable, "-m", "loopledger", "--data", str(folder), "serve", "--port", str(port)]
    with _serving(command, port, {}) as start_seconds, open_folder(folder) as store:
        empty = _bytes_in(folder)
        rate = _rate(port, bodies, lambda: store.value("SELECT count() FROM steps"))
        _wait(lambda: not store.value("SELECT count() FROM span_inbox"), 0.25)
        _wait(lambda: not store.value("SELECT count() FROM system.merges"), 0.25)
        wait_for_old_parts(store)
        return Measured(start_seconds, rate, (_bytes_in(folder) - empty) / (len(bodies) * SPANS_PER_REQUEST))


def measure_phoenix(python: str, bodies: list[bytes], folder: Path, port: int) -> Measured:
    """Its bytes are the database's pages, without the write-ahead log."""
    env = {
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }

    def value(query: str) -> int:
        with closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True, timeout=60)) as database:
            return database.execute(query).fetchone()[0]

    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with _serving([python, "-m", "phoenix.server.main", "serve"], port, env) as start_seconds:
        empty = value(size)
        rate = _rate(port, bodies, lambda: value("SELECT count(*) FROM spans"))
        return Measured(start_seconds, rate, (value(size) - empty) / (len(bodies) * SPANS_PER_REQUEST))


def _measure(spans: int, phoenix_python: str | None, port: int) -> None:
    bodies = requests(spans // SPANS_PER_REQUEST)
    with tempfile.TemporaryDirectory() as scratch:
        results = {"loopledger": measure_ours(bodies, Path(scratch, "ledger"), port)}
        if phoenix_python:
            folder = Path(scratch, "phoenix")
            results["arize-phoenix"] = measure_phoenix(
                phoenix_python, bodies[:PHOENIX_REQUESTS], folder, port + 1
            )
    for name, (start, rate, size) in results.items():
        print(f"{name:14} {rate:8,.0f} spans/s  {size:6,.0f} bytes a span  {start:5.1f} s to start")
    if phoenix_python:
        start, rate, size = (ours / theirs for ours, theirs in zip(*results.values(), strict=True))
        print(f"{'ratio':14} {rate:8.0f} times    {size:6.2f} of its bytes  {start:5.2f} of its time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=204_800)
    parser.add_argument("--port", type=int, default=14318)
    parser.add_argument("--alone", action="store_true", help="leave Phoenix out")
    parser.add_argument("--phoenix-python", help=argparse.SUPPRESS)  # given inside the namespace
    options = parser.parse_args()
    if options.phoenix_python:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            sys.exit("Phoenix runs only in a network namespace that has nothing but loopback.")
        _measure(options.spans, options.phoenix_python, options.port)
    elif options.alone or subprocess.run(["sh", "-c", '"$@"', "sh", *ISOLATED, "true"]).returncode:
        print(
            "Without Phoenix." if options.alone else "Without Phoenix: no network namespace can be made here."
        )
        _measure(options.spans, None, options.port)
    else:
        python = peers.python("arize-phoenix", "opentelemetry-sdk==1.45.3")
        again = [
            sys.executable,
            "-m",
            "benchmarks.otlp",
            "--spans",
            str(options.spans),
            "--phoenix-python",
            python,
        ]
        subprocess.run([*ISOLATED, *again], check=True)


if __name__ == "__main__":
    main()
