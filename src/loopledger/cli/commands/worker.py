from typing import Any

import click

from loopledger.cli.cluster import cluster_options, run_member
from loopledger.cli.options import Session, judge_option, with_session


@click.command("worker")
@cluster_options
@judge_option
@with_session
def command(session: Session, judge: bool, **options: Any) -> None:
    """Score what the writers have stored.

    Run as many as you like, all with the same project file. One of them also sweeps for owed work.

    \b
    Example:
      export LOOPLEDGER_CLICKHOUSE=http://user:password@clickhouse:8123/loopledger
      loopledger worker --kafka broker:9092 --port 9465
    """
    from loopledger.workers.cluster.worker import Worker

    run_member(Worker, session, session.load_project(judge=judge), **options)
