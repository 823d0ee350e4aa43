import sys
from datetime import datetime
from typing import TYPE_CHECKING

import click

from loopledger.cli.options import Session, json_option, with_session, with_two_cohorts
from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from loopledger.analysis.cohort import Cohort
    from loopledger.ledger.store import Store


@click.command("locate")
@click.option(
    "--margin",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    show_default=True,
    help="The loss, as a share of the scale, that `no_change` must rule out.",
)
@click.option("--finding", is_flag=True, help="Compare the two periods of the monitor's latest alert.")
@json_option
@with_session
@with_two_cohorts
def command(
    session: Session,
    cohort: "Cohort",
    baseline: "Cohort | None",
    candidate: "Cohort | None",
    margin: float,
    finding: bool,
    as_json: bool,
) -> None:
    """Name the stage at which a candidate does worse than its baseline.

    The verdict is degraded (exit code 1), no_change or not_enough_data.

    \b
    Examples:
      loopledger locate --baseline version=v1 --candidate version=v2
      loopledger locate --baseline 8d..24h --candidate 24h.. --kind continuation
      loopledger locate --finding --project support
    """
    from loopledger.analysis.locate import locate
    from loopledger.cli.hints import why_empty
    from loopledger.cli.locating import location_blocks
    from loopledger.cli.output import print_blocks, print_json

    if finding == bool(baseline):
        raise UsageError(
            "give either --finding or cohorts, as in --baseline version=v1 --candidate version=v2"
        )
    with session.open() as store:
        if baseline is None or candidate is None:
            baseline, candidate = _periods_of_alert(store, cohort)
        location = locate(store, baseline, candidate, margin=margin)
        sides = (baseline, location.baseline), (candidate, location.candidate)
        hints = [hint for cohort, side in sides if not side.runs for hint in why_empty(store, cohort)]
    if as_json:
        print_json(location)
    else:
        print_blocks([*location_blocks(location), *dict.fromkeys(hints)])
    sys.exit(1 if location.verdict == "degraded" else 0)


def _periods_of_alert(store: "Store", cohort: "Cohort") -> tuple["Cohort", "Cohort"]:
    query = """
        SELECT project, baseline_since, baseline_until, since, time FROM findings
        WHERE state = 'degraded' ORDER BY time DESC LIMIT 1 BY project"""
    rows = store.typed(query, tuple[str, datetime, datetime, datetime, datetime])
    for project, baseline_since, baseline_until, since, until in rows:
        if project == cohort.project:
            return cohort.narrowed({}, baseline_since, baseline_until), cohort.narrowed({}, since, until)
    elsewhere = f"; its latest is in --project {rows[0][0]}" if rows else ""
    raise UsageError(f"the monitor has raised no alert in project {cohort.project!r}{elsewhere}")
