import click

from loopledger.cli.options import Session, json_option, with_session


@click.command("show")
@click.argument("run")
@click.option(
    "--full", is_flag=True, help="Whole values, the steps' inputs and outputs, and every diagnostic."
)
@json_option
@with_session
def command(session: Session, run: str, full: bool, as_json: bool) -> None:
    """Show a run: its iterations, steps, effects and scores.

    It also says why anything was not scored. RUN is its id, or the start of it.

    \b
    Example:
      loopledger show incident-4711
    """
    from loopledger.analysis.show import show_run
    from loopledger.cli.output import console, print_json
    from loopledger.cli.showing import RunTree

    with session.open() as store:
        node = show_run(store, session.project, run)
    if as_json:
        print_json(node)
    else:
        console().print(RunTree(node, full=full).tree)
