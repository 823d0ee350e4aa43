"""/healthz and /metrics, for every long-running process."""

from collections.abc import Callable, Iterable

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler


def setup(app: web.Application, checks: Iterable[Callable[[], str | None]]) -> None:
    """Each check gives its problem, or None."""

    async def healthz(_: web.Request) -> web.Response:
        problems = [problem for check in checks if (problem := check())]
        return web.Response(text="\n".join(problems or ["ok"]) + "\n", status=503 if problems else 200)

    app.router.add_get("/healthz", healthz)
    app.router.add_get("/metrics", make_aiohttp_handler())
