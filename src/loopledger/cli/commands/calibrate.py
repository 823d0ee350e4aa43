import sys
from typing import TYPE_CHECKING

import click

from loopledger.cli.commands.evaluate import budget_option, dry_run_option
from loopledger.cli.options import Session, json_option, with_cohort, with_session
from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from loopledger.analysis.cohort import Cohort


@click.command("calibrate")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="Only this suite. Can be repeated.")
@click.option(
    "--worst", type=click.IntRange(0), default=5, show_default=True, help="Disagreements to list per suite."
)
@click.option(
    "--draw",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Print N random iterations as a CSV file, for people to grade and you to import.",
)
@click.option("--random", is_flag=True, help="The human labels are a random sample that was drawn elsewhere.")
@click.option(
    "--examples", is_flag=True, help="Check the judge on the shipped examples. This makes paid calls."
)
@budget_option
@dry_run_option
@json_option
@with_session
@with_cohort
def command(
    session: Session,
    cohort: "Cohort",
    suites: tuple[str, ...],
    worst: int,
    draw: int | None,
    random: bool,
    examples: bool,
    budget: float | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Measure the judge against human labels, itself and its previous version.

    With labels of a random sample, it also corrects each hard-fail rate for the judge's error. With
    --examples, the exit code is 1 if the judge passes a clear failure, fails sound work or gives no verdict.

    \b
    Examples:
      loopledger calibrate --examples
      loopledger calibrate --draw 100 > labels.csv
      loopledger import labels.csv && loopledger calibrate
    """
    if draw and (examples or as_json):
        raise UsageError("--draw prints CSV, and goes with neither --examples nor --json")
    if not examples and (budget is not None or dry_run):
        raise UsageError("--budget and --dry-run go with --examples")

    from loopledger.cli import calibration

    if examples:
        sys.exit(calibration.check_examples(session, suites, budget, dry_run, as_json))
    if draw:
        calibration.print_draw(session, cohort, suites, draw)
    else:
        calibration.print_calibration(session, cohort, suites, worst, random, as_json)
