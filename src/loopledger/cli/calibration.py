"""The three things that `calibrate` prints."""

import asyncio
import csv
import io
import sys
from collections.abc import Iterator, Mapping, Sequence

from loopledger.analysis.calibration import Calibration, Drawn, calibrate, draw
from loopledger.analysis.calibration_statistics import Agreement, agreement
from loopledger.analysis.cohort import Cohort
from loopledger.analysis.intervals import Estimate
from loopledger.cli.exports import spreadsheet_safe
from loopledger.cli.options import Session
from loopledger.cli.output import Block, Heading, Table, print_blocks, print_json
from loopledger.cli.text import counted, one_line, printable
from loopledger.config.plugins import unknown
from loopledger.evaluators.calls import arguments
from loopledger.evaluators.judge.panel import Panel
from loopledger.ledger.store import Store, literal, now_us
from loopledger.schemas.errors import LoopledgerError, UsageError
from loopledger.schemas.events import RunKey
from loopledger.schemas.scores import HUMAN
from loopledger.workers.runner import Runner

CELL_CHARS = 32_000  # a spreadsheet's cell holds 32,767


def print_calibration(
    session: Session, cohort: Cohort, suites: Sequence[str], worst: int, all_random: bool, as_json: bool
) -> None:
    with session.open() as store:
        _check_names(store, cohort, suites)
        found = calibrate(store, cohort, suites, worst=worst, all_random=all_random)
    if as_json:
        print_json({"suites": found})
    elif found:
        print_blocks(_blocks(found))
    else:
        print(f"There are no judge scores in {printable(cohort)}.")


def _check_names(store: Store, cohort: Cohort, suites: Sequence[str]) -> None:
    if suites:
        rows = store.rows(f"SELECT DISTINCT metric FROM scores WHERE project = {literal(cohort.project)}")
        known = dict.fromkeys(name for (name,) in rows)
        for name in set(suites) - known.keys():
            raise unknown("suite", name, known)


def _agreements(title: str, by_suite: Mapping[str, Agreement | None], otherwise: str) -> Iterator[Block]:
    yield Heading(title)
    rows = [
        [name, f"{a.n:,}", f"{a.exact:.0%}"]
        + ["-" if k is None else f"{k:.4f}" for k in (a.kappa, a.kappa_linear, a.kappa_quadratic, a.alpha)]
        for name, a in by_suite.items()
        if a
    ]
    columns = ["suite", "n", "same", "kappa", "linear", "quadratic", "ordinal alpha"]
    yield Table(columns, rows) if rows else otherwise


def _rate(rate: Estimate) -> str:
    return "-" if rate.value is None else f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})"


def _blocks(found: Mapping[str, Calibration]) -> Iterator[Block]:
    yield from _agreements(
        "The judge against human labels",
        {name: each.human for name, each in found.items()},
        "No score has a human label. `loopledger calibrate --draw 100` prints a sheet to fill in.",
    )
    yield from _agreements(
        "The judge against itself",
        {name: each.itself for name, each in found.items()},
        "No score has two samples. Set judge.samples to 2 or more, and evaluate some iterations again.",
    )
    yield from _agreements(
        "The judge against its previous version",
        {name: each.previous_version for name, each in found.items()},
        "No iteration was scored by two versions.",
    )
    for name, each in found.items():
        if each.human is None:
            continue
        yield Heading(name)
        if len(each.versions) > 1:
            yield f"These scores come from several judges: {', '.join(each.versions)}."
        if grades := [f"{grade:g}" for grade in each.human.scale]:
            rows = [[f"human {grade}", *row] for grade, row in zip(grades, each.human.confusion, strict=True)]
            yield Table(["", *(f"judge {grade}" for grade in grades)], rows)
        if (judged := each.hard_fail_rate).n:
            yield f"Hard fails by the judge: {_rate(judged)}, n={judged.n:,}."
        if corrected := each.corrected_hard_fail_rate:
            yield f"Corrected for its error: {_rate(corrected)}, from {counted(corrected.n, 'random label')}."
        else:
            yield f"No corrected rate, since {each.why_not_corrected}."
        if each.disagreements:
            yield Table(
                ["run", "iteration", "human", "judge", "the judge's evidence", "the human's note"],
                [
                    [
                        *(row.run_id, row.iteration_id, f"{row.human:g}", f"{row.judge:g}"),
                        *(one_line(row.judge_explanation, 160), one_line(row.human_explanation, 80)),
                    ]
                    for row in each.disagreements
                ],
            )


def print_draw(session: Session, cohort: Cohort, suites: Sequence[str], size: int) -> None:
    """The sheet shows what the judge saw, and not what it said."""
    from loopledger.workers.judging.backfill import Preview

    project = session.load_project(judge=True)
    with session.open() as store:
        _check_names(store, cohort, suites)
        drawn = draw(store, cohort, suites, size, now_us())
        if not drawn:
            raise LoopledgerError(f"there are no judge scores to draw from in {cohort}")
        shown = _as_the_judge_saw(Preview(store, project), cohort.project, drawn)
    sheet = io.StringIO()
    writer = csv.writer(sheet, quoting=csv.QUOTE_ALL)
    writer.writerow(["project", *Drawn._fields, "source", "value", "explanation", "rubric", "record"])
    writer.writerows([cohort.project, *row, HUMAN, "", "", *shown.get(row, ("", ""))] for row in drawn)
    sys.stdout.buffer.writelines(spreadsheet_safe([sheet.getvalue().encode()]))
    print(f"Drew {counted(len(drawn), 'score')}. Fill in `value`, then import the file.", file=sys.stderr)


def _as_the_judge_saw(runner: Runner, project: str, drawn: list[Drawn]) -> dict[Drawn, tuple[str, str]]:
    wanted, shown = set(drawn), {}
    for sheet in runner.sheets({RunKey(project, row.run_id) for row in drawn}):
        for evaluator in runner.project.evaluators:
            if not isinstance(panel := evaluator.function, Panel):
                continue
            for suite in panel.suites:
                row = Drawn(sheet.subject.run_id, sheet.subject.iteration_id, suite.name)
                if row in wanted and (question := panel(**arguments(evaluator, sheet.inputs))[0]):
                    record = printable(question.params["messages"][0]["content"])
                    if len(record) > CELL_CHARS:
                        record = f"{record[:CELL_CHARS]}\n(`loopledger show` has the rest)"
                    shown[row] = suite.rubric.partition("\n")[2], record
    return shown


def check_examples(
    session: Session, suites: tuple[str, ...], budget: float | None, dry_run: bool, as_json: bool
) -> int:
    """Returns the exit code."""
    from loopledger.cli import judging
    from loopledger.workers.judging import examples
    from loopledger.workers.judging.backfill import estimate
    from loopledger.workers.judging.pricing import Pricing

    project = session.load_project(judge=True)
    known = dict.fromkeys(example.suite for example in examples.shipped_examples())
    for name in set(suites) - known.keys():
        raise unknown("suite", name, known)
    asked = examples.example_requests(project, session.project, suites)
    if not asked:
        raise UsageError("the project file turns off every suite that has examples")
    requests = {request.key: request for _, samples in asked for request in samples}.values()
    if dry_run:
        judging.print_prompts(project.file.judge, requests, as_json)
    expected = estimate(requests, Pricing(project.file.judge))
    print(judging.estimate_sentence(project.file.judge, expected, budget), file=sys.stderr)
    if dry_run:
        return 0
    with session.open(create=True) as store:
        checked, judged = asyncio.run(examples.check_examples(Runner(store, project), asked, budget))
    misses = sum(each.is_miss for each in checked)
    overall = agreement([(each.intended, each.given) for each in checked if each.given is not None])
    if as_json:
        print_json({"examples": checked, "misses": misses, "agreement": overall, "cost_usd": judged.cost_usd})
        return int(misses > 0)
    rows = [
        [
            *(each.suite, each.intended, "error" if each.given is None else f"{each.given:g}"),
            *("miss" * each.is_miss, each.why, one_line(each.explanation, 160)),
        ]
        for each in checked
        if each.given != each.intended
    ]
    title = f"{project.file.judge.model} against the intended scores, which are model-labelled"
    print_blocks(
        [
            *_agreements(title, {"all examples": overall}, "It gave no verdict."),
            *([Heading("Where it differs")] if rows else []),
            *(
                [Table(["suite", "intended", "given", "", "the example", "its evidence"], rows)]
                if rows
                else []
            ),
            f"It missed {misses} of {len(checked)} examples, for {judging.dollars(judged.cost_usd)}.",
        ]
    )
    return int(misses > 0)
