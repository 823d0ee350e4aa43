import signal
import sys
from collections.abc import Sequence

import click

from loopledger.cli.options import Session, json_option, label_option, with_session
from loopledger.schemas.errors import UsageError

NO_LADDER = "there is no ladder: list the agent's `stages` in the project file, and give each a gate"


@click.command("bringup", context_settings={"allow_interspersed_args": False})
@click.argument("agent", nargs=-1, metavar="[-- COMMAND]", type=click.UNPROCESSED)
@click.option("--level", metavar="N", help="Run stages 1 to N. A number, or the name of the last stage.")
@label_option("Give the runs this label. Each `version` has a count of its own. Can be repeated.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 10**6, min_open=True),
    metavar="SECONDS",
    help="Stop a run of the command that takes longer.",
)
@json_option
@with_session
def command(
    session: Session,
    agent: tuple[str, ...],
    level: str | None,
    labels: dict[str, str],
    timeout: float | None,
    as_json: bool,
) -> None:
    """Bring an agent up one stage at a time.

    With a command, runs it until the level is promoted or a gate goes red. Without one, shows the ladder.
    With --level, the exit code is 1 unless that level is promoted.

    \b
    Examples:
      loopledger bringup --level 2 --label version=v3 -- python agent.py
      loopledger bringup
    """
    import msgspec

    from loopledger.analysis.ladder import read_ladder
    from loopledger.cli.ladder_text import climb_blocks, ladder_blocks, print_attempt, spending
    from loopledger.cli.output import print_blocks, print_json
    from loopledger.workers.bringup import Climb

    project = session.load_project()
    declared = project.definition.ladder
    if not agent:
        if labels.keys() - {"version"}:
            raise UsageError("without a command, --label takes only version=NAME")
        with session.open() as store:
            ladder = read_ladder(store, session.project, labels.get("version"), declared)
        chosen = _number(level, [rung.stage for rung in ladder.levels])
        if as_json:
            print_json(ladder)
        else:
            print_blocks(ladder_blocks(ladder, chosen))
        sys.exit(1 if chosen and ladder.levels[chosen - 1].state != "promoted" else 0)

    stages = [each.stage for each in declared]
    number = _number(level, stages)
    if number is None:
        raise UsageError("say how many stages to run, with --level before the command")
    if not declared[number - 1].gates:
        stage = stages[number - 1]
        raise UsageError(f"level {number} would prove nothing: add a gate with `stage: {stage}` first")
    for text in (*stages, *labels, *labels.values()):
        if "," in text:
            raise UsageError(f"bringup cannot pass on a stage or label that holds a comma: {text!r}")
    climb = Climb(lambda: session.open(create=True), project, session.project, number, agent, labels, timeout)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the agent ends with us
    try:
        climb.run(print_attempt)
    finally:
        signal.signal(signal.SIGTERM, before)
    if as_json:
        cost, tokens = spending(climb.trials)
        run = {"level": number, "state": climb.state, "stopped": climb.stopped, "attempts": climb.attempts}
        spent = {"run_ids": [trial.run_id for trial in climb.trials], "cost_usd": cost, "tokens": tokens}
        print_json(run | spent | msgspec.structs.asdict(climb.ladder))
    else:
        print_blocks(climb_blocks(climb))
    sys.exit(0 if climb.state == "promoted" else 1)


def _number(level: str | None, stages: Sequence[str]) -> int | None:
    if not stages:
        raise UsageError(NO_LADDER)
    if level is None:
        return None
    if level in stages:
        return stages.index(level) + 1
    if level.isdecimal() and 1 <= int(level) <= len(stages):
        return int(level)
    raise UsageError(f"--level takes a number from 1 to {len(stages)}, or one of: {', '.join(stages)}")
