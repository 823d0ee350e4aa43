"""The built-in page and the data that it asks for. A request chooses a panel and filters, and never SQL."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from loopledger.analysis.cohort import Cohort
from loopledger.config.values import parse_time
from loopledger.dashboards.choices import overview
from loopledger.dashboards.page import live_page
from loopledger.dashboards.panels import PANELS
from loopledger.dashboards.runs import run_for_page
from loopledger.dashboards.scope import VERSION_LABEL, Focus, scope_of
from loopledger.ledger.store import Store
from loopledger.schemas.errors import InputError, LedgerError, LedgerUnavailable, LoopledgerError
from loopledger.server.access import Handler
from loopledger.server.backend import LedgerBackend

QUERIES_AT_ONCE = 2  # however many people look, ingest keeps its threads
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


class Filters(Struct, forbid_unknown_fields=True):
    labels: list[Annotated[str, Meta(pattern="^[^=]+=")]] = []
    since: str | None = None
    until: str | None = None

    def narrow(self, cohort: Cohort) -> Cohort:
        """Its times, if it has any, take the place of the cohort's."""
        if self.since or self.until:
            since, until = (parse_time(text) if text else None for text in (self.since, self.until))
            cohort = replace(cohort, since=since, until=until)
        return cohort.narrowed(dict(label.split("=", 1) for label in self.labels))


class Question(Filters):
    project: str | None = None
    kind: Literal["initial", "continuation"] | None = None
    by: str = VERSION_LABEL
    step_ms: Annotated[int, Meta(ge=10, le=10**14)] = 3_600_000
    panel: str = ""
    focus: Focus = Focus()
    baseline: Filters | None = None
    candidate: Filters | None = None


def _panel(store: Store, cohort: Cohort, asked: Question) -> object:
    if asked.panel not in PANELS:
        raise InputError(f"there is no panel {asked.panel!r}")
    scope = scope_of(cohort, timedelta(milliseconds=asked.step_ms), asked.by, asked.focus)
    return store.records(scope.sql(PANELS[asked.panel].sql))


def _location(store: Store, cohort: Cohort, asked: Question) -> object:
    from loopledger.analysis.locate import locate  # scipy would slow the start of every server

    if asked.baseline is None or asked.candidate is None:
        raise InputError("a comparison needs a baseline and a candidate")
    return locate(store, asked.baseline.narrow(cohort), asked.candidate.narrow(cohort))


Answer = Callable[[Store, Cohort, Question], Any]

_ANSWERS: dict[str, Answer] = {
    "overview": lambda store, cohort, asked: overview(store, cohort, asked.by),
    "panel": _panel,
    "location": _location,
    "run": lambda store, cohort, asked: run_for_page(store, cohort.project, asked.focus.run),
}


def setup(app: web.Application, backend: LedgerBackend) -> None:
    html, turns = live_page(), asyncio.Semaphore(QUERIES_AT_ONCE)

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html", headers=_HEADERS)

    def handler(answer: Answer) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            try:
                asked = msgspec.json.decode(request.query.get("q", "{}"), type=Question)
                cohort = asked.narrow(Cohort(asked.project or backend.default_project, kind=asked.kind))
                async with turns:
                    if request.transport is None:  # the reader has moved on
                        raise web.HTTPRequestTimeout
                    result = await asyncio.to_thread(answer, backend.runner.store, cohort, asked)
            except (LedgerError, LedgerUnavailable) as error:
                return web.Response(status=503, text=str(error), headers=_HEADERS)
            except (LoopledgerError, msgspec.DecodeError, ValueError, OverflowError) as error:
                return web.Response(status=400, text=str(error), headers=_HEADERS)
            return web.Response(
                body=msgspec.json.encode(result), content_type="application/json", headers=_HEADERS
            )

        return handle

    app.router.add_get("/", page)
    for name, answer in _ANSWERS.items():
        app.router.add_get(f"/page/{name}", handler(answer))
