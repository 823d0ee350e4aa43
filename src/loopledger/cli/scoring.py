"""Scoring in the foreground, for the commands that do it."""

from collections.abc import Sequence

from loopledger.cli.output import progress
from loopledger.cli.text import counted as counted
from loopledger.schemas.events import RunKey
from loopledger.workers.runner import RUNS_READ_AT_ONCE, Runner, Tally


def refresh_with_progress(runner: Runner, keys: Sequence[RunKey], *, retry_errors: bool = False) -> Tally:
    tally = Tally()
    with progress() as bar:
        for start in bar.track(range(0, len(keys), RUNS_READ_AT_ONCE), description="Scoring earlier runs"):
            tally.add(runner.refresh(keys[start : start + RUNS_READ_AT_ONCE], retry_errors=retry_errors))
    return tally


def scores_sentence(tally: Tally) -> str:
    errors = (
        f", and {counted(tally.errors, 'evaluator error')} (`loopledger report` lists them)"
        if tally.errors
        else ""
    )
    return f"Wrote {counted(tally.scores, 'score')}{errors}."
