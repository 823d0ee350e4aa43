import os
from pathlib import Path

import click

from loopledger.demo.faults import DEFAULT_FAULT, FAULTS

FOLDER = Path(".loopledger-demo")


@click.command("demo")
@click.option(
    "--fault",
    type=click.Choice(list(FAULTS)),
    default=DEFAULT_FAULT,
    show_default=True,
    help="The stage that is broken in version v2.",
)
@click.option("--serve", is_flag=True, help="Keep the page up afterwards, until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The page's port. [default: any]")
def command(fault: str, serve: bool, port: int) -> None:
    """Break one stage of a small assistant, and see it located.

    The assistant works by rule, with no model and no key. A healthy and a faulty version are recorded through
    the SDK into .loopledger-demo, which each demo replaces. Your own ledger is never touched.

    \b
    Examples:
      loopledger demo
      loopledger demo --fault observation_resolution --serve
    """
    import signal
    from contextlib import suppress

    from loopledger.analysis.cohort import Cohort
    from loopledger.analysis.locate import locate
    from loopledger.cli.locating import location_blocks
    from loopledger.cli.output import Heading, print_blocks
    from loopledger.cli.tuning import tune_for_batches
    from loopledger.dashboards.page import html_report
    from loopledger.demo.staging import FAULTY, HEALTHY, RUNS, staged

    # Settings that are meant for the user's own agent, such as its labels or the off switch.
    for name in [name for name in os.environ if name.startswith("LOOPLEDGER_")]:
        del os.environ[name]
    click.echo(f"Recording {RUNS} runs each of two versions of a diagnostic assistant.")
    click.echo(f"In v2, {FAULTS[fault]}. The ledger is not told.\n")
    tune_for_batches()
    with staged(FOLDER, fault, port) as (store, url):
        report = FOLDER / "report.html"
        report.write_text(html_report(store, Cohort(), compare=(HEALTHY, FAULTY)), "utf-8")
        print_blocks(
            [
                *location_blocks(locate(store, HEALTHY, FAULTY)),
                Heading("Look further"),
                f"The report: {report.resolve().as_uri()}",
                f"loopledger --data {FOLDER} report --label version=v2",
                f"loopledger --data {FOLDER} show v2-000",
            ]
        )
        if serve:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                click.echo(f"\nThe page is at {url} until you press Ctrl-C.")
                signal.pause()
