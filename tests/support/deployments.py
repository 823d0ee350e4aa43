"""The two deployments, behind one face: `door` takes requests, `store` reads, `members` are the processes."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import yaml

from loopledger.ledger.connect import open_folder, open_server
from tests.support.clickhouse import ClickHouse
from tests.support.cluster import Member
from tests.support.data import ROOT
from tests.support.kafka import Broker
from tests.support.processes import free_port

COMPOSE_FILE = ROOT / "compose" / "compose.yaml"


class Embedded(ExitStack):
    def __init__(self, folder, env):
        super().__init__()
        self._data, port = folder / "data", free_port()
        self.door = Member(["serve", "--data", self._data, "--port", port], port, env)
        self.members = [self.door]

    def start(self):
        self.enter_context(self.door)

    @property
    def store(self):
        """Opened anew, because `serve` has another port for it after a restart."""
        return self.enter_context(open_folder(self._data))


class Composed(ExitStack):
    """The commands, variables and broker settings that compose.yaml names, with its addresses made local."""

    def __init__(self, folder, env):
        super().__init__()
        self._folder, self._env = folder, env
        self.services = yaml.safe_load(COMPOSE_FILE.read_text())["services"]
        self._ports = {name: str(free_port()) for name in ("9092", "19092", "19093")}

    def start(self):
        self.broker = self.enter_context(
            Broker(self._folder, self._broker_settings(), int(self._ports["9092"]))
        )
        self.address = f"kafka://{self.broker.servers}"
        self._url = self.enter_context(ClickHouse(self._folder)).new_database()
        self.members = [self._member(name) for name in ("gateway", "writer", "worker")]
        self.door = self.members[0]
        with ThreadPoolExecutor() as threads:
            list(threads.map(self.enter_context, self.members))
        self.store = self.enter_context(open_server(self._url))

    def local(self, value, port=""):
        """`port` stands in for the one that each of our containers listens on."""
        text = re.sub(r"\$\{\w+:\?[^}]*\}", "from-the-env-file", str(value))
        text = re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", text)
        text = re.sub(r"0\.0\.0\.0|\bkafka(?=:)", "127.0.0.1", text)
        return re.sub(r"\b(8080|1?909\d)\b", lambda match: self._ports.get(match[0], str(port)), text)

    def _broker_settings(self):
        """As the image makes properties of its variables."""
        return {
            name.removeprefix("KAFKA_").lower().replace("_", "."): self.local(value)
            for name, value in self.services["kafka"]["environment"].items()
            if name not in ("CLUSTER_ID", "KAFKA_LOG_DIRS")
        }

    def _member(self, name):
        service, port = self.services[name], free_port()
        env = {key: self.local(value) for key, value in service["environment"].items()}
        if "LOOPLEDGER_CLICKHOUSE" in env:
            env["LOOPLEDGER_CLICKHOUSE"] = self._url
        return Member([self.local(word, port) for word in service["command"]], port, env | self._env)
