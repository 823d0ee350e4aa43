"""Real Apache Kafka, from its own jars, on loopback.

    with Broker(tmp_path) as broker:
        address = broker.new_address()     # for --kafka and the SDK; its topics have a prefix of their own
        with broker.outage(): ...          # kill -9, and a start on the same port and data

Maven fetches the jars once, into ~/.cache/loopledger-tests. Without Java and Maven the test is skipped, or
fails under CI=true.
"""

import asyncio
import fcntl
import os
import shutil
import socket
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from loopledger.producers.kafka import KafkaAddress
from tests.support.processes import eventually, free_port

VERSION = "4.4.0"

_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>loopledger</groupId><artifactId>test-broker</artifactId><version>1</version>
<dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies></project>"""


def require(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {' and '.join(missing)}")


def _jars():
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "loopledger-tests", VERSION)
    folder.mkdir(parents=True, exist_ok=True)
    require("java")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "jars").exists():
            require("mvn")
            (folder / "pom.xml").write_text(_POM)
            fetch = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=fetching"]
            subprocess.run(fetch, cwd=folder, check=True)
            (folder / "fetching").rename(folder / "jars")
    return folder / "jars"


class Broker:
    """`settings` are laid over the broker's properties. `port` is that of a listener without TLS."""

    def __init__(self, folder, settings=None, port=None):
        self._folder = Path(folder) / "kafka"
        self.port, controller = port or free_port(), free_port()
        self.servers = f"127.0.0.1:{self.port}"
        self._settings = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"PLAINTEXT://{self.servers},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "log.dirs": self._folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 3000,  # how long a killed broker keeps its successor out
            "broker.heartbeat.interval.ms": 300,
            "log.cleaner.dedupe.buffer.size": 2**21,
            **(settings or {}),
        }

    def __enter__(self):
        self._java = [
            "java",
            "-Xmx384m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            f"{_jars()}/*",
        ]
        self._java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        self._folder.mkdir(parents=True)
        self._properties = self._folder / "server.properties"
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in self._settings.items()))
        storage = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "bG9vcGxlZGdlci10ZXN0cw",
            "-c",
            self._properties,
        ]
        formatted = subprocess.run([*self._java, *storage], capture_output=True, text=True)
        assert formatted.returncode == 0, formatted.stdout + formatted.stderr
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with (self._folder / "log").open("a") as log:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            eventually(self._answers, 180)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def outage(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            return self.admin(lambda admin: admin.describe_cluster())["brokers"]
        except (OSError, KafkaError):
            return False

    def new_address(self):
        return f"kafka://{self.servers}?prefix=test-{uuid.uuid4().hex[:8]}"

    def admin(self, call):
        """What `await call(admin_client)` gives."""

        async def run():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.servers)
            try:
                await admin.start()
                return await call(admin)
            finally:
                await admin.close()

        return asyncio.run(run())

    def produce(self, address, messages, topic="events", **options):
        """Sends (key, value) pairs with a plain client, which gets the options."""

        async def run():
            name = KafkaAddress.parse(address).topic(topic)
            async with AIOKafkaProducer(
                bootstrap_servers=self.servers, enable_idempotence=True, **options
            ) as producer:
                await asyncio.gather(*[await producer.send(name, value, key) for key, value in messages])

        asyncio.run(run())

    def committed(self, address, group):
        """The group's offsets, by partition."""
        name = f"{KafkaAddress.parse(address).prefix}.{group}"
        offsets = self.admin(lambda admin: admin.list_consumer_group_offsets(name))
        return {partition: entry.offset for partition, entry in offsets.items()}

    def members(self, address, group):
        """The ids of the group's members; none while it rebalances."""
        name = f"{KafkaAddress.parse(address).prefix}.{group}"
        (answer,) = self.admin(lambda admin: admin.describe_consumer_groups([name]))
        ((_, _, state, _, _, members, *_),) = answer.groups
        return {member[0] for member in members} if state == "Stable" else set()

    def values(self, address, topic="events"):
        """Every value that the topic holds."""

        async def run():
            name = KafkaAddress.parse(address).topic(topic)
            async with AIOKafkaConsumer(
                name, bootstrap_servers=self.servers, auto_offset_reset="earliest"
            ) as consumer:
                partitions = [TopicPartition(name, number) for number in consumer.partitions_for_topic(name)]
                values = []
                for partition, end in (await consumer.end_offsets(partitions)).items():
                    while await consumer.position(partition) < end:
                        batch = await consumer.getmany(partition, timeout_ms=1000)
                        values += [message.value for message in batch.get(partition, ())]
                return values

        return asyncio.run(run())
