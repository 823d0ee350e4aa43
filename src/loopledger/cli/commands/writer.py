from typing import Any

import click

from loopledger.cli.cluster import cluster_options, run_member
from loopledger.cli.options import Session, with_session


@click.command("writer")
@cluster_options
@with_session
def command(session: Session, **options: Any) -> None:
    """Move events and spans from Kafka into ClickHouse, and wake the workers.

    Run as many as you like. Offsets are committed after the insert, so a crash loses nothing.

    \b
    Example:
      export LOOPLEDGER_CLICKHOUSE=http://user:password@clickhouse:8123/loopledger
      loopledger writer --kafka broker:9092 --port 9464
    """
    from loopledger.workers.cluster.writer import KafkaWriter

    run_member(KafkaWriter, session, session.load_project(), **options)
