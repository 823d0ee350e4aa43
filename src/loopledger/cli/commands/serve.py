import click

from loopledger.cli.options import Session, judge_option, with_session


@click.command("serve")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=4318, show_default=True, envvar="LOOPLEDGER_PORT"
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs a token."
)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A Host header to accept on loopback, from a proxy."
)
@click.option("--kafka", metavar="HOST:PORT", help="Be a stateless gateway: pass what arrives on to Kafka.")
@judge_option
@with_session
def command(
    session: Session, port: int, host: str, allow_host: tuple[str, ...], kafka: str | None, judge: bool
) -> None:
    """Take events and OTLP traces over HTTP, score them, and show the page.

    A request is answered once its events are on disk. The other commands keep working meanwhile.

    \b
    Tokens come from the environment:
      LOOPLEDGER_TOKEN       writes to --project
      LOOPLEDGER_TOKENS      PROJECT=TOKEN,PROJECT=TOKEN: each writes to its project
      LOOPLEDGER_READ_TOKEN  the page's password

    \b
    Examples:
      loopledger serve
      LOOPLEDGER_TOKEN=$(cat token.txt) loopledger serve --host 0.0.0.0
    """
    import asyncio
    from contextlib import AsyncExitStack

    from loopledger.cli.tuning import tune_for_batches
    from loopledger.server.access import Access
    from loopledger.server.listening import stop_signal
    from loopledger.server.running import serving

    access = Access.from_environment(host, session.project, allow_host)
    project = session.load_project(judge=judge)

    async def main() -> None:
        async with AsyncExitStack() as stack:
            if kafka:
                from loopledger.server.gateway import gateway

                url = await stack.enter_async_context(gateway(kafka, project, session.project, port, access))
            else:
                store = stack.enter_context(session.open(create=True, through_server=False))
                # Threads that still use the store end before it closes.
                stack.push_async_callback(asyncio.get_running_loop().shutdown_default_executor)
                folder = None if session.clickhouse else session.data
                server = serving(store, project, session.project, port=port, access=access, folder=folder)
                url = (await stack.enter_async_context(server)).url
            stop = stop_signal()
            tune_for_batches()
            print(f"Listening on {url}", flush=True)
            await stop.wait()

    asyncio.run(main())
