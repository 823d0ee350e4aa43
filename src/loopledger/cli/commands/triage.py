from typing import TYPE_CHECKING

import click

from loopledger.cli.options import Session, json_option, with_session, with_two_cohorts

if TYPE_CHECKING:
    from loopledger.analysis.cohort import Cohort


@click.command("triage")
@click.option(
    "--examples",
    type=click.IntRange(0, 1000),
    default=3,
    show_default=True,
    metavar="N",
    help="How many of its newest failures to show for each cause.",
)
@json_option
@with_session
@with_two_cohorts
def command(
    session: Session,
    cohort: "Cohort",
    baseline: "Cohort | None",
    candidate: "Cohort | None",
    examples: int,
    as_json: bool,
) -> None:
    """Cluster the failures by cause, with examples and the usual fix.

    Where failed cases were run again with the label `variant`, says what those runs show.

    \b
    Examples:
      loopledger triage --since 24h
      loopledger triage --baseline version=v1 --candidate version=v2
    """
    from loopledger.analysis.triage import compare, triage
    from loopledger.cli.hints import why_empty
    from loopledger.cli.output import print_blocks, print_json
    from loopledger.cli.triage_text import comparison_blocks, triage_blocks

    with session.open() as store:
        cohorts = [each for each in (baseline or cohort, candidate) if each]
        found = [triage(store, each, examples) for each in cohorts]
        empty = [each for each, result in zip(cohorts, found, strict=True) if not result.runs]
        hints = [hint for each in empty for hint in why_empty(store, each)]
    if as_json:
        print_json(compare(*found) if candidate else found[0])
    else:
        blocks = comparison_blocks(compare(*found)) if candidate else triage_blocks(found[0])
        print_blocks([*blocks, *dict.fromkeys(hints)])
