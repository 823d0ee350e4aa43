"""The door through which other commands use the data folder while the server holds it.

Raw SQL can read and write any file of ours, so it has a loopback port of its own, which no proxy forwards,
and a token that only the folder's owner can read.
"""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from aiohttp import web

from loopledger.ledger.remote import ADDRESS_FILE, OwnerAddress
from loopledger.ledger.store import Store
from loopledger.schemas.errors import LedgerError, LedgerUnavailable
from loopledger.server.access import Handler, presents
from loopledger.server.listening import listening


@asynccontextmanager
async def owner_door(store: Store, folder: Path) -> AsyncIterator[None]:
    token = secrets.token_urlsafe(32)
    async with listening(
        _app(store, token), "127.0.0.1", 0, handler_cancellation=True, shutdown_timeout=2
    ) as port:
        path = folder / ADDRESS_FILE
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(msgspec.json.encode(OwnerAddress(port, token)))
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _app(store: Store, token: str) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not presents(request, token):
            raise web.HTTPUnauthorized
        try:
            return await handler(request)
        except LedgerError as error:
            return web.Response(text=str(error), status=503 if isinstance(error, LedgerUnavailable) else 400)

    async def execute(request: web.Request) -> web.Response:
        sql, format = await request.text(), request.query["format"] or None
        return web.Response(body=await asyncio.to_thread(store.execute, sql, format))

    async def insert(request: web.Request) -> web.Response:
        table, columns = request.query["table"], request.query["columns"].split(",")
        await asyncio.to_thread(store.insert_lines, table, columns, await request.read())
        return web.Response()

    async def export(request: web.Request) -> web.StreamResponse:
        mark = f"/* {secrets.token_hex(8)} */ "
        chunks = store.export(mark + await request.text(), request.query["format"])
        try:
            return await _stream(request, chunks)
        except asyncio.CancelledError:  # its reader has gone, or the server is stopping
            await asyncio.to_thread(store.execute, f"KILL QUERY WHERE startsWith(query, '{mark}') ASYNC")
            raise

    app = web.Application(middlewares=[guard], client_max_size=2**32)
    app.add_routes([web.post("/execute", execute), web.post("/insert", insert), web.post("/export", export)])
    return app


async def _stream(request: web.Request, chunks: Iterator[bytes]) -> web.StreamResponse:
    chunk = await asyncio.to_thread(next, chunks, b"")
    response = web.StreamResponse()
    await response.prepare(request)
    try:
        while chunk:
            await response.write(chunk)
            chunk = await asyncio.to_thread(next, chunks, b"")
    except (LedgerError, ConnectionError):
        if request.transport:  # the reader must not take a part for the whole
            request.transport.abort()
    return response
