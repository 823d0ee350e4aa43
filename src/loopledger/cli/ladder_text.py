"""The bring-up ladder in words."""

import sys
from collections.abc import Iterator, Sequence

from loopledger.analysis.ladder import Ladder, Rung, Trial
from loopledger.cli.output import Block, Heading, Table
from loopledger.cli.text import counted
from loopledger.schemas.ladder import percent_above
from loopledger.workers.bringup import Climb


def spending(trials: Sequence[Trial]) -> tuple[float | None, int]:
    """Dollars, unknown if one price is, and tokens."""
    cost = None if any(trial.unpriced for trial in trials) else sum(trial.cost_usd for trial in trials)
    return cost, sum(trial.tokens for trial in trials)


def _cost(dollars: float | None, tokens: int) -> str:
    if dollars is None:
        return f"{counted(tokens, 'token')}, price unknown"
    return f"${dollars:,.4f} ({counted(tokens, 'token')})" if tokens else "no tokens recorded"


def print_attempt(climb: Climb) -> None:
    passes = f"{climb.rung.passes} of {climb.rung.required} passes"
    result = climb.state if climb.state in ("red", "stopped") else passes
    print(f"Attempt {climb.attempts}: {result}", file=sys.stderr)


def _red(rung: Rung) -> Iterator[Block]:
    before = rung.red_gate_was_green
    change = (
        f"went from green to red, after {counted(before, 'green run')}"
        if before
        else "is red, and was never green"
    )
    stage = f" of stage {rung.red_stage}" if rung.red_stage else ""
    yield f"Level {rung.level}: gate {rung.red_gate}{stage} {change}."
    yield f"  {rung.red_explanation}"
    yield f"  loopledger show {rung.red_run_id}"


def _proof(rung: Rung) -> Iterator[Block]:
    if rung.failure_rate_below is None:
        return
    standing = "is promoted" if rung.state == "promoted" else f"needs {rung.required - rung.passes} more"
    yield (
        f"Level {rung.level} {standing}. {rung.passes} of {rung.passes} bounds its failure rate only below "
        f"{percent_above(rung.failure_rate_below)}, at 95% confidence."
    )
    if rung.reds:
        yield (
            f"  This version was also red on {counted(rung.reds, 'earlier run')}, last at {rung.red_gate}. "
            "The bound holds only if the agent was changed since."
        )


def _table(ladder: Ladder) -> Iterator[Block]:
    yield Heading(f"Ladder of version {ladder.version}" if ladder.version else "Ladder")
    yield Table(
        (
            "level",
            "stage",
            "blast radius",
            "state",
            "passes",
            "failure rate below",
            "runs",
            "red",
            "errors",
            "cost",
        ),
        [
            (
                rung.level,
                rung.stage,
                rung.blast_radius,
                rung.state.replace("_", " "),
                f"{rung.passes}/{rung.required}",
                "" if rung.failure_rate_below is None else percent_above(rung.failure_rate_below),
                rung.runs,
                rung.reds,
                rung.errors,
                _cost(rung.cost_usd, rung.tokens) if rung.runs else "",
            )
            for rung in ladder.levels
        ],
    )
    yield ""


def ladder_blocks(ladder: Ladder, level: int | None) -> Iterator[Block]:
    """Below the table: the given level, else the lowest red one, else the highest with a pass."""
    yield from _table(ladder)
    red = [rung for rung in ladder.levels if rung.state == "red"]
    passing = [rung for rung in ladder.levels if rung.passes]
    for rung in [ladder.levels[level - 1]] if level else red[:1] or passing[-1:]:
        yield from _red(rung) if rung.state == "red" else _proof(rung)
    if not any(rung.runs for rung in ladder.levels):
        yield "No run counts since the gates last changed. Start: loopledger bringup --level 1 -- COMMAND"


def climb_blocks(climb: Climb) -> Iterator[Block]:
    yield from _table(climb.ladder)
    if climb.state == "red" and climb.rung.reds:
        yield from _red(climb.rung)
    elif climb.state == "promoted":
        yield from _proof(climb.rung)
        if below := [str(r.level) for r in climb.ladder.levels[: climb.level - 1] if r.state != "promoted"]:
            yield f"Not promoted yet, below it: level {', '.join(below)}."
    if climb.stopped:
        yield f"Stopped at attempt {climb.attempts}: {climb.stopped}."
    if climb.trials:
        yield f"Cost of {counted(len(climb.trials), 'run')}: {_cost(*spending(climb.trials))}."
