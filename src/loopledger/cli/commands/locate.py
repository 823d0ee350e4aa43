import sys
from typing import TYPE_CHECKING

import click

from loopledger.cli.options import Session, json_option, with_session, with_two_cohorts
from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from loopledger.analysis.cohort import Cohort


@click.command("locate")
@click.option(
    "--margin",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    show_default=True,
    help="The loss, as a share of the scale, that `no_change` must rule out.",
)
@json_option
@with_session
@with_two_cohorts
def command(
    session: Session,
    cohort: "Cohort",
    baseline: "Cohort | None",
    candidate: "Cohort | None",
    margin: float,
    as_json: bool,
) -> None:
    """Name the stage at which a candidate does worse than its baseline.

    The verdict is degraded (exit code 1), no_change or not_enough_data.

    \b
    Examples:
      loopledger locate --baseline version=v1 --candidate version=v2
      loopledger locate --baseline 8d..24h --candidate 24h.. --kind continuation
    """
    from loopledger.analysis.locate import locate
    from loopledger.cli.locating import location_blocks
    from loopledger.cli.output import print_blocks, print_json

    if baseline is None or candidate is None:
        raise UsageError("give the two cohorts, as in --baseline version=v1 --candidate version=v2")
    with session.open() as store:
        location = locate(store, baseline, candidate, margin=margin)
    if as_json:
        print_json(location)
    else:
        print_blocks(location_blocks(location))
    sys.exit(1 if location.verdict == "degraded" else 0)
