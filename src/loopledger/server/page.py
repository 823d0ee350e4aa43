"""The built-in page and the data that it asks for."""

from aiohttp import web

from loopledger.server.backend import LedgerBackend


def setup(app: web.Application, backend: LedgerBackend) -> None: ...
