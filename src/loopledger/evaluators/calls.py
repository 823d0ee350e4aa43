"""Calls an evaluator on a batch of subjects. Whatever it does, each subject gets scores."""

import asyncio
import ctypes
import inspect
import math
import numbers
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from msgspec import structs

from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.inputs import Inputs
from loopledger.schemas.scores import Layer, Outcome, Score, not_applicable

MOST_THREADS = 32
SLOW_SECONDS = 0.02  # a call this old no longer holds up the ones behind it
MOST_TIMEOUTS_IN_A_ROW = 64  # then the rest of the batch is not tried


def call_all(evaluator: Evaluator, subjects: Sequence[Inputs]) -> list[list[Score]]:
    """Blocks until each call has returned or timed out. Never raises."""
    function = evaluator.function
    if inspect.iscoroutinefunction(function):
        function = _blocking(evaluator)
    watched = evaluator.timeout is not None

    def call(inputs: Inputs) -> list[Score]:
        try:
            if not watched:
                return _as_scores(evaluator, function(**arguments(evaluator, inputs)))
            copies = {name: inputs.private_copy(name) for name in arguments(evaluator, inputs)}
            return [_valid(score) for score in _as_scores(evaluator, function(**copies))]
        except BaseException as error:  # an evaluator may even call sys.exit
            if not watched and not isinstance(error, Exception):
                raise
            return failed(evaluator, _text(f"{type(error).__name__}: {error}"))

    if evaluator.timeout is None:
        return [call(inputs) for inputs in subjects]
    return _Watchdog(evaluator, evaluator.timeout, call, subjects).run()


def arguments(evaluator: Evaluator, inputs: Inputs) -> dict[str, Any]:
    return {name: value for name in evaluator.all_inputs if (value := inputs[name]) is not None}


def failed(evaluator: Evaluator, reason: str, outcome: Outcome = "error") -> list[Score]:
    """A score without a value for each metric that the evaluator would have given."""
    names = [metric.name for metric in evaluator.metrics if metric.layer != "diagnostic"]
    return [Score(name, None, reason, outcome) for name in names or [evaluator.name]]


def _as_scores(evaluator: Evaluator, result: Any) -> list[Score]:
    if isinstance(result, list | tuple):
        return list(result)
    if isinstance(result, Score):
        return [result]
    if isinstance(result, Mapping):
        return [_plain(name, value) for name, value in result.items()]
    return [_plain(evaluator.name, result)]


def _plain(metric: str, value: Any) -> Score:
    if isinstance(value, Score):
        return structs.replace(value, metric=metric)
    return not_applicable(metric, "the evaluator returned None") if value is None else Score(metric, value)


def _text(text: object) -> str:
    return str(text)[:10_000].encode(errors="replace").decode()


def _valid(score: Any) -> Score:
    """A user's score in the exact types that the ledger stores: one bad field would fail a whole insert."""
    if not isinstance(score, Score):
        raise TypeError(f"a returned list must hold Score objects, not {type(score).__name__}")
    if score.outcome not in get_args(Outcome) or score.layer not in (None, *get_args(Layer)):
        raise ValueError(f"{score.metric} has the outcome {score.outcome!r} and the layer {score.layer!r}")
    value, explanation, outcome = score.value, _text(score.explanation or ""), score.outcome
    if outcome != "scored":
        value = None
    elif value is None:
        outcome, explanation = "not_applicable", explanation or "the evaluator returned None"
    elif isinstance(value, numbers.Number) or type(value).__name__ == "bool":  # numpy's bool is no Number
        value = float(value)
    else:
        value, outcome, explanation = (
            None,
            "error",
            _text(f"the evaluator returned {value!r:.200}, not a number"),
        )
    floor = None if score.floor is None or not math.isfinite(score.floor) else float(score.floor)
    return Score(
        _text(score.metric),
        value,
        explanation,
        outcome,
        _text(score.stage),
        score.layer,
        floor,
        _text(score.detail),
    )


_loops: dict[str, asyncio.AbstractEventLoop] = {}


def _blocking(evaluator: Evaluator) -> Callable[..., Any]:
    """An async evaluator keeps one loop, since a client that it shares between calls is bound to one."""
    loop = _loops.get(evaluator.name)
    if loop is not None:
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
    if loop is None or not answered.wait(1):  # blocking code has stalled it
        loop = _loops[evaluator.name] = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name=evaluator.name, daemon=True).start()

    def call(**inputs: Any) -> Any:
        limited = asyncio.wait_for(evaluator.function(**inputs), (evaluator.timeout or math.inf) + 0.1)
        return asyncio.run_coroutine_threadsafe(limited, loop).result()

    return call


class _Watchdog:
    """One thread works through quick calls. Slow ones get more threads, and hung ones are given up."""

    def __init__(
        self,
        evaluator: Evaluator,
        timeout: float,
        call: Callable[[Inputs], list[Score]],
        subjects: Sequence[Inputs],
    ) -> None:
        self._evaluator = evaluator
        self._timeout = timeout
        self._call = call
        self._count = len(subjects)
        self._waiting = deque(enumerate(subjects))
        # Whoever pops a call from here, its thread or the watchdog, gives its result.
        self._running: dict[int, tuple[float, int]] = {}
        self._results: dict[int, list[Score]] = {}
        self._timeouts_in_a_row = 0
        self._done = threading.Event()

    def run(self) -> list[list[Score]]:
        began, threads = time.monotonic(), 0
        while len(self._results) < self._count:
            self._expire()
            slow = time.monotonic() - began > SLOW_SECONDS / 4 * len(self._results)
            if self._waiting and len(self._running) < MOST_THREADS and (slow or not self._running):
                threads += 1
                threading.Thread(
                    target=self._work, name=f"{self._evaluator.name}-{threads}", daemon=True
                ).start()
            self._done.wait(SLOW_SECONDS)
        return [self._results[index] for index in range(self._count)]

    def _work(self) -> None:
        while True:
            try:
                index, inputs = self._waiting.popleft()
            except IndexError:
                return
            if self._timeouts_in_a_row >= MOST_TIMEOUTS_IN_A_ROW:
                self._settle(
                    index, failed(self._evaluator, "not tried, since the calls before it all timed out")
                )
                continue
            self._running[index] = time.monotonic(), threading.get_ident()
            scores = self._call(inputs)
            if self._running.pop(index, None) is None:
                return
            self._timeouts_in_a_row = 0
            self._settle(index, scores)

    def _expire(self) -> None:
        for index, (started, thread) in self._running.copy().items():
            if time.monotonic() - started > self._timeout and self._running.pop(index, None) is not None:
                # Without this, an endless loop would take its share of the interpreter for good.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )
                self._timeouts_in_a_row += 1
                self._settle(index, failed(self._evaluator, f"timed out after {self._timeout:g} s"))

    def _settle(self, index: int, scores: list[Score]) -> None:
        self._results[index] = scores
        if len(self._results) == self._count:
            self._done.set()
