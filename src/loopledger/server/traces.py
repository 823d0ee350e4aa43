"""POST /v1/traces and /v1/logs, by the OTLP/HTTP specification."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from loopledger.ingest.otlp.intake import MAX_SPAN_BYTES, CheckedSpans
from loopledger.ingest.otlp.requests import Export
from loopledger.ingest.otlp.sidecar import Sidecar
from loopledger.ingest.otlp.wire import TooLarge
from loopledger.ledger.spans import store_spans
from loopledger.ledger.writer import Writer, Written
from loopledger.producers.encoding import MAX_EVENT_BYTES
from loopledger.producers.transport import NotDelivered
from loopledger.schemas.errors import InputError, LoopledgerError
from loopledger.schemas.limits import MAX_REQUEST_BYTES
from loopledger.server.access import Handler
from loopledger.server.backend import KafkaBackend, LedgerBackend
from loopledger.server.bodies import busy
from loopledger.server.groups import GroupCommit
from loopledger.workers import telemetry
from loopledger.workers.traces import ORIGIN, Mapper, map_due, run_mapper

log = logging.getLogger(__name__)

TRACES, LOGS = "/v1/traces", "/v1/logs"
JSON, PROTOBUF = "application/json", "application/x-protobuf"
REASONS_NAMED = 5
REJECTIONS_KEPT = 1000  # of one request
SIDECAR_BYTES = 256 * 2**10
LAST_PASS_SECONDS = 5

# google.rpc.Code, by HTTP status.
_CODES = {401: 16, 403: 7, 405: 12, 413: 8, 503: 14}
_INVALID_ARGUMENT = 3

# Takes a project and its spans, and returns once they are durable.
Keep = Callable[[str, CheckedSpans], Awaitable[None]]


def setup(app: web.Application, backend: LedgerBackend | KafkaBackend) -> None:
    if isinstance(backend, LedgerBackend):
        keep, max_span_bytes = _in_ledger(backend), MAX_SPAN_BYTES
        app.cleanup_ctx.append(lambda _: _mapping(backend))
    else:
        keep, max_span_bytes = _in_kafka(backend), MAX_EVENT_BYTES
    check = _checking(app)

    async def post(request: web.Request) -> web.Response:
        if request.content_type not in (JSON, PROTOBUF, "application/protobuf"):
            raise web.HTTPUnsupportedMediaType(text=f"Content-Type must be {PROTOBUF} or {JSON}")
        export = Export(
            await backend.bodies.read(request),
            request.content_type == JSON,
            request.path == LOGS,
            backend.checker(request).project,
            backend.project.masker,
            backend.project.file.masking.fields,
            max_span_bytes,
        )
        try:
            checked = await check(export)
        except TooLarge as error:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, text=str(error)) from None
        except InputError as error:
            raise web.HTTPBadRequest(text=export.masker.mask_text(str(error))[:1000]) from None
        await keep(export.project, checked)
        telemetry.REJECTED.inc(len(checked.rejections))
        return _success(request, checked)

    app.router.add_post(TRACES, post)
    app.router.add_post(LOGS, post)
    app.middlewares.insert(0, _errors_as_status)


def _checking(app: web.Application) -> Callable[[Export], Awaitable[CheckedSpans]]:
    sidecar, in_turn = Sidecar(), ThreadPoolExecutor(1, "sidecar")

    async def check(export: Export) -> CheckedSpans:
        if len(export.body) < SIDECAR_BYTES:
            return await asyncio.to_thread(export.check)
        try:
            return await asyncio.wrap_future(in_turn.submit(sidecar.check, export))
        except OSError as error:
            log.warning("the process that checks large OTLP requests failed: %r", error)
            raise busy("the request could not be checked now") from None

    app.on_cleanup.append(lambda _: asyncio.wrap_future(in_turn.submit(sidecar.close)))
    return check


def _in_ledger(backend: LedgerBackend) -> Keep:
    runner = backend.runner
    writer = Writer(runner.store, runner.clock)

    def store(requests: list[tuple[str, CheckedSpans]]) -> list[None]:
        for project, checked in requests:
            writer.reject(project, ORIGIN, checked.rejections[:REJECTIONS_KEPT])
        store_spans(runner.store, [checked for _, checked in requests], runner.clock())
        return [None] * len(requests)

    group: GroupCommit[tuple[str, CheckedSpans], None] = GroupCommit(
        "spans", lambda requests: asyncio.to_thread(store, requests)
    )
    backend.checks.append(lambda: group.backlog.problem)

    async def keep(project: str, checked: CheckedSpans) -> None:
        await group.submit((project, checked), sum([piece.size for piece in checked.pieces.values()]))

    return keep


def _in_kafka(backend: KafkaBackend) -> Keep:
    from loopledger.producers.kafka import values_of
    from loopledger.workers.cluster import refusals, topics

    async def keep(project: str, checked: CheckedSpans) -> None:
        messages = [
            (trace_id.encode(), value)
            for (_, trace_id), piece in checked.pieces.items()
            for value in values_of(piece.lines)
        ]
        try:
            await backend.sender.send(backend.address.topic(topics.SPANS), messages)
            if checked.rejections:
                refused = refusals.messages(project, ORIGIN, checked.rejections[:REJECTIONS_KEPT])
                await backend.sender.send(backend.address.topic(topics.REJECTED), refused)
        except NotDelivered:
            raise busy("Kafka cannot be reached now") from None

    return keep


async def _mapping(backend: LedgerBackend) -> AsyncIterator[None]:
    async def score(written: Written) -> None:
        telemetry.EVENTS.inc(sum(map(len, written.runs.values())))
        backend.scorer.take(written)
        await backend.scorer.give_way()

    task = asyncio.create_task(run_mapper(backend.runner, score))
    yield
    task.cancel()
    with suppress(TimeoutError, LoopledgerError):  # what is left waits for the next start
        await asyncio.wait_for(map_due(Mapper(backend.runner), score, hurry=True), LAST_PASS_SECONDS)


def _success(request: web.Request, checked: CheckedSpans) -> web.Response:
    count = len(checked.rejections)
    if not count:
        return _answer(request, {}, None)
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    reasons = "; ".join(f"{place}: {reason}" for place, reason, _ in checked.rejections[:REASONS_NAMED])
    key = "rejectedLogRecords" if request.path == LOGS else "rejectedSpans"
    message = ExportTraceServiceResponse()  # the answer for logs has the same bytes
    message.partial_success.rejected_spans, message.partial_success.error_message = count, reasons
    return _answer(request, {"partialSuccess": {key: str(count), "errorMessage": reasons}}, message)


def _answer(request: web.Request, as_json: dict[str, Any], message: Any, **options: Any) -> web.Response:
    """In the request's own encoding."""
    if request.content_type == JSON:
        return web.Response(body=msgspec.json.encode(as_json), content_type=JSON, **options)
    body = b"" if message is None else message.SerializeToString()
    return web.Response(body=body, content_type=PROTOBUF, **options)


@web.middleware
async def _errors_as_status(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        if request.path not in (TRACES, LOGS):
            raise
        from google.rpc.status_pb2 import Status

        status: dict[str, Any] = {"code": _CODES.get(error.status, _INVALID_ARGUMENT), "message": error.text}
        headers = {name: value for name, value in error.headers.items() if name != "Content-Type"}
        return _answer(request, status, Status(**status), status=error.status, headers=headers)
