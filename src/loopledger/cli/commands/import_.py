import sys
from pathlib import Path

import click

from loopledger.cli.options import Session, json_option, judge_option, label_option, with_session
from loopledger.cli.text import counted, one_line, printable
from loopledger.schemas.errors import InputError, UsageError

REJECTIONS_SHOWN = 20


@click.command("import")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)
@click.option(
    "--format",
    metavar="NAME",
    help="Where the content does not tell: events, openai, anthropic, tau-bench, scores or otlp.",
)
@label_option("Add this label to every run. Can be repeated.")
@judge_option
@json_option
@with_session
def command(
    session: Session,
    files: tuple[Path, ...],
    format: str | None,
    labels: dict[str, str],
    judge: bool,
    as_json: bool,
) -> None:
    """Load files or folders and score them.

    Importing a file again changes nothing. A bad line is rejected, the rest is kept, and the exit code is 1.
    With the judge on, it judges the runs that it loaded, out of the daily budget.

    \b
    Examples:
      loopledger import runs.jsonl scores.csv
      loopledger import transcripts/ --label version=v2
      zcat events.jsonl.gz | loopledger import -
    """
    from loopledger.cli.output import print_json, progress
    from loopledger.cli.scoring import refresh_with_progress, scores_sentence
    from loopledger.cli.tuning import tune_for_batches
    from loopledger.ingest.files import FORMATS, expand, read
    from loopledger.ingest.items import ReadOptions, Rejection
    from loopledger.workers import sweep
    from loopledger.workers.importer import Importer
    from loopledger.workers.runner import Runner

    if format is not None and format not in FORMATS:
        raise UsageError(f"--format must be one of {', '.join(FORMATS)}")
    project = session.load_project(judge=judge)
    has_judge = any(each.paid for each in project.evaluators)
    if has_judge:
        from loopledger.cli.judging import judge_with_progress, judged_sentence
        from loopledger.workers.judging.work import Backfill
    options = ReadOptions(
        session.project, {key: project.masker.mask_text(text) for key, text in labels.items()}
    )
    shown: list[str] = []

    def show(origin: str, rejection: Rejection) -> None:
        if len(shown) < REJECTIONS_SHOWN or rejection.place == "file":
            shown.append(f"{printable(origin)}: {rejection.place}: {one_line(rejection.reason, 400)}")
            print(shown[-1], file=sys.stderr)

    with session.open(create=True) as store:
        tune_for_batches()
        runner = Runner(store, project)
        importer = Importer(runner, options, show)
        with progress() as bar:
            task = bar.add_task("Importing")
            for path in expand(list(files)):
                name = "standard input" if str(path) == "-" else str(path)
                try:
                    if str(path) == "-":
                        importer.load(name, read(sys.stdin.buffer, name, options, format))
                    else:
                        with bar.open(path, "rb", task_id=task) as stream:
                            importer.load(name, read(stream, name, options, format))
                except (InputError, OSError) as error:
                    importer.load(name, [Rejection("file", str(error).removeprefix(f"{name}: "), "")])
            imported = importer.finish()
        tally = imported.tally
        sweep.settle(runner)
        earlier = [key for name in runner.projects for key in sweep.outdated(runner, name)]
        if not store.is_alone:  # else opening it has scored what a killed command left
            earlier += [key for name in runner.projects for key in sweep.unfolded(runner, name)]
        tally.add(refresh_with_progress(runner, earlier))
        judged = None
        if has_judge:
            judged = judge_with_progress(runner, sorted(imported.runs), Backfill(skip_over_budget=True))

    if as_json:
        print_json(
            {
                "events": imported.events,
                "new_events": tally.new_events,
                "runs": len(imported.runs),
                "scores": tally.scores,
                "errors": tally.errors,
                "conflicts": tally.conflicts,
                "erased": imported.erased,
                "rejected": imported.rejected,
                "judge": judged,
            }
        )
    else:
        read_in = f"Read {counted(imported.events, 'event')} ({tally.new_events:,} new)"
        print(f"{read_in} of {counted(len(imported.runs), 'run')}. {scores_sentence(tally)}")
        if judged:
            print(judged_sentence(judged))
        if tally.conflicts:
            print("Some events differ from others with the same identity: see the view `conflicts`.")
        if imported.erased:
            print(f"Dropped {counted(imported.erased, 'event')} of runs that were erased.")
        if imported.rejected:
            print(f"Rejected {imported.rejected:,}: the view `rejected` has each with its cause.")
    sys.exit(1 if imported.rejected or (judged and judged.paused) else 0)
