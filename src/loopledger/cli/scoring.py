"""Scoring in the foreground, for the commands that do it."""

import logging
from collections.abc import Callable, Sequence

from loopledger.cli.output import progress
from loopledger.cli.text import counted
from loopledger.config.project import Project
from loopledger.ledger.store import Store
from loopledger.schemas.errors import LoopledgerError
from loopledger.schemas.events import RunKey
from loopledger.workers import sweep
from loopledger.workers.runner import RUNS_READ_AT_ONCE, Runner, Tally


def refresh_with_progress(runner: Runner, keys: Sequence[RunKey], *, retry_errors: bool = False) -> Tally:
    tally = Tally()
    with progress() as bar:
        for start in bar.track(range(0, len(keys), RUNS_READ_AT_ONCE), description="Scoring earlier runs"):
            tally.add(runner.refresh(keys[start : start + RUNS_READ_AT_ONCE], retry_errors=retry_errors))
    return tally


def catch_up(store: Store, load_project: Callable[[], Project]) -> None:
    """Scores what a process that was killed had stored, under the definitions that it left."""
    try:
        runner = Runner(store, load_project(), activates=False)
        refresh_with_progress(runner, sweep.unfolded(runner))
        sweep.settle(runner)
    except LoopledgerError as error:
        logging.getLogger(__name__).warning("the latest events may be missing from the views: %s", error)


def scores_sentence(tally: Tally) -> str:
    errors = (
        f", and {counted(tally.errors, 'evaluator error')} (`loopledger report` lists them)"
        if tally.errors
        else ""
    )
    return f"Wrote {counted(tally.scores, 'score')}{errors}."
