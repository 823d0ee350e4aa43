import sys
from typing import TYPE_CHECKING, Any

import click

from loopledger.cli.options import Session, json_option, judge_option, with_cohort, with_session
from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from loopledger.analysis.cohort import Cohort
    from loopledger.ledger.store import Store
    from loopledger.schemas.events import RunKey


def read_dollars(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    try:
        usd = None if value is None else float(value.strip().removeprefix("$"))
    except ValueError:
        usd = -1
    if usd is not None and not 0 <= usd < float("inf"):
        raise click.BadParameter(f"{value!r} is not an amount of dollars, such as 5 or 0.50")
    return usd


budget_option = click.option(
    "--budget",
    metavar="DOLLARS",
    callback=read_dollars,
    help="The most that the judge may spend in this command, apart from the daily budget.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print the judge's exact prompts and their cost. Send and write nothing."
)


@click.command("evaluate")
@judge_option
@budget_option
@click.option("--batch", is_flag=True, help="Use Message Batches: half the price, and up to a day's wait.")
@dry_run_option
@click.option("--retry-errors", is_flag=True, help="Ask the judge again where it gave an error.")
@click.option(
    "--reset", is_flag=True, help="With no project file, drop the definitions that an earlier one gave."
)
@json_option
@with_session
@with_cohort
def command(
    session: Session,
    cohort: "Cohort",
    judge: bool,
    budget: float | None,
    batch: bool,
    dry_run: bool,
    retry_errors: bool,
    reset: bool,
    as_json: bool,
) -> None:
    """Score what is already in the ledger with the present evaluators.

    Only what is missing, out of date or in error is scored, so an interrupted command resumes when it is run
    again. The judge pays for old iterations only with --budget, or with --judge out of the daily budget.

    \b
    Examples:
      loopledger evaluate
      loopledger evaluate --judge --since 7d --dry-run
      loopledger evaluate --judge --since 7d --budget 20 --batch
    """
    from loopledger.cli.output import print_json
    from loopledger.cli.scoring import refresh_with_progress, scores_sentence
    from loopledger.cli.text import counted
    from loopledger.cli.tuning import tune_for_batches
    from loopledger.workers import sweep
    from loopledger.workers.runner import Runner

    project = session.load_project(judge=judge or dry_run)
    has_judge = any(each.paid for each in project.evaluators)
    if not has_judge and (budget is not None or batch or retry_errors):
        raise UsageError("the judge is off: add --judge, or a `judge` section to the project file")
    if batch and budget is None and not dry_run:
        raise UsageError("--batch needs --budget")
    if has_judge:
        from loopledger.cli import judging
        from loopledger.workers.judging.backfill import Preview, estimate, unanswered
        from loopledger.workers.judging.pricing import Pricing
        from loopledger.workers.judging.work import Backfill

        pricing = Pricing(project.file.judge, batch=batch)

    with session.open() as store:
        tune_for_batches()
        runner = Preview(store, project) if dry_run else Runner(store, project)
        result: dict[str, Any] = {}
        if not dry_run:
            runner.activate(cohort.project, replace_file=reset)
            tally = refresh_with_progress(runner, sweep.unfolded(runner, cohort.project))
        keys, subjects = _chosen(store, cohort)
        if not dry_run:
            tally.add(refresh_with_progress(runner, keys, retry_errors=True))
            result = {"runs": len(keys), "scores": tally.scores, "errors": tally.errors, "judge": None}
            if not as_json:
                print(f"Went through {counted(len(keys), 'run')} of {cohort}. {scores_sentence(tally)}")
        judged = None
        if has_judge:
            backfill = Backfill(subjects, retry_errors, budget)
            if dry_run:
                judging.print_prompts(project.file.judge, unanswered(runner, keys, backfill), as_json)
            expected = estimate(unanswered(runner, keys, backfill), pricing)
            result["estimate"] = expected._asdict()
            told = sys.stderr if as_json else sys.stdout
            print(judging.estimate_sentence(project.file.judge, expected, budget), file=told, flush=True)
            if dry_run:
                return
            if judge or budget is not None:
                result["judge"] = judged = judging.judge_with_progress(runner, keys, backfill, batch=batch)
                print(judging.judged_sentence(judged), file=told)
            elif expected.calls:
                print("Nothing was sent: add --budget DOLLARS to let the judge work.", file=told)
    if as_json:
        print_json(result)
    sys.exit(1 if judged and judged.paused else 0)


def _chosen(store: "Store", cohort: "Cohort") -> tuple[list["RunKey"], set[tuple[str, str]]]:
    """The cohort's runs, the most out of date and then the newest first; and its subjects."""
    from loopledger.schemas.events import RunKey

    among = f"FROM subjects FINAL WHERE {cohort.where}"
    runs = f"""
        SELECT project, run_id FROM subjects FINAL
        WHERE iteration_id = '' AND (project, run_id) IN (SELECT project, run_id {among})
        ORDER BY activation, time DESC"""
    return store.typed(runs, RunKey), set(
        store.typed(f"SELECT run_id, iteration_id {among}", tuple[str, str])
    )
