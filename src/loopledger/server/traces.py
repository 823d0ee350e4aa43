"""POST /v1/traces."""

from aiohttp import web

from loopledger.server.backend import KafkaBackend, LedgerBackend


def setup(app: web.Application, backend: LedgerBackend | KafkaBackend) -> None: ...
