from typing import TYPE_CHECKING

import click

from loopledger.cli.options import Session, json_option, with_cohort, with_session
from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from loopledger.analysis.cohort import Cohort

CASES_SHOWN = 10


@click.command("reliability")
@click.option("-k", "most", type=click.IntRange(1), default=10, show_default=True, help="The largest k.")
@json_option
@with_session
@with_cohort
def command(session: Session, cohort: "Cohort", most: int, as_json: bool) -> None:
    """Show pass^k: the chance that k trials of a case all pass.

    A trial is a run with a case id. It passes if its reward is 1, or, with none, if it has no hard fail.

    \b
    Example:
      loopledger reliability --label version=v2
    """
    from loopledger.analysis.reliability import reliability
    from loopledger.cli.hints import why_empty
    from loopledger.cli.output import Block, Heading, Table, print_blocks, print_json
    from loopledger.cli.reporting import rate_text
    from loopledger.cli.text import counted

    if cohort.kind:
        raise UsageError("pass^k is about whole runs, which have no --kind")
    with session.open() as store:
        result = reliability(store, cohort, most)
        hints = [] if result.trials else why_empty(store, cohort)
    if as_json:
        print_json(result)
        return
    unknown = f"; {result.unknown:,} more have no known outcome" if result.unknown else ""
    blocks: list[Block] = [
        f"{counted(result.trials, 'trial')} of {counted(result.cases, 'case')} in {cohort}{unknown}."
    ]
    if not result.trials:
        blocks += hints or ["A trial is a finished run with a `case_id`."]
    if len({case.version for case in result.by_case}) > 1:
        blocks.append("Each version of a case counts as a case of its own; --label version=... picks one.")
    if result.estimates:
        rows = [[k, rate_text(chance), chance.n] for k, chance in result.estimates.items()]
        blocks.append(Table(["k", "pass^k (95% interval)", "cases with k trials"], rows))
    if failing := [case for case in result.by_case if case.passes < case.trials][:CASES_SHOWN]:
        rows = [[case.case_id, case.version, f"{case.passes} / {case.trials}"] for case in failing]
        blocks += [Heading("Least reliable cases"), Table(["case", "version", "passed"], rows)]
    print_blocks(blocks)
