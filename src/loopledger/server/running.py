"""Puts the server together: ingest, evaluators, chores and the page, on one ledger."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from loopledger.config.project import Project
from loopledger.ledger.store import Store
from loopledger.schemas.events import RunKey
from loopledger.server import events, page, status, traces
from loopledger.server.access import Access
from loopledger.server.backend import Backend, LedgerBackend
from loopledger.server.listening import DRAIN_SECONDS, in_background, listening
from loopledger.server.owner import owner_door
from loopledger.workers.chores import run_chores
from loopledger.workers.runner import Runner
from loopledger.workers.scorer import Scorer

LOOPBACK = Access()


def base_app(backend: Backend, access: Access) -> web.Application:
    app = web.Application(middlewares=[access.guard, backend.bodies.release])
    status.setup(app, backend.checks)
    return app


class Server(NamedTuple):
    url: str
    scorer: Scorer
    loop: asyncio.AbstractEventLoop

    def wait_until_scored(self) -> None:
        """From another thread: returns when all that was acknowledged has its free scores."""
        asyncio.run_coroutine_threadsafe(self.scorer.settled(), self.loop).result()


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(
    store: Store,
    project: Project,
    default_project: str = "default",
    *,
    port: int = 0,
    access: Access = LOOPBACK,
    folder: Path | None = None,
) -> AsyncIterator[Server]:
    """`folder` is the data folder that `store` holds, if other commands are to work through this server."""
    runner = Runner(store, project)
    await asyncio.to_thread(runner.active, default_project)
    lane = None
    if any(evaluator.paid for evaluator in project.evaluators):
        from loopledger.workers.judging import JudgeLane

        lane = JudgeLane(runner)
    scorer = Scorer(runner, lane.wake) if lane else Scorer(runner)

    async def wake_free(keys: list[RunKey]) -> None:
        scorer.catch_up(keys)

    async def wake_paid(keys: list[RunKey]) -> None:
        if lane:
            lane.wake(keys)

    async def drain() -> None:
        with suppress(TimeoutError):  # what is left, the next start's sweep finds
            await asyncio.wait_for(scorer.settled(), DRAIN_SECONDS / 4)
        if lane:
            await lane.drain(DRAIN_SECONDS)

    backend = LedgerBackend(project, default_project, runner=runner, scorer=scorer)
    backend.checks.append(lambda: scorer.backlog.problem)
    app = base_app(backend, access)
    events.setup(app, backend, events.ledger_intake(backend))
    traces.setup(app, backend)
    page.setup(app, backend)
    async with AsyncExitStack() as stack:
        jobs = [scorer.run(), run_chores(runner, wake_free, wake_paid), *([lane.run()] if lane else [])]
        await stack.enter_async_context(in_background(*jobs))
        stack.push_async_callback(drain)
        if folder is not None:
            await stack.enter_async_context(owner_door(store, folder))
        port = await stack.enter_async_context(listening(app, access.host, port))
        yield Server(url_of(access.host, port), scorer, asyncio.get_running_loop())


@contextmanager
def running_server(
    store: Store,
    project: Project,
    default_project: str = "default",
    *,
    port: int = 0,
    access: Access = LOOPBACK,
    folder: Path | None = None,
) -> Iterator[Server]:
    """`serving`, on a thread of its own."""
    started: Future[Server] = Future()
    stop = asyncio.Event()

    async def main() -> None:
        try:
            async with serving(
                store, project, default_project, port=port, access=access, folder=folder
            ) as server:
                started.set_result(server)
                await stop.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=[main()], name="server", daemon=True)
    thread.start()
    server = started.result()
    try:
        yield server
    finally:
        server.loop.call_soon_threadsafe(stop.set)
        thread.join()
