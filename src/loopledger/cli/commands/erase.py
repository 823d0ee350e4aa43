import sys

import click

from loopledger.cli.options import Session, with_session
from loopledger.schemas.errors import LedgerUnavailable


@click.command("erase")
@click.argument("runs", nargs=-1, required=True)
@with_session
def command(session: Session, runs: tuple[str, ...]) -> None:
    """Remove runs from every table, for good.

    Each of RUNS is a whole id. A tombstone keeps the id, so that late events of the run are dropped. Kafka,
    spools and backups keep their own copies. The exit code is 1 if the project has no such run.

    \b
    Example:
      loopledger erase incident-4711 --project support
    """
    from loopledger.cli.text import counted, printable
    from loopledger.ledger.erasure import erase, wait_for_old_parts
    from loopledger.ledger.reads import of_runs

    with session.open() as store:
        named = of_runs(session.project, runs)
        query = f"SELECT run_id, uniqExact(hash) FROM event_log WHERE {named} GROUP BY run_id"
        events = dict(store.typed(query, tuple[str, int]))
        erase(store, session.project, runs)
        is_off_disk = wait_for_old_parts(store)
    for run_id in runs:
        if run_id in events:
            line = f"Erased {run_id} ({counted(events[run_id], 'event')})."
        else:
            line = (
                f"Project {session.project} has no run {run_id}. If its events come later, they are dropped."
            )
        print(printable(line))
    if not is_off_disk:
        raise LedgerUnavailable(
            "ClickHouse has yet to remove the replaced files, which a long query may hold open"
        )
    sys.exit(0 if events.keys() >= set(runs) else 1)
