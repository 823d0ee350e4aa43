"""What the server's routes work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aiohttp import web

from loopledger.config.project import Project
from loopledger.ingest.lines import LineChecker
from loopledger.server.access import TOKEN_PROJECT
from loopledger.server.bodies import Bodies
from loopledger.workers.runner import Runner
from loopledger.workers.scorer import Scorer

if TYPE_CHECKING:
    from loopledger.producers.kafka import KafkaAddress, KafkaSender


@dataclass(frozen=True)
class Backend:
    project: Project
    default_project: str
    bodies: Bodies = field(default_factory=Bodies)
    checks: list[Callable[[], str | None]] = field(default_factory=list)  # for /healthz: a problem, or None

    def checker(self, request: web.Request) -> LineChecker:
        """For the project that this request writes to."""
        name = request.get(TOKEN_PROJECT)
        return self.project.checker(name or self.default_project, only_project=name is not None)


@dataclass(frozen=True, kw_only=True)
class LedgerBackend(Backend):
    """The server stores and scores."""

    runner: Runner
    scorer: Scorer


@dataclass(frozen=True, kw_only=True)
class KafkaBackend(Backend):
    """The server is a stateless gateway: it answers once Kafka has."""

    address: "KafkaAddress"
    sender: "KafkaSender"
