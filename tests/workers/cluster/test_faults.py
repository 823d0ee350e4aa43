"""Real writers and workers, on real Kafka and ClickHouse over HTTP, with each part failing in turn."""

import asyncio
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from aiokafka.errors import CorruptRecordException

import loopledger
from loopledger.config.project import load_project
from loopledger.ledger.connect import open_server
from loopledger.producers.kafka import KafkaAddress
from loopledger.schemas.events import RunKey
from loopledger.server.listening import in_background
from loopledger.workers.cluster import topics, wakeups
from loopledger.workers.cluster.agents import Agents
from loopledger.workers.cluster.lag import Timeouts
from loopledger.workers.cluster.writer import KafkaWriter
from tests.support import events
from tests.support.clickhouse import ClickHouse
from tests.support.cluster import SECRET, Member, Stream, record_runs, until, write_project
from tests.support.kafka import Broker, require
from tests.support.ledger import lines_of
from tests.support.processes import free_port

STREAM = Stream()
MESSAGES = STREAM.messages()
HALF = len(MESSAGES) // 2


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    require("keytool")
    folder = tmp_path_factory.mktemp("tls")
    store = ["-alias", "broker", "-keystore", folder / "broker.p12", "-storepass", "store-password"]
    subject = ["-keyalg", "EC", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"]
    for order in (["-genkeypair", *subject], ["-exportcert", "-rfc", "-file", folder / "broker.pem"]):
        subprocess.run(["keytool", *order, *store], check=True, capture_output=True)
    return folder / "broker.pem"


@pytest.fixture(scope="module")
def secure_port():
    return free_port()


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificate, secure_port):
    port, controller = free_port(), free_port()
    listeners = {"PLAINTEXT": port, "CONTROLLER": controller, "SASL_SSL": secure_port}
    settings = {
        "listeners": ",".join(f"{name}://127.0.0.1:{number}" for name, number in listeners.items()),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "ssl.keystore.location": certificate.with_suffix(".p12"),
        "ssl.keystore.password": "store-password",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_ledger="kafka-password";'
        ),
        "auto.create.topics.enable": "false",
    }
    with Broker(tmp_path_factory.mktemp("broker"), settings, port) as broker:
        yield broker


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    with ClickHouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


class Cluster(ExitStack):
    """Topics and a database of its own, neither of which exists until a member makes it."""

    def __init__(self, broker, clickhouse, folder):
        super().__init__()
        self.broker, self.folder = broker, folder
        self.address, self.url = broker.new_address(), clickhouse.new_database()
        self.topic = KafkaAddress.parse(self.address).topic
        self._config = write_project(folder)
        self._store = None

    @property
    def store(self):
        self._store = self._store or self.enter_context(open_server(self.url))
        return self._store

    def launch(self, role, *options, env=None):
        port = free_port()
        usual = ["--port", port, "--config", self._config, "--session-timeout", 4]
        settings = {"LOOPLEDGER_KAFKA": self.address, "LOOPLEDGER_CLICKHOUSE": self.url, **(env or {})}
        member = self.enter_context(Member([role, *usual, *options], port, settings))
        self.callback(lambda: print(f"--- {role}\n{member.log}"))  # shown if the test fails
        return member

    def start(self, *roles, options=(), env=None):
        """All at once."""
        with ThreadPoolExecutor() as threads:
            members = list(threads.map(lambda role: self.launch(role, *options, env=env), roles))
        for member in members:
            member.wait_until_healthy()
        return members

    def send(self, messages, topic="events"):
        self.broker.produce(self.address, messages, topic)

    def committed(self, group="writers", topic="events"):
        offsets = self.broker.committed(self.address, group)
        return sum(offset for partition, offset in offsets.items() if partition.topic == self.topic(topic))

    def members(self, group):
        return self.broker.members(self.address, group)

    def hold_evaluator(self):
        (self.folder / "hold").touch()
        return lambda: until((self.folder / "held").exists)

    def release_evaluator(self):
        (self.folder / "hold").unlink()

    def assert_nothing_lost(self, messages=MESSAGES):
        STREAM.assert_counted_and_scored_once(self.store)
        until(lambda: self.committed() == len(messages))
        assert self.store.rows("SELECT * FROM lost_ranges") == []


@pytest.fixture
def cluster(broker, clickhouse, tmp_path):
    with Cluster(broker, clickhouse, tmp_path) as cluster:
        yield cluster
        # Else each restart of the broker would recover every earlier test's partitions.
        cluster.close()
        broker.admin(lambda admin: _delete_topics(admin, cluster.topic("")))


async def _delete_topics(admin, prefix):
    await admin.delete_topics([name for name in await admin.list_topics() if name.startswith(prefix)])


def test_a_writer_killed_between_insert_and_commit(cluster, clickhouse):
    writer, _ = cluster.start("writer", "worker")
    cluster.send(MESSAGES[:HALF])
    until(lambda: cluster.committed() == HALF)
    before = cluster.store.value("SELECT count() FROM events")

    with clickhouse.losing_replies("event_log"):
        cluster.send(MESSAGES[HALF:])
        until(lambda: cluster.store.value("SELECT count() FROM events") > before)
        writer.kill()
    assert cluster.committed() == HALF

    writer.start()
    cluster.assert_nothing_lost()


def test_a_worker_killed_with_its_wake_ups_committed_and_their_work_undone(cluster):
    _, worker = cluster.start("writer", "worker")
    wait_until_held = cluster.hold_evaluator()
    cluster.send(MESSAGES)
    wait_until_held()
    until(lambda: cluster.committed() == len(MESSAGES))
    wake_ups = len(cluster.broker.values(cluster.address, "iterations"))
    until(lambda: cluster.committed("workers", "iterations") >= wake_ups)

    worker.kill()
    cluster.release_evaluator()
    assert cluster.store.value("SELECT count() FROM scores WHERE metric = 'answer'") == 0
    worker.start()
    cluster.assert_nothing_lost()


def test_a_broker_restart_in_mid_stream(cluster, broker):
    members = cluster.start("writer", "worker", options=["--stalled-after", 3])
    port = free_port()
    gateway = cluster.enter_context(Member(["serve", "--kafka", cluster.address, "--port", port], port))
    first, second = (b"".join(lines for _, lines in part) for part in (MESSAGES[:HALF], MESSAGES[HALF:]))
    until(lambda: gateway.post(first).status == 200)

    with broker.outage():
        reply = gateway.post(second)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        for member in members:
            until(lambda member=member: b"no contact with the Kafka group" in member.get("/healthz").body)
    until(lambda: gateway.post(second).status == 200)
    gateway.kill()

    STREAM.assert_counted_and_scored_once(cluster.store)
    for member in members:
        member.wait_until_healthy()


def test_a_clickhouse_outage_that_outlasts_the_session(cluster, clickhouse):
    writer, worker = cluster.start("writer", "worker", options=["--session-timeout", 8, "--stalled-after", 3])
    cluster.send(MESSAGES[:HALF])
    until(lambda: cluster.committed() == HALF)
    group = until(lambda: cluster.members("writers"))

    with clickhouse.outage():
        began = time.monotonic()
        cluster.send(MESSAGES[HALF:])
        until(lambda: b"events: 1,500 waiting, and no progress" in writer.get("/healthz").body)
        assert writer.get("/healthz").status == 503
        assert writer.metric("loopledger_lag", queue="events") == HALF
        until(lambda: writer.metric("loopledger_errors_total", part="ledger") > 3)
        time.sleep(max(began + 9 - time.monotonic(), 0))
        assert cluster.committed() == HALF
        assert cluster.members("writers") == group

    cluster.assert_nothing_lost()
    writer.wait_until_healthy()
    worker.wait_until_healthy()
    until(lambda: writer.metric("loopledger_lag", queue="events") == 0)


def test_inserts_whose_replies_are_lost_or_that_are_refused(cluster, clickhouse):
    writer, _ = cluster.start("writer", "worker")
    for table in ("event_log", "score_log", "subjects"):
        clickhouse.lose_replies(table, 2)  # the driver repeats an insert once by itself
        clickhouse.refuse_inserts(table, code=252)  # too many parts
    clickhouse.refuse_inserts("event_log", code=497)  # access denied, which no waiting is known to mend
    cluster.send(MESSAGES)

    cluster.assert_nothing_lost()
    assert clickhouse.faults_left() == 0
    assert writer.metric("loopledger_errors_total", part="ledger") >= 3


def test_two_writers_and_two_workers_start_together_and_rebalance(cluster):
    first_writer, second_writer, first_worker, second_worker = cluster.start(
        "writer", "writer", "worker", "worker"
    )
    for group in ("writers", "workers"):
        until(lambda group=group: len(cluster.members(group)) == 2)
    parts = [MESSAGES[start : start + 50] for start in range(0, len(MESSAGES), 50)]
    for part in parts[:30]:
        cluster.send(part)
    for writer in (first_writer, second_writer):
        until(lambda writer=writer: writer.metric("loopledger_events_total"))
    for worker in (first_worker, second_worker):
        until(lambda worker=worker: worker.metric("loopledger_scores_total"))

    def send_the_rest():
        for part in parts[30:]:
            cluster.send(part)
            time.sleep(0.2)

    with ThreadPoolExecutor() as threads:
        sending = threads.submit(send_the_rest)
        leaving = [first_writer, first_worker]
        assert list(threads.map(Member.stop, leaving)) == [0, 0]
        list(threads.map(Member.start, leaving))
        sending.result()

    cluster.assert_nothing_lost()
    for group in ("writers", "workers"):
        until(lambda group=group: len(cluster.members(group)) == 2)
    assert cluster.store.value("SELECT count(DISTINCT hash) FROM definitions") == 1


def test_a_writer_that_freezes_and_comes_back_after_losing_its_partitions(cluster):
    frozen, _, _ = cluster.start("writer", "writer", "worker")
    until(lambda: len(cluster.members("writers")) == 2)
    cluster.send(MESSAGES[:HALF])
    frozen.process.send_signal(signal.SIGSTOP)
    until(lambda: len(cluster.members("writers")) == 1 and cluster.committed() == HALF)
    frozen.process.send_signal(signal.SIGCONT)
    cluster.send(MESSAGES[HALF:])

    cluster.assert_nothing_lost()
    until(lambda: len(cluster.members("writers")) == 2)


def test_messages_that_are_not_events_are_rejected_before_their_commit(cluster, clickhouse):
    writer, worker = cluster.start("writer", "worker")
    (run_id, first_lines), *rest = MESSAGES
    bad = [
        (b"junk", b"\x00\xff\xfe binary"),
        (b"junk", None),
        (b"junk", b"[1, 2]"),
        (b"junk", b'{"type": "made_up", "run_id": "r"}'),
        (b"junk", f"curl -H 'x-api-key: {SECRET}'".encode()),
        (b"junk", b"[" * 100_000),
        (run_id, b'{"cut": "sho\n' + first_lines),
    ]
    cluster.send([(b"junk", b"no wake-up"), (b"junk", None)], "iterations")
    cluster.send([(None, f"not a refusal {SECRET}".encode())], "rejected")
    clickhouse.refuse_inserts("rejected_log", 2)
    cluster.send(messages := [*rest[:HALF], *bad, *rest[HALF:]])

    cluster.assert_nothing_lost(messages)
    rejected = cluster.store.records(
        f"SELECT * FROM rejected WHERE origin = 'Kafka {cluster.topic('events')}'"
    )
    assert len(rejected) == len(bad)
    reasons = " ".join(row["reason"] for row in rejected)
    for cause in ("not UTF-8", "empty", "got `array`", "made_up", "not JSON", "nested deeper"):
        assert cause in reasons
    (cut,) = (row for row in rejected if row["input"] == '{"cut": "sho')
    assert cut["place"].startswith("partition ") and cut["place"].endswith(", line 1")
    everything = str(cluster.store.rows("SELECT * FROM rejected"))
    assert "not a refusal sk-[masked]" in everything and SECRET[:30] not in everything
    assert writer.metric("loopledger_rejected_total") >= len(bad) + 1
    assert worker.metric("loopledger_errors_total", part="wake_up") >= 2


def test_transactions_markers_leave_no_lag_and_aborted_events_do_not_count(cluster, broker):
    writer, _ = cluster.start("writer", "worker")
    aborted = [(b"run-0", lines_of(events.run("never-happened")))]

    async def produce():
        async with AIOKafkaProducer(bootstrap_servers=broker.servers, transactional_id="plain") as producer:
            for messages, end in (
                (MESSAGES, producer.commit_transaction),
                (aborted, producer.abort_transaction),
            ):
                await producer.begin_transaction()
                await asyncio.gather(
                    *[await producer.send(cluster.topic("events"), v, k) for k, v in messages]
                )
                await end()

    asyncio.run(produce())
    STREAM.assert_counted_and_scored_once(cluster.store)
    markers = 12 + 1
    until(lambda: cluster.committed() == len(MESSAGES) + len(aborted) + markers)
    until(lambda: writer.metric("loopledger_lag", queue="events") == 0)


def test_offsets_that_expired_unread_are_recorded_and_the_rest_is_read(cluster, broker):
    broker.admin(lambda admin: admin.create_topics([NewTopic(cluster.topic("events"), 1, 1)]))
    messages = [(None, lines_of(events.run(f"run-{offset}"))) for offset in range(600)]
    (writer,) = cluster.start("writer")
    cluster.send(messages[:100])
    until(lambda: cluster.committed() == 100)
    assert writer.stop() == 0
    cluster.send(messages[100:])
    cluster.send([(b"trace", b"\n")] * 7, "rejected")
    expired = {
        TopicPartition(cluster.topic("events"), 0): RecordsToDelete(500),
        TopicPartition(cluster.topic("rejected"), 0): RecordsToDelete(7),
    }
    broker.admin(lambda admin: admin.delete_records(expired))

    writer.start()
    until(lambda: cluster.committed() == 600 and cluster.committed(topic="rejected") == 7)
    assert cluster.store.rows("SELECT * EXCEPT time FROM lost_ranges ORDER BY topic") == [
        [cluster.topic("events"), 0, 100, 499],
        [cluster.topic("rejected"), 0, 0, 6],
    ]
    kept = {run_id for (run_id,) in cluster.store.rows("SELECT run_id FROM events")}
    assert kept == {f"run-{offset}" for offset in [*range(100), *range(500, 600)]}
    assert writer.metric("loopledger_errors_total", part="lost_range") >= 2
    assert "offsets 100 to 499" in writer.log


def test_a_read_that_fails_midway_and_an_offset_past_the_end_skip_nothing(cluster, broker, monkeypatch):
    address, read, failures = KafkaAddress.parse(cluster.address), AIOKafkaConsumer.getmany, []
    partition = TopicPartition(cluster.topic("events"), 0)

    async def read_and_fail_once(consumer, **options):
        if (messages := await read(consumer, **options)) and not failures:
            failures.append(messages)
            raise CorruptRecordException
        return messages

    async def main():
        await topics.create_topics(address, topics.INPUT + topics.WAKE_UPS)
        group = {"bootstrap_servers": broker.servers, "group_id": f"{address.prefix}.writers"}
        async with AIOKafkaConsumer(**group, enable_auto_commit=False) as earlier:
            earlier.assign([partition])
            await earlier.commit({partition: 10**6})
        await asyncio.to_thread(cluster.send, MESSAGES)
        writer = KafkaWriter(cluster.store, load_project(None), "default", address, Timeouts())
        async with in_background(*writer.jobs()):
            await asyncio.to_thread(until, lambda: cluster.committed() == len(MESSAGES))
            await writer.drain(20)

    monkeypatch.setattr(AIOKafkaConsumer, "getmany", read_and_fail_once)
    asyncio.run(main())
    assert failures
    assert cluster.store.value("SELECT count() FROM events") == 22_000
    assert cluster.store.rows("SELECT * FROM lost_ranges") == []


def test_the_agents_outlive_an_unknown_topic_a_crash_of_faust_and_expired_wake_ups(cluster, broker):
    address, heard = KafkaAddress.parse(cluster.address), []
    topic = NewTopic(cluster.topic(topics.ITERATIONS), 1, 1)

    def wake(*names):
        cluster.send([next(wakeups.messages([RunKey("default", name)])) for name in names], topics.ITERATIONS)

    def wait_for_commit(offset):
        until(lambda: cluster.committed("workers", topics.ITERATIONS) == offset)

    async def main():
        lanes = {topics.ITERATIONS: lambda wake_up: heard.extend(run.run_id for run in wake_up.runs)}
        agents = Agents(address, Timeouts(), lanes, lambda: None)
        running = asyncio.create_task(agents.run())
        try:
            await asyncio.to_thread(until, lambda: agents.owned == set())
            await asyncio.to_thread(broker.admin, lambda admin: admin.create_topics([topic]))
            await asyncio.to_thread(wake, "before")
            await asyncio.to_thread(wait_for_commit, 1)
            agents._app.consumer.stop_flow()
            await asyncio.to_thread(wake, *["expired"] * 5)
            expired = {TopicPartition(topic.name, 0): RecordsToDelete(6)}
            await asyncio.to_thread(broker.admin, lambda admin: admin.delete_records(expired))
            await agents._app.consumer.crash(RuntimeError("as after a failed commit"))
            await asyncio.to_thread(wake, "after")
            await asyncio.to_thread(wait_for_commit, 7)
        finally:
            await agents.stop()
            await running

    asyncio.run(main())
    assert (heard[0], heard[-1]) == ("before", "after")


def test_a_writer_holds_one_batch_however_much_is_waiting(cluster, clickhouse):
    (writer,) = cluster.start("writer")
    text = "a few words " * 75_000
    message = lines_of(events.run("run", input=text))

    def megabytes():
        pages = Path(f"/proc/{writer.process.pid}/statm").read_text().split()[1]
        return int(pages) * resource.getpagesize() / 1e6

    before = megabytes()
    with clickhouse.outage():
        writer.process.send_signal(signal.SIGSTOP)
        cluster.broker.produce(cluster.address, [(None, message)] * 1000, compression_type="zstd")
        writer.process.send_signal(signal.SIGCONT)
        until(lambda: writer.metric("loopledger_errors_total", part="ledger") >= 4)
        assert megabytes() - before < 300  # of the 900 that wait
    assert cluster.committed() == 0


def test_a_blocked_evaluator_fails_the_health_check_and_holds_up_no_event(cluster):
    _, worker = cluster.start("writer", "worker", options=["--session-timeout", 8, "--stalled-after", 3])
    group = until(lambda: cluster.members("workers"))
    wait_until_held = cluster.hold_evaluator()
    cluster.send(MESSAGES)
    wait_until_held()
    began = time.monotonic()

    until(lambda: b"scoring: " in worker.get("/healthz").body)
    until(lambda: cluster.committed() == len(MESSAGES))
    until(lambda: worker.metric("loopledger_owed_runs", lane="free") > 0)
    time.sleep(max(began + 9 - time.monotonic(), 0))
    assert cluster.members("workers") == group

    cluster.release_evaluator()
    cluster.assert_nothing_lost()
    worker.wait_until_healthy()


def test_each_runs_paid_work_has_one_owner_and_sigterm_lets_its_calls_finish(cluster):
    write_project(cluster.folder, paid=True)
    _, leaving, staying = cluster.start("writer", "worker", "worker", options=["--session-timeout", 30])
    until(lambda: len(cluster.members("workers")) == 2)
    (hold := cluster.folder / "hold-paid").touch()
    stream = Stream(runs=60, labels={"paid": "yes"})
    cluster.send(stream.messages())
    stream.assert_counted_and_scored_once(cluster.store)
    shares = [partial(worker.metric, "loopledger_lag", queue="judging") for worker in (leaving, staying)]
    until(lambda: all(share() for share in shares) and sum(share() for share in shares) == 60)

    leaving.process.terminate()
    time.sleep(1)
    hold.unlink()
    assert leaving.process.wait(60) == 0

    until(lambda: cluster.store.value("SELECT count() FROM scores WHERE metric = 'opinion'") == 120)
    assert sorted(map(int, (cluster.folder / "bill").read_text().split())) == list(range(1, 121))


def test_the_sdk_ships_through_a_broker_outage_and_sigterm_does_not_wait_for_it(cluster, broker):
    members = cluster.start("writer", "worker")
    recorder = loopledger.Recorder(cluster.address)
    record_runs(recorder, range(500))
    assert recorder.flush(100) == 0

    with broker.outage():
        record_runs(recorder, range(500, 1000))
        assert recorder.close(timeout=2) == 500 * 22
        with ThreadPoolExecutor() as threads:
            assert list(threads.map(Member.stop, members)) == [0, 0]
            list(threads.map(Member.start, members))
        assert all(b"waiting for" in member.get("/healthz").body for member in members)

    with closing(loopledger.Recorder(cluster.address)) as successor:
        until(lambda: successor.flush(1) == 0)
        STREAM.assert_counted_and_scored_once(cluster.store)
    in_kafka = b"".join(broker.values(cluster.address))
    assert b"[masked]" in in_kafka and SECRET[:30].encode() not in in_kafka


def test_every_client_speaks_sasl_over_tls_and_a_wrong_password_is_named(
    cluster, broker, certificate, secure_port
):
    secure = {
        "LOOPLEDGER_KAFKA": cluster.address.replace(str(broker.port), str(secure_port)),
        "LOOPLEDGER_KAFKA_CA_FILE": str(certificate),
        "LOOPLEDGER_KAFKA_USERNAME": "ledger",
        "LOOPLEDGER_KAFKA_PASSWORD": "kafka-password",
        "BROKER_URL": "redis://127.0.0.1",  # another program's, which Faust would read
    }
    refused = cluster.launch("writer", env=secure | {"LOOPLEDGER_KAFKA_PASSWORD": "mistyped"})
    members = cluster.start("writer", "worker", env=secure)
    stream = Stream(runs=20)
    cluster.send(stream.messages())

    stream.assert_counted_and_scored_once(cluster.store)
    until(lambda: "Invalid username or password" in refused.log)
    assert refused.get("/healthz").status == 503
    for member in (refused, *members):
        assert "mistyped" not in member.log and "-password" not in member.log
