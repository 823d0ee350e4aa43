from pathlib import Path
from typing import TYPE_CHECKING

import click

from loopledger.cli.options import Session, json_option, with_cohort, with_session
from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from loopledger.analysis.cohort import Cohort


@click.command("report")
@json_option
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write the page as one file.")
@click.option(
    "--source", type=click.Choice(["human"]), help="Report people's verdicts in place of the scores."
)
@click.option("--all", "everything", is_flag=True, help="Also list the diagnostics of single stages.")
@with_session
@with_cohort
def command(
    session: Session,
    cohort: "Cohort",
    as_json: bool,
    as_markdown: bool,
    html: Path | None,
    source: str | None,
    everything: bool,
) -> None:
    """Show where quality is lost: by stage, by kind and by suite.

    \b
    Examples:
      loopledger report --label version=v2 --since 24h
      loopledger report --kind continuation --json
      loopledger report --html report.html
    """
    from loopledger.analysis.report import report
    from loopledger.cli.hints import why_empty
    from loopledger.cli.output import markdown, print_blocks, print_json
    from loopledger.cli.reporting import report_blocks

    if as_json + as_markdown + bool(html) > 1 or (html and source):
        raise UsageError("give one of --json, --markdown and --html; --html shows no --source")
    with session.open() as store:
        if html:
            from loopledger.dashboards.page import html_report

            html.write_text(html_report(store, cohort), "utf-8")
            print(f"Wrote {html}.")
            return
        result = report(store, cohort, human=bool(source))
        hints = [] if result.counts.runs else why_empty(store, cohort)
    if as_json:
        print_json(result)
    elif as_markdown:
        print(markdown(report_blocks(result, everything=everything)))
    else:
        print_blocks([*report_blocks(result, everything=everything), *hints])
