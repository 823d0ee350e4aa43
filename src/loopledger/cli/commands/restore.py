from pathlib import Path

import click

from loopledger.cli.options import Session, with_session


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@with_session
def command(session: Session, file: Path) -> None:
    """Fill an empty ledger from a backup.

    This is also how an embedded ledger moves to a ClickHouse server.

    \b
    Examples:
      loopledger restore ledger.zip --data restored
      loopledger restore ledger.zip --clickhouse http://clickhouse:8123/loopledger
    """
    from loopledger.ledger.backup import restore

    with session.open(create=True, through_server=False) as store:
        rows = restore(store, file)
    print(f"Restored {sum(rows.values()):,} rows, of which {rows['event_log']:,} are events.")
