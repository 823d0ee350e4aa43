"""POST /v1/events."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import Checked, LineChecker
from loopledger.ledger.writer import Writer, Written
from loopledger.schemas.limits import MAX_REQUEST_LINES
from loopledger.server.backend import Backend, LedgerBackend
from loopledger.server.bodies import too_large
from loopledger.server.groups import GroupCommit
from loopledger.workers import telemetry

ORIGIN = "POST /v1/events"
REJECTIONS_NAMED = 1000

# Checks a body, and returns once its good lines are durable.
Intake = Callable[[LineChecker, bytes], Awaitable[Checked]]


def setup(app: web.Application, backend: Backend, intake: Intake) -> None:
    async def post(request: web.Request) -> web.Response:
        body = await backend.bodies.read(request)
        if body.count(b"\n") > MAX_REQUEST_LINES:
            raise too_large(f"{MAX_REQUEST_LINES:,} lines")
        checked = await intake(backend.checker(request), body)
        telemetry.EVENTS.inc(len(checked.bodies))
        telemetry.REJECTED.inc(len(checked.rejections))
        named = [
            {"line": int(place.removeprefix("line ")), "reason": reason}
            for place, reason, _ in checked.rejections[:REJECTIONS_NAMED]
        ]
        answer = {
            "accepted": len(checked.bodies),
            "rejected": named,
            "rejected_count": len(checked.rejections),
        }
        return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

    app.router.add_post("/v1/events", post)


def ledger_intake(backend: LedgerBackend) -> Intake:
    writer = Writer(backend.runner.store, backend.runner.clock)

    def store(requests: list[tuple[LineChecker, bytes]]) -> tuple[list[Checked], Written]:
        results = [checker.check(body) for checker, body in requests]
        together = Checked()
        rejections: dict[str, list[Rejection]] = defaultdict(list)
        for (checker, _), checked in zip(requests, results, strict=True):
            together.extend(checked)
            rejections[checker.project] += checked.rejections
        for project, refused in rejections.items():
            writer.reject(project, ORIGIN, refused)
        return results, writer.append(together)

    async def commit(requests: list[tuple[LineChecker, bytes]]) -> list[Checked]:
        await backend.scorer.give_way()
        results, written = await asyncio.to_thread(store, requests)
        backend.scorer.take(written)
        return results

    group = GroupCommit("events", commit)
    backend.checks.append(lambda: group.backlog.problem)
    return lambda checker, body: group.submit((checker, body), len(body))
