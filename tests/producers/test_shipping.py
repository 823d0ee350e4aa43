import json
import os
import signal
import socket
import stat
import time

import pytest

import loopledger
from loopledger.producers.kafka import MAX_VALUE_BYTES, KafkaAddress, pack
from loopledger.schemas.errors import UsageError
from tests.support.processes import eventually


def emit(recorder, count, text=""):
    for number in range(count):
        recorder.score("run", "metric", number, explanation=text)


def values(collector):
    return sorted(event["value"] for event in collector.events)


def test_events_are_shipped_without_a_flush_and_then_leave_the_spool(collector, tmp_path):
    with loopledger.Recorder(token="t0ken", project="shop") as recorder:
        emit(recorder, 3)
        eventually(lambda: len(collector.lines) == 3 and not list(tmp_path.glob("spool/*/*")))
    path, headers = collector.requests[0]
    assert (path, headers["Authorization"]) == ("/v1/events", "Bearer t0ken")
    assert collector.events[0]["project"] == "shop"


def test_the_spool_is_owner_only(collector, tmp_path):
    collector.go_down()
    before = os.umask(0)
    try:
        recorder = loopledger.Recorder()
        emit(recorder, 1)
    finally:
        os.umask(before)
    recorder.close(0)
    [segment] = tmp_path.glob("spool/*/*")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (segment, *segment.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ((503, {"Retry-After": "0.3"}, b""), "HTTP 503"),
        ((401, {}, b""), "check LOOPLEDGER_TOKEN"),
        ((403, {}, b""), "HTTP 403"),
        ((400, {}, b""), "HTTP 400"),
        ((307, {"Location": "/elsewhere"}, b""), "it redirects"),
        ((200, {}, b"<html>"), "not a loopledger server"),
    ],
)
def test_what_is_not_acknowledged_is_kept_and_sent_again(collector, caplog, refusal, cause):
    collector.refuse = lambda body: refusal
    with loopledger.Recorder(token="t0ken") as recorder:
        emit(recorder, 4)
        eventually(lambda: cause in caplog.text)
        assert recorder.flush(0.05) == 4
        assert "4 events have not reached" in caplog.text
        collector.come_back()
        assert recorder.flush(30) == 0
    assert values(collector) == [0, 1, 2, 3]
    assert {path for path, _ in collector.requests} == {"/v1/events"}
    assert "t0ken" not in caplog.text


def test_a_flush_respects_retry_after(collector):
    collector.refuse = lambda body: (503, {"Retry-After": "30"}, b"")
    recorder = loopledger.Recorder()
    emit(recorder, 1)
    eventually(lambda: collector.requests)
    assert (recorder.close(0.4), len(collector.requests)) == (1, 1)


def test_a_line_that_a_proxy_refuses_blocks_nothing(collector, caplog):
    collector.refuse = lambda body: (413, {}, b"") if len(body) > 1000 else None
    with loopledger.Recorder() as recorder:
        emit(recorder, 10)
        emit(recorder, 1, "x" * 2000)
        emit(recorder, 10)
        assert recorder.flush(30) == 0
    assert values(collector) == sorted([*range(10)] * 2)
    assert "refused 1 events" in caplog.text


def test_a_torn_last_line_blocks_nothing(collector, tmp_path):
    collector.go_down()
    recorder = loopledger.Recorder()
    emit(recorder, 3)
    recorder.close(0)
    with max(tmp_path.glob("spool/*/*")).open("ab") as segment:
        segment.write(b'{"type":"score_rec')
    collector.come_back()
    emit(recorder, 1)
    assert (recorder.close(30), values(collector)) == (0, [0, 0, 1, 2])


def test_a_full_spool_refuses_events_and_the_gap_shows(collector, tmp_path, caplog, ledger):
    collector.go_down()
    with loopledger.Recorder(max_spool_bytes=10_000) as recorder:
        with recorder.iteration() as iteration:
            for _ in range(100):
                iteration.effect("tool")
            assert sum(path.stat().st_size for path in tmp_path.glob("spool/*/*")) <= 10_000
            collector.come_back()
            assert recorder.flush(30) == 0
        assert recorder.flush(30) == 0
    assert 0 < recorder.dropped == 104 - len(collector.lines)
    assert "events are being dropped" in caplog.text
    ledger.load(collector.lines)
    assert ledger.value("SELECT state FROM iterations") == "incomplete"


def test_a_spool_that_cannot_be_written_does_not_raise(collector, tmp_path, caplog):
    (tmp_path / "file").touch()
    with loopledger.Recorder(spool=tmp_path / "file") as recorder:
        emit(recorder, 2)
    assert recorder.dropped == 2
    assert "cannot take them" in caplog.text


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("{host}", "must start with http://"),
        ("http://ada:hunter2@{host}", "takes no password"),
        ("kafka://ada:hunter2@{host}", "Credentials go in"),
        ("kafka://{host}?pasword=hunter2", "no setting 'pasword'"),
    ],
)
def test_a_wrong_address_is_logged_without_its_password_and_loses_nothing(collector, caplog, url, cause):
    recorder = loopledger.Recorder(url.format(host=collector.url.removeprefix("http://")))
    emit(recorder, 2)
    assert recorder.close() == 2
    assert cause in caplog.text
    assert "hunter2" not in caplog.text


def test_a_spool_goes_only_to_its_own_destination_and_under_its_own_token(collector):
    collector.go_down()
    for url, project in ((collector.url + "/other", "a"), (collector.url, "b")):
        recorder = loopledger.Recorder(url, project=project, token=project)
        emit(recorder, 1)
        recorder.close(0)
    collector.come_back()
    assert (loopledger.Recorder(project="a", token="a").close(30), collector.lines) == (0, [])
    assert loopledger.Recorder(project="b", token="renewed").close(30) == 0
    assert [event["project"] for event in collector.events] == ["b"]


def test_events_that_name_no_project_wait_for_their_own_token(collector):
    collector.go_down()
    recorder = loopledger.Recorder(token="shop")
    emit(recorder, 1)
    recorder.close(0)
    collector.come_back()
    assert (loopledger.Recorder(token="bank").close(30), collector.lines) == (0, [])
    assert (loopledger.Recorder(token="shop").close(30), len(collector.lines)) == (0, 1)


@pytest.mark.parametrize("token", [None, "mistyped"])
def test_a_mended_token_sends_what_was_refused(collector, caplog, token):
    collector.refuse = lambda body: (401, {}, b"")
    recorder = loopledger.Recorder(token=token)
    emit(recorder, 1)
    eventually(lambda: "the token was refused" in caplog.text)
    recorder.close(0)
    collector.come_back()
    assert (loopledger.Recorder(token="mended").close(30), len(collector.lines)) == (0, 1)


def test_a_file_address_appends_masked_lines(tmp_path):
    path = tmp_path / "new folder" / "events.jsonl"
    for _ in range(2):
        emit(loopledger.Recorder(path.as_uri()), 1, "redis://:hunter2@db")
    texts = [json.loads(line)["explanation"] for line in path.read_text().splitlines()]
    assert (texts, stat.S_IMODE(path.stat().st_mode)) == (["redis://:[masked]@db"] * 2, 0o600)


def test_forked_children_send_their_own_events_and_none_of_the_parents(collector, agent, ledger):
    process = agent("""
        with recorder.iteration() as iteration:
            for number in range(5):
                iteration.effect("parent", number)
            for _ in range(4):
                if os.fork() == 0:
                    for number in range(10):
                        iteration.effect("child", number)
                    sys.exit(recorder.flush(30))
            assert [os.wait()[1] for _ in range(4)] == [0] * 4
        sys.exit(recorder.flush(30))
    """)
    assert process.wait(60) == 0, process.stderr.read()
    assert len(collector.lines) == 45 + 4
    ledger.load(collector.lines)
    assert ledger.value("SELECT count() FROM effects") == 45
    assert ledger.rows("SELECT state, conflicts FROM iterations") == [["complete", 0]]


@pytest.mark.parametrize(("how", "said"), [(signal.SIGTERM, "handled\n"), (signal.SIGKILL, "")])
def test_what_a_killed_process_left_is_sent_by_the_next(collector, agent, how, said):
    collector.go_down()
    process = agent("""
        import signal
        signal.signal(signal.SIGTERM, lambda *_: (os.write(1, b"handled\\n"), os._exit(1)))
        for number in range(100):
            recorder.score("run", "metric", number)
        print("recorded", flush=True)
        while True:
            time.sleep(0.05)
    """)
    assert process.stdout.readline() == "recorded\n"
    process.send_signal(how)
    assert process.communicate()[0] == said
    collector.come_back()
    assert (loopledger.Recorder().close(30), values(collector)) == (0, list(range(100)))


def test_exit_sends_what_it_can_and_says_what_remains(collector, agent):
    program = 'recorder.score("run", "metric", 1)'
    assert (agent(program).communicate()[1], len(collector.lines)) == ("", 1)
    collector.go_down()
    assert "1 events have not reached" in agent(program).communicate()[1]


@pytest.mark.timeout(15)  # under the transports' own time-outs
@pytest.mark.parametrize("scheme", ["http", "kafka"])
def test_a_destination_that_never_answers_holds_up_neither_recording_nor_close(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        recorder = loopledger.Recorder(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        emit(recorder, 1)
        with silent.accept()[0]:
            emit(recorder, 1)
            started = time.monotonic()
            assert recorder.close(0.3) == 2
            assert time.monotonic() - started >= 0.3


def test_an_outage_does_not_grow_the_process(collector, agent):
    collector.go_down()
    process = agent("""
        import logging, tracemalloc
        logging.disable()
        tracemalloc.start()
        with recorder.iteration() as iteration:
            for number in range(10_000):
                with iteration.step("stage", input="word " * 500):
                    pass
        print(tracemalloc.get_traced_memory()[1], recorder.flush(0))
    """)
    peak, waiting = map(int, process.communicate()[0].split())
    assert waiting == 20_004
    assert peak < 12 * 2**20  # of 30 MB recorded


def test_kafka_messages_hold_one_run_each_in_order_and_fit_a_broker():
    lines = [json.dumps({"run_id": "ab"[n % 2], "n": n, "text": "x" * 200_000}).encode() for n in range(12)]
    messages, refused = pack(b"\n".join([*lines, b"x" * MAX_VALUE_BYTES, b"not an event", b""]))
    assert [line for key, value in messages if key == b"a" for line in value.splitlines()] == lines[::2]
    assert max(len(value) for _, value in messages) < MAX_VALUE_BYTES
    assert (messages[-1], [each.line for each in refused]) == ((None, b"not an event\n"), [13])


def test_a_kafka_password_means_tls_and_stays_out_of_sight():
    variables = {"LOOPLEDGER_KAFKA_USERNAME": "ada", "LOOPLEDGER_KAFKA_PASSWORD": "hunter2"}
    address = KafkaAddress.parse("kafka://one,two:9093?sasl_mechanism=scram-sha-512", variables)
    options = address.connection()
    assert options["bootstrap_servers"] == ["one:9092", "two:9093"]
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "SCRAM-SHA-512")
    assert options["ssl_context"].check_hostname
    assert "hunter2" not in repr(address)
    with pytest.raises(UsageError, match="SASL needs"):
        KafkaAddress.parse("one?username=ada", {}).connection()
