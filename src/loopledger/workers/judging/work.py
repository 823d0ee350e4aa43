"""Which paid work is due, and the requests that it takes."""

import hashlib
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.calls import arguments, failed
from loopledger.evaluators.judge.panel import Panel, Question
from loopledger.evaluators.judge.verdicts import Reply
from loopledger.evaluators.sheet import Sheet
from loopledger.schemas.events import RunKey
from loopledger.schemas.scores import Score
from loopledger.workers.runner import Runner


@dataclass(frozen=True)
class Backfill:
    """Paid work that a command asks for, however old its subjects are."""

    subjects: Container[tuple[str, str]] | None = (
        None  # by run and iteration id; None is all of the runs woken
    )
    retry_errors: bool = False
    budget: float | None = None  # in dollars; None draws on the daily budget
    skip_over_budget: bool = False  # else what does not fit is left for the next command
    failures: Mapping[str, Reply] = field(default_factory=dict)  # by request, from batches


class Request(NamedTuple):
    """One call to make. Equal prompts of one project have equal keys, whichever run they are about."""

    key: str
    question: Question
    size: int  # in bytes
    project: str
    run_id: str
    iteration_id: str
    evaluator: Evaluator

    def origin(self, now_us: int) -> tuple[str, str, str, str, str, int, str]:
        """The columns that a call and a batch's entry share, from `project` to `model`."""
        name, version, model = self.evaluator.name, self.evaluator.version, self.question.params["model"]
        return self.project, self.run_id, self.iteration_id, name, version, now_us, model


def requests_for(question: Question, evaluator: Evaluator, *subject: str, samples: int) -> list[Request]:
    """`subject` is the project, the run and the iteration."""
    project, run_id, iteration_id = subject
    encoded = msgspec.json.encode((project, question.params))
    digest = hashlib.sha256(encoded).hexdigest()[:32]
    return [
        Request(f"{digest}-{sample}", question, len(encoded), project, run_id, iteration_id, evaluator)
        for sample in range(samples)
    ]


@dataclass
class Job:
    """One paid evaluator on one subject."""

    sheet: Sheet
    evaluator: Evaluator
    scores: list[Score]  # those that need no call
    requests: list[Request] = field(default_factory=list)  # one a sample

    @property
    def run(self) -> RunKey:
        return RunKey(self.sheet.subject.project, self.sheet.subject.run_id)

    @property
    def may_be_skipped(self) -> bool:
        """A skip is written once, and never over an earlier version's verdict on an old subject."""
        return self.evaluator in self.sheet.owed or all(
            past.evaluator != self.evaluator.name for past in self.sheet.history
        )

    def skipped(self, reason: str) -> list[Score]:
        if not isinstance(panel := self.evaluator.function, Panel):
            return failed(self.evaluator, reason, "skipped")
        suites, passed_over = panel.sort_out(arguments(self.evaluator, self.sheet.inputs))
        return [Score(suite.name, None, reason, "skipped") for suite in suites] + passed_over


def is_sampled(run_id: str, rate: float) -> bool:
    """The same for every suite, and a run in a smaller sample is in every larger one."""
    return xxh3_64_intdigest(run_id.encode()) < rate * 2**64


def due_jobs(runner: Runner, keys: Iterable[RunKey], backfill: Backfill | None) -> list[Job]:
    """As the ledger has them now. Blocks."""
    rate = runner.project.file.judge.sample_rate
    jobs = []
    for sheet in runner.sheets(keys):
        for evaluator in sheet.owed if backfill is None else _unsettled(runner, sheet, backfill):
            job = Job(sheet, evaluator, [])
            if not is_sampled(sheet.subject.run_id, rate):
                if not job.may_be_skipped:
                    continue
                job.scores = job.skipped(f"not among the {rate * 100:g}% of runs sampled")
            elif isinstance(evaluator.function, Panel):
                _prepare(job, evaluator.function)
            jobs.append(job)
    return jobs


def _prepare(job: Job, panel: Panel) -> None:
    try:
        question, job.scores = panel(**arguments(job.evaluator, job.sheet.inputs))
    except Exception as error:  # one odd record must not stop the lane
        job.scores = failed(job.evaluator, f"no prompt could be made of it: {type(error).__name__}")
        return
    if question is not None:
        subject = *job.run, job.sheet.subject.iteration_id
        job.requests = requests_for(question, job.evaluator, *subject, samples=panel.judge.samples)


def _unsettled(runner: Runner, sheet: Sheet, backfill: Backfill) -> list[Evaluator]:
    subject = sheet.subject
    chosen = backfill.subjects is None or (subject.run_id, subject.iteration_id) in backfill.subjects
    if not (chosen and sheet.ready):
        return []
    due = []
    for evaluator in runner.evaluators(runner.active(subject.project)):
        on_its_level = (evaluator.level == "iteration") == bool(subject.iteration_id)
        if evaluator.paid and on_its_level and sheet.digest(evaluator.description) is not None:
            attempts = sheet.attempts(evaluator)
            in_error = any(score.outcome == "error" for attempt in attempts for score in attempt.scores)
            if all(attempt.unsettled for attempt in attempts) and (backfill.retry_errors or not in_error):
                due.append(evaluator)
    return due
