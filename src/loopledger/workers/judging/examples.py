"""Puts the shipped examples to the judge, in the same calls as real iterations."""

import asyncio
from typing import Any

import msgspec
import yaml

from loopledger.config.project import Project
from loopledger.evaluators.judge.panel import Panel
from loopledger.evaluators.judge.suite import RUBRICS
from loopledger.evaluators.judge.verdicts import Reply, scores_of
from loopledger.ledger.spend import read_replies
from loopledger.schemas.errors import LoopledgerError
from loopledger.workers.judging.asker import Asker, Judged, OverBudget
from loopledger.workers.judging.throttle import Later
from loopledger.workers.judging.work import Request, requests_for
from loopledger.workers.runner import Runner

EXAMPLES = RUBRICS.with_name("examples.yaml")


class Example(msgspec.Struct):
    suite: str
    intended: int
    why: str
    inputs: dict[str, Any]


class Checked(msgspec.Struct):
    suite: str
    intended: int
    why: str
    given: float | None
    explanation: str

    @property
    def is_miss(self) -> bool:
        """No verdict, a clear failure let through, or sound work failed. A 1 is borderline by design."""
        return self.given is None or (self.intended != 1 and (self.given == 0) != (self.intended == 0))


def shipped_examples() -> list[Example]:
    return msgspec.convert(yaml.safe_load(EXAMPLES.read_bytes())["examples"], list[Example])


def example_requests(
    project: Project, name: str, suites: tuple[str, ...]
) -> list[tuple[Example, list[Request]]]:
    """Of the suites that the project has on."""
    asked = []
    for example in shipped_examples():
        for evaluator in project.evaluators:
            if isinstance(panel := evaluator.function, Panel) and (not suites or example.suite in suites):
                question, _ = panel(**example.inputs)
                if question and example.suite in question.suites:
                    subject = name, "", ""
                    asked.append(
                        (example, requests_for(question, evaluator, *subject, samples=panel.judge.samples))
                    )
    return asked


async def check_examples(
    runner: Runner, asked: list[tuple[Example, list[Request]]], budget: float | None
) -> tuple[list[Checked], Judged]:
    """Records the calls, and no score."""
    requests = {request.key: request for _, samples in asked for request in samples}
    replies = {key: Reply(text) for key, text in read_replies(runner.store, requests).items()}
    missing = [request for key, request in requests.items() if key not in replies]
    asker = Asker(runner, budget)
    async with asker.claude.client:
        outcomes = await asyncio.gather(*map(asker.ask, missing), return_exceptions=True)
        await asker.tidy()
    for request, outcome in zip(missing, outcomes, strict=True):
        if isinstance(outcome, Later | OverBudget):
            raise LoopledgerError(f"the examples were not all judged: {asker.throttle.paused or outcome}")
        if isinstance(outcome, BaseException):
            raise outcome
        replies[request.key] = outcome
    checked = []
    for example, samples in asked:
        scores = scores_of(samples[0].question.suites, [replies[request.key] for request in samples])
        score = next(score for score in scores if score.metric == example.suite)
        checked.append(Checked(example.suite, example.intended, example.why, score.value, score.explanation))
    return checked, asker.judged
