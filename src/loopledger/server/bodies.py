"""Reads request bodies within the stated limits, and says when to come back."""

import logging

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
        limit = f"{MAX_REQUEST_BYTES:,} bytes, after decompression"
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            raise too_large(limit)
        if request.headers.get("Content-Encoding", "identity").lower() not in ("identity", "gzip", "deflate"):
            raise web.HTTPUnsupportedMediaType(text="Content-Encoding must be gzip, deflate or identity")
        chunks, size = [], 0
        try:
            async for chunk in request.content.iter_any():
                chunks.append(chunk)
                self._bytes += len(chunk)
                size = self._held[id(request)] = size + len(chunk)
                if size > MAX_REQUEST_BYTES:
                    raise too_large(limit)
                if self._bytes > BYTES_IN_FLIGHT:
                    raise busy("the server is behind")
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise web.HTTPBadRequest(
                text="the body is cut short, or is not in its Content-Encoding"
            ) from None
        return b"".join(chunks)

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
