from pathlib import Path

import click

from loopledger.cli.options import Session, with_session


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_session
def command(session: Session, file: Path) -> None:
    """Write the whole ledger, with all projects, to one file.

    It can be taken while events arrive.

    \b
    Example:
      loopledger backup ledger.zip
    """
    from loopledger.ledger.backup import back_up

    with session.open() as store:
        rows = back_up(store, file)
    print(f"Wrote {file}: {sum(rows.values()):,} rows, of which {rows['event_log']:,} are events.")
