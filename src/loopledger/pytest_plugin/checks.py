"""A test's recording, folded and scored in memory by the code that the ledger uses."""

from collections import defaultdict
from pathlib import Path
from typing import NoReturn

import pytest

from loopledger.config.ladder import is_gate, metric_names
from loopledger.config.plugins import unknown
from loopledger.config.project import Project, load_project
from loopledger.evaluators.base import Evaluator, why_not
from loopledger.evaluators.calls import call_all
from loopledger.evaluators.sheet import Sheet, open_sheets
from loopledger.ledger.definitions import NONE
from loopledger.ledger.fold import fold_run
from loopledger.ledger.writer import Entry
from loopledger.producers.testing import Recording
from loopledger.schemas.errors import LoopledgerError
from loopledger.schemas.events import RunKey
from loopledger.schemas.iterations import Effect, Iteration, Run
from loopledger.schemas.scores import StoredScore

_OPEN = "the run has not finished"


def _fail(message: str) -> NoReturn:
    raise pytest.fail.Exception(message, pytrace=False) from None


class AgentRun:
    """The value of the fixture `agent_run`. Each use sees all that was recorded until then."""

    def __init__(self, recording: Recording, project_file: Path | None) -> None:
        self._recording = recording
        try:
            self._project: Project = load_project(project_file)
        except (LoopledgerError, OSError) as error:
            _fail(str(error))

    @property
    def runs(self) -> list[Run]:
        checked = self._project.checker("default").check(b"".join(self._recording.lines))
        entries = defaultdict(list)
        for position, event in enumerate(checked.events):
            entries[RunKey(event.project, event.run_id)].append(Entry(position, 0, event))
        return [fold_run(key, each, self._project.definition) for key, each in entries.items()]

    @property
    def iterations(self) -> list[Iteration]:
        return [iteration for run in self.runs for iteration in run.iterations]

    @property
    def effects(self) -> list[Effect]:
        return [effect for run in self.runs for effect in run.effects]

    def assert_gates(self, *gates: str | Evaluator) -> None:
        """Fails the test unless these gates are green: names, or Python gates. With none, all that apply.

        It fails too where nothing was checked, so that an agent that records nothing cannot pass.
        """
        __tracebackhide__ = True
        known = [each for each in self._project.evaluators if is_gate(each) and not each.paid]
        chosen = [each for gate in gates for each in _named(gate, known)] if gates else known
        sheets = self._sheets()
        problems: list[tuple[int, str]] = []
        green: set[str] = set()
        passed_over: dict[str, str] = {}
        order = self._project.definition.stage_order
        for sheet in sheets:
            subject = sheet.subject
            place = f"iteration {subject.number}" if isinstance(subject, Iteration) else "the run"
            for score in self._scores(sheet, chosen, passed_over):
                if score.hard_fail or score.outcome in ("error", "skipped"):
                    stage = f" of stage {score.stage}" if score.stage else ""
                    verdict = "is red" if score.hard_fail else "could not be scored"
                    line = f"gate {score.metric}{stage} {verdict} on {place}: {score.explanation}"
                    problems.append((order.get(score.stage, len(order)), line))
                elif score.outcome == "scored":
                    green.add(score.metric)
        if problems:
            _fail("\n".join(line for _, line in sorted(problems, key=lambda problem: problem[0])))
        for gate in chosen:
            if green.isdisjoint(metric_names(gate)) and (gates or passed_over.get(gate.name) == _OPEN):
                _fail(f"gate {gate.name} was not checked: {passed_over.get(gate.name, 'it does not apply')}")
        if not green:
            _fail("no gate applies to what the test recorded: add `gates` to loopledger.yaml, or name some")

    def _sheets(self) -> list[Sheet]:
        active = NONE._replace(definition=self._project.definition)
        runs = self.runs
        iterations = [iteration for run in runs for iteration in run.iterations]
        if not iterations:
            _fail("the test recorded no iteration, so there is nothing to check")
        if any(iteration.state != "complete" for iteration in iterations):
            _fail("an iteration has not finished: assert its gates after its block")
        return [sheet for run in runs for sheet in open_sheets(run, active, {})]

    def _scores(self, sheet: Sheet, gates: list[Evaluator], passed_over: dict[str, str]) -> list[StoredScore]:
        level = "run" if isinstance(sheet.subject, Run) else "iteration"
        scores: list[StoredScore] = []
        for gate in gates:
            if gate.level != level:
                continue
            reason = why_not(gate.description, sheet.inputs, self._project.definition.stage_order)
            if reason or not sheet.ready:
                passed_over[gate.name] = reason or _OPEN
            else:
                scores += sheet.add(gate, call_all(gate, [sheet.inputs])[0], 0).scores
        return [score for score in scores if score.layer == "gate" and score.floor is not None]


def _named(gate: str | Evaluator, known: list[Evaluator]) -> list[Evaluator]:
    if isinstance(gate, Evaluator):
        return [gate]
    if not isinstance(gate, str):
        _fail(f"{gate!r} is neither the name of a gate nor a function decorated with @gate")
    if found := [each for each in known if gate in metric_names(each)]:
        return found
    _fail(str(unknown("gate", gate, {name: None for each in known for name in metric_names(each)})))
