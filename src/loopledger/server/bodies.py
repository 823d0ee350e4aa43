"""Reads request bodies within the stated limits, and says when to come back."""

import asyncio
import gzip
import io
import logging
import zlib

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from loopledger.schemas.errors import LedgerUnavailable
from loopledger.schemas.limits import MAX_REQUEST_BYTES
from loopledger.server.access import Handler
from loopledger.workers import telemetry

log = logging.getLogger(__name__)

BYTES_IN_FLIGHT = 2 * MAX_REQUEST_BYTES


def busy(reason: str) -> web.HTTPServiceUnavailable:
    telemetry.BUSY.inc()
    return web.HTTPServiceUnavailable(text=f"{reason}; send it again", headers={"Retry-After": "1"})


def too_large(limit: str) -> web.HTTPRequestEntityTooLarge:
    return web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, text=f"the limit of a request is {limit}")


class Bodies:
    """Counts the bodies that are held until their answers, which is what bounds the server's memory."""

    def __init__(self) -> None:
        self._held: dict[int, int] = {}
        self._bytes = 0

    async def read(self, request: web.Request) -> bytes:
        """Decompressed. Raises the HTTP error to answer with: 400, 413 or 503."""
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise web.HTTPUnsupportedMediaType(text="Content-Encoding must be gzip, deflate or identity")
        _check_size(request.content_length or 0)
        chunks, size = [], 0
        try:
            async for chunk in request.content.iter_any():
                chunks.append(chunk)
                self._hold(request, size := size + len(chunk))
            body = b"".join(chunks)
            if body and encoding != "identity":
                body = await asyncio.to_thread(_decompressed, body, encoding)
                self._hold(request, len(body))
        except (web.RequestPayloadError, HttpProcessingError, OSError, EOFError, zlib.error):
            raise web.HTTPBadRequest(
                text="the body is cut short, or is not in its Content-Encoding"
            ) from None
        return body

    def _hold(self, request: web.Request, size: int) -> None:
        self._bytes += size - self._held.get(id(request), 0)
        self._held[id(request)] = size
        _check_size(size)
        if self._bytes > BYTES_IN_FLIGHT:
            raise busy("the server is behind")

    @web.middleware
    async def release(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except LedgerUnavailable as error:
            log.warning("%s", error)
            telemetry.ERRORS.labels("ledger").inc()
            raise busy("the ledger cannot be used now") from None
        finally:
            self._bytes -= self._held.pop(id(request), 0)


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise too_large(f"{MAX_REQUEST_BYTES:,} bytes, after decompression")


def _decompressed(body: bytes, encoding: str) -> bytes:
    """At most one byte past the limit. aiohttp itself would take a cut gzip stream for a whole one."""
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
    stream = zlib.decompressobj()
    body = stream.decompress(body, MAX_REQUEST_BYTES + 1)
    if not stream.eof and len(body) <= MAX_REQUEST_BYTES:
        raise EOFError
    return body
