"""OTLP/HTTP against the real server."""

import gzip
import random
import runpy
import shutil

import pytest
import yaml
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from loopledger.config.file import ProjectFile
from loopledger.config.project import load_project
from loopledger.schemas.errors import LedgerUnavailable
from loopledger.schemas.limits import MAX_REQUEST_BYTES
from loopledger.server import traces
from loopledger.server.access import Access
from loopledger.server.running import running_server
from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.processes import Serve, eventually, request
from tests.support.spans import JSON, PROTOBUF, agent_turn, as_json, as_protobuf, chat, log_record, span, tool

QUICK = "otlp: {settle_after: 0.1s}"
GZIP = {"Content-Encoding": "gzip"}


def poster(server):
    port = int(server.url.rpartition(":")[2])
    return lambda body, headers, path="/v1/traces": request(port, "POST", path, body, headers)


@pytest.fixture
def post(ledger):
    ledger.configure(QUICK)
    with running_server(ledger.store, load_project(ledger.config)) as server:
        yield poster(server)


def test_http_in_each_encoding_gives_the_views_of_a_file(ledger):
    turns = [agent_turn(trace) for trace in range(1, 5)]
    with running_server(ledger.store, load_project(None)) as server:  # stopping maps what has its root
        post = poster(server)
        replies = [
            post(as_protobuf(turns[0]), PROTOBUF),
            post(gzip.compress(as_protobuf(turns[1])), PROTOBUF | GZIP),
            post(as_json(turns[2]), {"Content-Type": "application/json; charset=utf-8"}),
            post(gzip.compress(as_json(turns[3])), JSON | GZIP),
            post(b"", PROTOBUF),
            post(b"{}", JSON),
        ]
    as_protobuf_, as_json_ = (200, "application/x-protobuf", b""), (200, "application/json", b"{}")
    answers = [(reply.status, reply.headers["Content-Type"], reply.body) for reply in replies]
    assert answers == [as_protobuf_, as_protobuf_, as_json_, as_json_, as_protobuf_, as_json_]
    over_http = ledger.views()
    assert [row["kind"] for row in over_http["iterations"]].count("continuation") == 3
    (ledger.folder / "spans.jsonl").write_bytes(b"\n".join(map(as_json, turns)))
    ledger.close()
    shutil.rmtree(ledger.data)
    ledger.cli("import", "spans.jsonl")
    assert ledger.views() == over_http


def test_partial_success_names_what_was_rejected(ledger, post):
    records = [*agent_turn(), span(9) | {"traceId": "00" * 16}]
    partial = ExportTraceServiceResponse.FromString(post(as_protobuf(records), PROTOBUF).body).partial_success
    assert partial.rejected_spans == 1 and "span 6: it needs a trace id" in partial.error_message
    reply = post(as_json(records), JSON)
    assert reply.status == 200
    assert reply.json == {"partialSuccess": {"rejectedSpans": "1", "errorMessage": partial.error_message}}
    assert ledger.rows("SELECT origin, place FROM rejected") == [["OTLP", "span 6"]]
    assert eventually(lambda: ledger.rows("SELECT tool FROM effects")) == [["find_order"]]


def test_a_result_in_a_log_record_scores_its_trace(ledger, post):
    result = {"gen_ai.evaluation.name": "grounded", "gen_ai.evaluation.score.value": 0.5}
    logs = [
        log_record(2, "gen_ai.evaluation.result", result),
        log_record(0, "gen_ai.evaluation.result", result),
    ]
    post(as_protobuf(agent_turn()), PROTOBUF)
    eventually(lambda: ledger.rows("SELECT 1 FROM iterations"))
    reply = post(as_protobuf(logs), PROTOBUF, "/v1/logs")
    assert ExportLogsServiceResponse.FromString(reply.body).partial_success.rejected_log_records == 1
    query = "SELECT run_id, stage, value FROM scores WHERE metric = 'grounded'"
    assert eventually(lambda: ledger.rows(query)) == [["chat-1", "model", 0.5]]


def test_errors_are_a_status_in_the_requests_encoding(ledger, post, monkeypatch):
    good = as_protobuf(agent_turn())
    for body, headers, code, cause in [
        (good[:-3], PROTOBUF, 400, "cut off"),
        (good, PROTOBUF | GZIP, 400, "Content-Encoding"),
        (good, {"Content-Type": "text/plain"}, 415, "Content-Type"),
        (gzip.compress(bytes(MAX_REQUEST_BYTES + 1), 1), PROTOBUF | GZIP, 413, "after decompression"),
        (b"[" * 9_000_000, JSON, 413, "2,000,000 values"),
        (b"[" * 100_000, JSON, 400, "nested"),
        (b'{"resourceSpans": 3}', JSON, 400, "$.resourceSpans"),
    ]:
        reply = post(body, headers)
        message = reply.json["message"] if headers is JSON else Status.FromString(reply.body).message
        assert reply.status == code and cause in message
    assert ledger.value("SELECT count() FROM span_inbox") == ledger.value("SELECT count() FROM events") == 0

    def full_disk(*_):
        raise LedgerUnavailable("no space left")

    monkeypatch.setattr(traces, "store_spans", full_disk)
    reply = post(good, PROTOBUF)
    assert (reply.status, reply.headers["Retry-After"], Status.FromString(reply.body).code) == (503, "1", 14)


def test_a_token_chooses_the_project(ledger):
    with running_server(
        ledger.store, load_project(None), access=Access(ingest_tokens={"t0ken": "shop"})
    ) as server:
        refused = poster(server)(as_json(agent_turn(1)), JSON)
        poster(server)(as_json(agent_turn(2)), JSON | {"Authorization": "Bearer t0ken"})
    assert (refused.status, refused.json["code"]) == (401, 16)
    assert ledger.rows("SELECT project FROM iterations") == [["shop"]]


def test_the_real_exporter_with_traces_split_in_any_order_and_a_kill_between(ledger):
    memory, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("test")
    whole = {
        "gen_ai.operation.name": "invoke_agent",
        "session.id": "chat-1",
        "gen_ai.usage.input_tokens": 8446,
    }
    for _ in range(10):
        with tracer.start_as_current_span("agent", attributes=whole), tracer.start_as_current_span("loop"):
            for attributes in (chat(8000, 10), tool("find_order", {"id": 7}), chat(446, 10)):
                tracer.start_span("work", attributes=attributes).end()
    spans = list(memory.get_finished_spans())
    random.Random(3).shuffle(spans)
    batches = [spans[start : start + 5] for start in range(0, 50, 5)]

    ledger.configure(QUICK)
    with Serve("--data", ledger.data, "--config", ledger.config) as serve:
        exporter = OTLPSpanExporter(f"{serve.url}/v1/traces", compression=Compression.Gzip, timeout=60)
        results = [exporter.export(batch) for batch in batches[:4]]
        eventually(lambda: ledger.value("SELECT count() FROM iterations"))
        results.append(exporter.export(batches[4]))
        ledger.close()
        serve.kill()
        serve.start()
        results += [exporter.export(batch) for batch in batches[5:] + batches[:2]]
        assert set(results) == {SpanExportResult.SUCCESS}
        done = "SELECT count() FROM iterations WHERE run_id = 'chat-1' AND state = 'complete'"
        eventually(lambda: ledger.value(done) == 10 and ledger.value("SELECT count() FROM steps") == 40)
        assert ledger.rows("SELECT run_id, iterations, conflicts FROM runs") == [["chat-1", 10, 0]]
        assert ledger.value("SELECT sum(input_tokens) FROM steps") == 84_460
        assert ledger.value("SELECT count() FROM effects") == 10


def test_the_example_reaches_locate_without_our_sdk(ledger, monkeypatch):
    example = ROOT / "examples" / "opentelemetry"
    assert "import loopledger" not in (example / "agent.py").read_text()
    ledger.config = example / "loopledger.yaml"
    with running_server(ledger.store, load_project(ledger.config)) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        runpy.run_path(str(example / "agent.py"), run_name="__main__")
        eventually(lambda: ledger.value("SELECT count() FROM iterations") == 120)
    found = ledger.cli("locate", "--baseline", "version=v1", "--candidate", "version=v2", "--json")
    assert (found.code, found.json["verdict"], found.json["stage"]) == (1, "degraded", "retrieval")


def test_the_manuals_project_file_is_valid():
    (block,) = blocks("docs/opentelemetry.md", "yaml")
    assert ProjectFile.model_validate(yaml.safe_load(block)).otlp.stages
