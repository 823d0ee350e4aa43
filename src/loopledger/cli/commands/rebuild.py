import click

from loopledger.cli.options import Session, with_session


@click.command("rebuild")
@with_session
def command(session: Session) -> None:
    """Make everything derived anew, from the logs.

    It covers all projects. The views fill up again as it goes. No score that is in the log is made twice,
    and the judge is not called.

    \b
    Example:
      loopledger rebuild
    """
    from loopledger.cli.scoring import refresh_with_progress
    from loopledger.cli.text import counted
    from loopledger.cli.tuning import tune_for_batches
    from loopledger.schemas.events import RunKey
    from loopledger.workers.runner import Runner

    project = session.load_project()
    with session.open() as store:
        tune_for_batches()
        # Without the mark, a sweep finishes the work if this command is killed.
        for table in ("sweep_mark", "subjects", "sweep_mark"):
            store.execute(f"TRUNCATE TABLE {table}")
        keys = store.typed("SELECT DISTINCT project, run_id FROM event_log ORDER BY project, run_id", RunKey)
        tally = refresh_with_progress(Runner(store, project, activates=False), keys)
    print(f"Rebuilt {counted(tally.runs, 'run')}.")
