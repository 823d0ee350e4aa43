"""The SDK beside opentelemetry-sdk: CPU per step, start-up, memory, and the masker's throughput.

Each side runs in a process of its own, and ships to a third that only counts. `python -m benchmarks.sdk`
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from random import Random
from statistics import median

STEPS = 100_000
STEPS_PER_ITERATION = 10
ROUNDS = 3
WORDS = (  # noqa: SIM905
    "the a of to in is and after during with Checkout latency rose p99 on-call database replica pool "
    "timeouts. requests, connection deploy cache error_rate 503 queue; After API (eu-west-1) Before retry "
    "hypothesis node evidence 12:40 lag suggests that check whether traffic Because JSON but not"
).split()
START_UP = {
    "import": ("import loopledger", "import opentelemetry.sdk.trace"),
    "import and set-up": (
        "import loopledger; loopledger.Recorder()",
        "import opentelemetry.sdk.trace as t, opentelemetry.sdk.trace.export as e\n"
        "from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter\n"
        "t.TracerProvider().add_span_processor(e.BatchSpanProcessor(OTLPSpanExporter()))",
    ),
}


def texts(size):
    chance = Random(size)
    return [" ".join(chance.choices(WORDS, k=size // 3))[:size] for _ in range(251)]


def bodies(shape):
    """Text of 500 or 5,000 bytes, or an object of about 500."""
    if shape == "object":
        return [{"ranked": {"theory": text.split()[:20]}, "note": text[:320]} for text in texts(500)]
    return texts(int(shape))


def ours(url, values, steps):
    import loopledger

    recorder = loopledger.Recorder(url)

    def record():
        for first in range(0, steps, STEPS_PER_ITERATION):
            with recorder.run() as run, run.iteration() as iteration:
                for n in range(first, first + STEPS_PER_ITERATION):
                    with iteration.step("retrieval", input=values[n % 251]) as step:
                        step.output = values[n % 241]

    def finish():
        assert recorder.flush(60) == recorder.dropped == 0

    return record, finish


def otel(url, values, steps):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    # Its default queue would drop spans, and what is dropped costs nothing to ship.
    exporter = OTLPSpanExporter(f"{url}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=2 * steps))
    tracer = provider.get_tracer("benchmark")
    text = str if isinstance(values[0], str) else json.dumps  # an attribute cannot be an object

    def record():
        for first in range(0, steps, STEPS_PER_ITERATION):
            with tracer.start_as_current_span("iteration"):
                for n in range(first, first + STEPS_PER_ITERATION):
                    with tracer.start_as_current_span("retrieval") as span:
                        span.set_attribute("input", text(values[n % 251]))
                        span.set_attribute("output", text(values[n % 241]))

    return record, provider.shutdown


def measure(side, url, shape, steps):
    record, finish = {"ours": ours, "otel": otel}[side](url, bodies(shape), int(steps))
    thread, process = time.thread_time(), time.process_time()
    record()
    thread = time.thread_time() - thread
    finish()
    process = time.process_time() - process
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([thread * 1e6 / int(steps), process * 1e6 / int(steps), peak]))


def counting_server():
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.steps += body.count(b'"type":"step_finished"')
            answer = b'{"accepted":0}' if self.path == "/v1/events" else b""
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answer), answer))

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.steps = 0
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def masker_throughput():
    import loopledger
    from loopledger.schemas.masking import Masker

    recorder = loopledger.MemoryRecorder()
    for value in bodies("500") + bodies("object"):
        with recorder.iteration(input=value) as iteration, iteration.step("retrieval", input=value) as step:
            step.output = iteration.output = value
    data, masker = b"".join(recorder.lines) * 5, Masker()
    started = time.process_time()
    assert masker.mask(data) is data
    seconds = time.process_time() - started
    print(f"masker, ordinary lines: {len(data) / seconds / 1e6:.0f} MB/s")


def main():
    server = counting_server()
    url = f"http://127.0.0.1:{server.server_port}"
    with tempfile.TemporaryDirectory() as spool:
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("LOOPLEDGER_", "OTEL_"))}
        environment |= {"LOOPLEDGER_SPOOL": spool, "LOOPLEDGER_URL": url, "OTEL_EXPORTER_OTLP_ENDPOINT": url}

        def python(*arguments):
            command = [sys.executable, *map(str, arguments)]
            return json.loads(subprocess.check_output(command, env=environment))

        for shape, steps in (("500", STEPS), ("object", STEPS // 4), ("5000", STEPS // 4)):
            server.steps, results = 0, {"ours": [], "otel": []}
            for side in [*results] * ROUNDS:
                results[side].append(python("-m", __spec__.name, side, url, shape, steps))
            assert server.steps == steps * ROUNDS
            (thread, process, _), (its_thread, its_process, _) = (
                map(median, zip(*rounds, strict=True)) for rounds in results.values()
            )
            print(
                f"{shape:>6} in and out: calling thread {thread:.1f} µs, {thread / its_thread:.2f} of "
                f"opentelemetry-sdk; process {process:.1f} µs, {process / its_process:.2f} of it; 0 dropped"
            )
        peak = python("-m", __spec__.name, "ours", url, "500", 10 * STEPS)[2]
        print(f"peak memory over {10 * STEPS:,} steps, interpreter included: {peak:.0f} MB")
        for name, programs in START_UP.items():
            timed = "from time import perf_counter as now\nstart = now()\n{}\nprint(now() - start)"
            our, its = (median(python("-c", timed.format(each)) for _ in range(5)) for each in programs)
            print(f"{name}: {our * 1000:.1f} ms, {our / its:.2f} of opentelemetry-sdk")
    masker_throughput()


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
