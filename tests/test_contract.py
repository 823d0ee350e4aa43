"""What holds on both deployments: `serve` on a data folder, and the cluster as compose.yaml starts it."""

import gzip
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import jsonschema
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import loopledger
from tests.support import events
from tests.support.cluster import SECRET, Stream, record_runs, until, write_project
from tests.support.deployments import Composed, Embedded
from tests.support.ledger import VIEWS, lines_of, run_cli
from tests.support.processes import request

PROJECTS = [f"project-{number}" for number in range(30)]

only_on_the_cluster = pytest.mark.parametrize("deployment", [Composed], indirect=True)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Starts each kind of deployment once, when a test first needs it."""
    started = {}

    def deployment_of(kind):
        if kind not in started:
            folder = tmp_path_factory.mktemp(kind.__name__)
            env = {
                "LOOPLEDGER_CONFIG": str(write_project(folder, paid=True)),
                "LOOPLEDGER_TOKENS": ",".join(f"{name}=token-of-{name}" for name in PROJECTS),
            }
            deployment = started[kind] = kind(folder, env)
            deployment.folder, deployment.unused_projects = folder, list(PROJECTS)
            deployment.start()
        return started[kind]

    yield deployment_of
    for deployment in started.values():
        deployment.close()


@pytest.fixture(params=[Embedded, Composed])
def deployment(request, running):
    deployment = running(request.param)
    for member in deployment.members:
        member.wait_until_healthy()
    yield deployment
    for member in deployment.members:
        print(member.log)  # shown if the test fails


class Client:
    """Writes and reads a project that no other test uses."""

    def __init__(self, deployment):
        self._deployment = deployment
        self.project = deployment.unused_projects.pop()
        self.token = f"token-of-{self.project}"
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def post(self, body, path="/v1/events", headers=None):
        """Sends again until it is acknowledged, as any producer must."""

        def acknowledged():
            with suppress(OSError, HTTPException):
                reply = self._deployment.door.post(body, self.headers | (headers or {}), path)
                assert reply.status in (200, 503), reply.body
                return reply.status == 200 and reply

        return until(acknowledged)

    def rows(self, columns, view, where="1"):
        query = f"SELECT {columns} FROM {view} WHERE project = '{self.project}' AND {where} ORDER BY ALL"
        return self._deployment.store.rows(query)


@pytest.fixture
def client(deployment):
    return Client(deployment)


def one_iteration(client, run_id="run"):
    return events.iteration(run_id, "turn", events.step("plan"), output={"answer": 7}, project=client.project)


def test_events_in_any_order_and_repeated_give_the_views_of_an_import(deployment, client, ledger):
    stream = Stream(30, client.project)
    sent = [event for run in stream.runs.values() for event in run]
    ledger.config = deployment.folder / "loopledger.yaml"
    ledger.load(sent)

    shuffled = random.Random(1).sample(sent * 2, 2 * len(sent))
    for start in range(0, len(shuffled), 200):
        client.post(
            gzip.compress(lines_of(shuffled[start : start + 200])), headers={"Content-Encoding": "gzip"}
        )

    stream.assert_counted_and_scored_once(deployment.store)
    for view, columns in VIEWS.items():
        imported = ledger.rows(f"SELECT {columns} FROM {view}")
        assert sorted(client.rows(columns, view), key=str) == sorted(imported, key=str), view


def test_an_iteration_is_scored_only_once_it_is_complete(client):
    first, missing, *rest = one_iteration(client)
    client.post([first, *rest])
    until(lambda: client.rows("state", "iterations") == [["incomplete"]])
    assert client.rows("metric", "scores") == []

    client.post([missing])
    until(lambda: client.rows("state", "iterations") == [["complete"]])
    assert client.rows("value", "score_history", "metric = 'answer'") == [[7]]


def test_bad_lines_are_named_and_kept_masked_and_the_others_count(deployment, client):
    first, *rest = one_iteration(client)
    intruder = {**first, "project": "someone-else"}
    reply = client.post([first, b"", f'{{"key": "{SECRET}'.encode(), *rest, intruder]).json

    assert reply["accepted"] == 4
    assert [rejection["line"] for rejection in reply["rejected"]] == [3, 7]
    until(lambda: client.rows("state", "iterations") == [["complete"]])
    cut, foreign = until(lambda: client.rows("place, origin, reason, input", "rejected"))
    assert cut[:2] == ["line 3", "POST /v1/events"] and "not JSON" in cut[2]
    assert "[masked]" in cut[3] and SECRET[:30] not in cut[3]
    assert "writes to project" in foreign[2]
    assert deployment.store.value("SELECT count() FROM events WHERE project = 'someone-else'") == 0


def test_a_request_without_a_token_is_refused(deployment, client):
    assert deployment.door.post(one_iteration(client)).status == 401


def test_the_sdk_is_scored_and_its_credentials_are_masked(deployment, client):
    with loopledger.Recorder(deployment.door.url, project=client.project, token=client.token) as recorder:
        record_runs(recorder, range(10))
        assert recorder.flush(100) == 0

    Stream(10, client.project).assert_counted_and_scored_once(deployment.store)
    assert SECRET[:30] not in str(client.rows("body", "events"))


def export_trace(deployment, client, **attributes):
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{deployment.door.url}/v1/traces", headers=client.headers, timeout=100)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    span = provider.get_tracer("test").start_as_current_span
    root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "chat-1"}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up", **attributes}
    with span("agent", attributes=root), span("tool", attributes=tool):
        pass
    provider.shutdown()


def test_a_trace_from_opentelemetrys_exporter_becomes_a_scored_iteration(deployment, client):
    export_trace(deployment, client)

    until(lambda: client.rows("run_id, state", "iterations") == [["chat-1", "complete"]])
    assert client.rows("tool", "effects") == [["look_up"]]
    assert client.rows("metric", "scores")


def test_a_span_that_is_refused_reaches_rejected(client):
    span = {"traceId": "too short", "spanId": "00f067aa0ba902b7", "name": "agent"}
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    reply = client.post(body, "/v1/traces", {"Content-Type": "application/json"})

    assert int(reply.json["partialSuccess"]["rejectedSpans"]) == 1
    until(lambda: client.rows("origin", "rejected") == [["OTLP"]])


def test_a_paid_evaluator_that_hangs_holds_up_no_free_score(deployment, client):
    (hold := deployment.folder / "hold-paid").touch()
    stream = Stream(20, client.project, labels={"paid": "yes"})
    first, *others = stream.runs.values()
    client.post(first)
    until((deployment.folder / "bill").exists)
    client.post([event for run in others for event in run])
    stream.assert_counted_and_scored_once(deployment.store)
    assert client.rows("count()", "iterations", "owed = ['opinion']") == [[40]]

    hold.unlink()
    until(lambda: client.rows("count()", "scores", "metric = 'opinion'") == [[40]])
    assert sorted(map(int, (deployment.folder / "bill").read_text().split())) == list(range(1, 41))


def test_health_and_metrics_need_no_token(deployment, client):
    client.post([*one_iteration(client), b"junk"])
    until(lambda: client.rows("metric", "scores"))

    assert all(request(member.port, "GET", "/healthz").body == b"ok\n" for member in deployment.members)
    for name in ("events", "rejected", "scores"):
        until(lambda name=name: any(each.metric(f"loopledger_{name}_total") for each in deployment.members))


@only_on_the_cluster
def test_lines_that_a_plain_kafka_client_made_from_the_schema_are_scored(deployment, client):
    schema = jsonschema.Draft202012Validator(run_cli("schema").json)
    stream = Stream(project=client.project)
    lines = [event for run in stream.runs.values() for event in run]
    for event in lines[:22]:
        schema.validate(event)
    deployment.broker.produce(deployment.address, [(None, json.dumps(event).encode()) for event in lines])

    stream.assert_counted_and_scored_once(deployment.store)


@only_on_the_cluster
def test_no_credential_gets_past_the_gateway_into_kafka(deployment, client):
    leaky = events.step("plan", {"nested": [{"note": SECRET}]}, input=SECRET, error=f"401 for {SECRET}")
    sent = events.iteration(
        "run",
        "turn",
        leaky,
        events.effect("call", {"key": SECRET}),
        labels={"key": SECRET},
        project=client.project,
    )
    client.post([*sent, f"junk {SECRET}".encode()])
    export_trace(deployment, client, **{"gen_ai.tool.call.arguments": json.dumps({"key": SECRET})})

    for topic in ("events", "spans", "rejected"):
        held = b"".join(deployment.broker.values(deployment.address, topic))
        assert b"[masked]" in held and SECRET[:30].encode() not in held, topic


@only_on_the_cluster
def test_a_line_too_long_for_kafka_is_refused_by_its_number(client):
    first, *rest = one_iteration(client)
    long = {**first, "run_id": "long", "input": "many words " * 100_000}
    longest = {**first, "run_id": "fits", "input": random.Random(1).randbytes(499_000).hex()}
    reply = client.post([b"junk", b"", first, long, longest, b"junk", *rest]).json

    assert reply["accepted"] == 5
    assert [rejection["line"] for rejection in reply["rejected"]] == [1, 4, 6]
    until(lambda: client.rows("run_id, state", "iterations") == [["fits", "open"], ["run", "complete"]])
    until(lambda: client.rows("place", "rejected", "reason LIKE '%Kafka%'") == [["line 4"]])


@only_on_the_cluster
def test_composes_health_checks_pass_on_its_own_commands(deployment):
    for name, member in zip(("gateway", "writer", "worker"), deployment.members, strict=True):
        form, program, *words = deployment.services[name]["healthcheck"]["test"]
        assert (form, program) == ("CMD", "python")
        subprocess.run([sys.executable, *(deployment.local(word, member.port) for word in words)], check=True)


def test_kill_9_of_every_process_in_mid_stream_loses_nothing_that_was_acknowledged(deployment, client):
    stream = Stream(project=client.project)
    parts = [lines for _, lines in stream.messages()]
    acknowledged = []

    def send(start):
        acknowledged.append(client.post(b"".join(parts[start : start + 30])))
        time.sleep(0.05)

    with ThreadPoolExecutor(4) as senders, ThreadPoolExecutor() as threads:
        sending = senders.map(send, range(0, len(parts), 30))
        until(lambda: len(acknowledged) >= 20)
        for member in deployment.members:
            member.kill()
        list(threads.map(lambda member: member.start(), deployment.members))
        list(sending)

    stream.assert_counted_and_scored_once(deployment.store)
