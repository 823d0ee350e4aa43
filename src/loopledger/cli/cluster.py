"""What `writer` and `worker` share: their options, and their life from start to SIGTERM."""

import os
import threading
from functools import partial
from typing import TYPE_CHECKING

import click

from loopledger.cli.options import F, Session
from loopledger.cli.tuning import tune_for_batches
from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from loopledger.config.project import Project
    from loopledger.workers.cluster.worker import Worker
    from loopledger.workers.cluster.writer import KafkaWriter

LINGER_SECONDS = 3

_OPTIONS = (
    click.option(
        "--kafka",
        metavar="HOST:PORT",
        required=True,
        envvar="LOOPLEDGER_KAFKA",
        show_envvar=True,
        help="Or kafka://HOST:PORT,HOST:PORT?prefix=NAME.",
    ),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=0,
        help="For /healthz and /metrics. [default: a free one, which is printed]",
    ),
    click.option("--host", default="127.0.0.1", show_default=True, help="The address of that port."),
    click.option(
        "--session-timeout",
        type=click.FloatRange(1, 1800),
        default=10,
        show_default=True,
        metavar="SECONDS",
        help="How long a dead process keeps its partitions.",
    ),
    click.option(
        "--stalled-after",
        type=click.FloatRange(3),
        default=120,
        show_default=True,
        metavar="SECONDS",
        help="How long there may be lag and no progress before /healthz fails.",
    ),
)


def cluster_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def run_member(
    role: "type[KafkaWriter | Worker]",
    session: Session,
    project: "Project",
    *,
    kafka: str,
    port: int,
    host: str,
    session_timeout: float,
    stalled_after: float,
) -> None:
    """Waits for Kafka and ClickHouse, and works until told to stop."""
    import asyncio

    from aiohttp import web

    from loopledger.producers.kafka import KafkaAddress
    from loopledger.server import status
    from loopledger.server.listening import DRAIN_SECONDS, in_background, listening, stop_signal
    from loopledger.server.running import url_of
    from loopledger.workers.cluster import topics
    from loopledger.workers.cluster.lag import Timeouts
    from loopledger.workers.cluster.waiting import insist, quiet_retries

    if not session.clickhouse:
        raise UsageError(
            "a cluster needs a ClickHouse server: give --clickhouse URL or LOOPLEDGER_CLICKHOUSE"
        )
    address = KafkaAddress.parse(kafka)
    address.connection()  # so that a wrong setting is named now, and not once ClickHouse is up
    quiet_retries()

    async def main() -> None:
        app, checks = web.Application(), [lambda: "waiting for ClickHouse and Kafka"]
        status.setup(app, checks)
        async with listening(app, host, port) as bound:
            print(f"/healthz and /metrics are on {url_of(host, bound)}", flush=True)
            store = await insist("ledger", partial(asyncio.to_thread, session.open))
            await insist("kafka", partial(topics.create_topics, address, topics.INPUT + topics.WAKE_UPS))
            member = role(store, project, session.project, address, Timeouts(session_timeout, stalled_after))
            checks[:] = [lambda: member.problem or ""]
            stop = stop_signal()
            tune_for_batches()
            async with in_background(*member.jobs()):
                try:
                    await stop.wait()
                    await member.drain(DRAIN_SECONDS)
                finally:
                    _exit_soon(0 if stop.is_set() else 1)

    asyncio.run(main())


def _exit_soon(code: int) -> None:
    """A thread that waits for a dead broker, or sits in an evaluator, would keep the process for ever."""
    timer = threading.Timer(LINGER_SECONDS, os._exit, [code])
    timer.daemon = True
    timer.start()
