"""Runs and their iterations."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, get_args

from loopledger.producers import values
from loopledger.producers.encoding import snapshot
from loopledger.producers.ladder import Ladder, is_stop
from loopledger.producers.log import warn
from loopledger.producers.scope import Scope, enclosing
from loopledger.producers.steps import Place
from loopledger.schemas.events import (
    IterationFinished,
    IterationStarted,
    Kind,
    RunFinished,
    RunStarted,
    Status,
)
from loopledger.schemas.scores import HUMAN, Layer

if TYPE_CHECKING:
    from loopledger.producers.recorder import Recorder

_KINDS = get_args(Kind)
_STATUSES = get_args(Status)
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(after_in_child=_count_fork)


class RunOptions(TypedDict, total=False):
    case_id: str | None
    labels: Mapping[str, Any] | None
    expected: Any
    finish: bool
    id_from: str | None  # as a decorator: the parameter whose value is the run's id


class IterationOptions(TypedDict, total=False):
    input: Any
    kind: Kind | None
    previous: "Iteration | str | None"
    case_id: str | None
    labels: Mapping[str, Any] | None
    expected: Any


class ScoreOptions(TypedDict, total=False):
    source: str | None
    layer: Layer | None
    stage: str | None
    floor: float | None
    explanation: str | None
    label: str | None


class _Subject(Scope):
    """A run or an iteration: it numbers its events, and can be given scores."""

    run_id = ""
    _iteration_id = ""
    _owner: "Recorder"
    _recorder: "Recorder | None" = None  # set while it records: from its start, unless switched off

    def score(self, metric: str, value: float | bool | None, **options: Unpack[ScoreOptions]) -> None:
        """Records a verdict that was made elsewhere. It may come at any time, also after the end."""
        self._owner.score(self.run_id, metric, value, iteration_id=self._iteration_id, **options)

    def feedback(self, value: float | bool, comment: str | None = None, *, metric: str = "feedback") -> None:
        """Records a person's verdict, which is kept apart from the rates."""
        self.score(metric, value, source=HUMAN, explanation=comment)

    def _open(self) -> "Recorder | None":
        self._new_writer()
        self._first_writer = self._writer
        self._recorder = self._owner if self._owner._is_recording() else None
        return self._recorder

    def _new_writer(self) -> None:
        self._forks, self._writer, self._seqs = _forks, os.urandom(6).hex(), count()

    def _stamp(self) -> tuple[str, int]:
        """The writer and `seq` of the next event. Safe across threads."""
        if self._forks != _forks:
            self._new_writer()
        return self._writer, next(self._seqs)

    def _envelope(self) -> dict[str, Any]:
        writer, seq = self._stamp()
        now = datetime.now(UTC)
        return {
            "run_id": self.run_id,
            "time": now,
            "project": self._owner.project,
            "writer": writer,
            "seq": seq,
        }

    def _is_child_exit(self, error: BaseException | None, opened_by: str) -> bool:
        """A forked child that exits unwinds its parent's scopes, which are not its to end."""
        is_same_process = self._forks == _forks and opened_by.startswith(self._writer)
        return isinstance(error, SystemExit) and not is_same_process


class Run(_Subject):
    """One conversation or job of an agent."""

    def __init__(
        self,
        recorder: "Recorder",
        run_id: str | None = None,
        case_id: str | None = None,
        labels: Mapping[str, Any] | None = None,
        expected: Any = None,
        finish: bool = True,
        id_from: str | None = None,
    ) -> None:
        self._owner = recorder
        self._given_id = run_id
        self._id_from = id_from
        self.run_id = values.identifier(run_id, "") or os.urandom(16).hex()
        self._case_id = case_id
        self._labels = labels
        self._expected = expected
        self.finish = finish  # false leaves the run open, for another process to take its next turn
        self._iterations = count()

    @property
    def id(self) -> str:
        return self.run_id

    def iteration(self, **options: Unpack[IterationOptions]) -> "Iteration":
        """One bounded pass. Unless `kind` and `previous` say otherwise, it continues the run's latest one."""
        return Iteration(self._owner, self, **options)

    def _for_call(self, function_name: str, arguments: dict[str, Any]) -> Self:
        run_id = self._given_id if self._id_from is None else arguments.get(self._id_from)
        if self._id_from is not None and self._id_from not in arguments:
            warn("%s was called without %s, so its run has a random id.", function_name, self._id_from)
        return type(self)(self._owner, run_id, self._case_id, self._labels, self._expected, self.finish)

    def _start(self) -> None:
        if recorder := self._open():
            # The environment wins, here and on an iteration, so that a harness can name an agent's cohort.
            labels = {**(values.labels(self._labels) or {}), **recorder._labels}
            event = RunStarted(
                **self._envelope(),
                case_id=values.optional_text(self._case_id),
                labels=values.labels(labels or None),
                expected=values.expected(self._expected),
            )
            recorder._record(event)

    def _finish(self, error: BaseException | None) -> None:
        if self._recorder and self.finish and not self._is_child_exit(error, self._first_writer):
            # A run that the caller named may have had turns in other processes.
            iterations = next(self._iterations) if self._given_id is None else None
            status, _ = self._ending(error, _STATUSES)
            self._recorder._record(RunFinished(**self._envelope(), status=status, iterations=iterations))


class Iteration(_Subject, Place):
    """One bounded pass in a run: the unit that is scored. Set `output` before it ends."""

    id = ""
    _ladder: Ladder | None = None
    _own_run: Run | None = None

    def __init__(
        self,
        recorder: "Recorder",
        run: Run | None,
        input: Any = None,
        kind: Kind | None = None,
        previous: "Iteration | str | None" = None,
        case_id: str | None = None,
        labels: Mapping[str, Any] | None = None,
        expected: Any = None,
    ) -> None:
        self._owner = recorder
        self.run = run
        self.input = input
        self._kind = kind
        self._previous = previous
        self._case_id = case_id
        self._labels = labels
        self._expected = expected

    @property
    def _iteration(self) -> "Iteration":  # type: ignore[override]
        return self

    def _start(self) -> None:
        if self.run is None:
            runs = (scope for scope in enclosing() if isinstance(scope, Run) and scope._owner is self._owner)
            self.run = next(runs, None)
        if self.run is None:
            self.run = self._own_run = Run(self._owner, None, self._case_id, self._labels)
        if not hasattr(self.run, "_writer"):  # it was never entered
            self.run._start()
        next(self.run._iterations)
        self.run_id = self.run.run_id
        self.id = self._iteration_id = os.urandom(12).hex()
        recorder = self._open()
        if recorder is None:
            return
        if recorder._through_stage:
            self._ladder = Ladder(recorder._through_stage, recorder._stages)
        labels = values.labels(self._labels)
        previous = self._previous
        event = IterationStarted(
            **self._envelope(),
            iteration_id=self.id,
            kind=values.choice(self._kind, "kind", _KINDS),
            previous=previous.id if isinstance(previous, Iteration) else values.optional_text(previous),
            input=None if self.input is None else snapshot(self.input),
            case_id=values.optional_text(self._case_id),
            labels=labels and {key: recorder._labels.get(key, value) for key, value in labels.items()},
            expected=values.expected(self._expected),
            through_stage=recorder._through_stage,
        )
        recorder._record(event)

    def _finish(self, error: BaseException | None) -> bool:
        if self._recorder is None or self._is_child_exit(error, self._first_writer):
            return False
        status, message = self._ending(error, _STATUSES)
        output = None if self.output is None else snapshot(self.output)
        self._recorder._record(
            IterationFinished(
                **self._envelope(), iteration_id=self.id, status=status, output=output, error=message
            )
        )
        if self._own_run:
            self._own_run._finish(error)
        return error is not None and is_stop(error)
