"""What an evaluator and a pack are. Built-in ones and a user's own take the same form."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import msgspec

from loopledger.evaluators.inputs import INPUTS, Inputs
from loopledger.schemas.definitions import EvaluatorVersion
from loopledger.schemas.errors import UsageError, did_you_mean
from loopledger.schemas.iterations import Subject
from loopledger.schemas.scores import Composite, Layer, Metric

Level = Literal["iteration", "run"]


@dataclass(frozen=True, kw_only=True)
class Evaluator:
    """A function, sync or async, from named inputs to scores.

    It returns a number or bool, None (not applicable), a `Score`, a list of them, or a dict from metric
    to number. It gets the inputs that it names and no others, and runs again only when they or its
    version change.
    """

    name: str
    function: Callable[..., Any]
    inputs: tuple[str, ...]  # it runs only where all of these are present
    optional_inputs: tuple[str, ...] = ()  # passed where present
    stage: str = ""
    layer: Layer = "diagnostic"
    floor: float | None = None
    metrics: tuple[Metric, ...] = ()  # what it puts out, where that differs from the three above
    level: Level = "iteration"
    kinds: tuple[str, ...] = ()  # empty is every kind
    labels: Mapping[str, str] = field(default_factory=dict)  # it runs only on subjects with these
    code_version: str = "1"
    settings: Any = None  # JSON-like: all else that can change a score, such as k, a rubric or a model
    timeout: float | None = 30  # seconds a call; None runs it unwatched and on the shared inputs
    paid: bool = False  # costs money, so it runs in the judge's lane

    def __post_init__(self) -> None:
        for option, valid in (("layer", get_args(Layer)), ("level", get_args(Level))):
            if getattr(self, option) not in valid:
                raise UsageError(f"evaluator {self.name}: {option} must be one of {', '.join(valid)}")
        for name in self.all_inputs:
            if name not in INPUTS:
                raise UsageError(
                    f"evaluator {self.name}: no input is called {name!r}; {did_you_mean(name, INPUTS)}"
                )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @cached_property
    def all_inputs(self) -> tuple[str, ...]:
        return self.inputs + self.optional_inputs

    @cached_property
    def version(self) -> str:
        identity = (self.code_version, self.settings, self.all_inputs, self.stage, self.layer, self.floor)
        return hashlib.sha256(msgspec.json.encode(identity, order="deterministic")).hexdigest()[:12]

    @cached_property
    def description(self) -> EvaluatorVersion:
        return EvaluatorVersion(
            self.name,
            self.version,
            self.inputs,
            self.optional_inputs,
            self.stage,
            self.level,
            self.kinds,
            dict(self.labels),
            self.paid,
        )


def why_not(evaluator: EvaluatorVersion, inputs: Inputs, stage_order: Mapping[str, int]) -> str | None:
    """Why an evaluator does not apply to a complete subject of its level; None if it does."""
    subject = inputs.subject
    if evaluator.kinds and subject.kind not in evaluator.kinds:
        return f"only for {' and '.join(evaluator.kinds)} iterations"
    if evaluator.labels and not evaluator.labels.items() <= subject.labels.items():
        return "only for " + ", ".join(f"{key}={value}" for key, value in evaluator.labels.items())
    if subject.through_stage and _is_switched_off(evaluator, subject, stage_order):
        return f"stages after {subject.through_stage} were switched off"
    for name in evaluator.inputs:
        if inputs[name] is None:
            return f"no {name} recorded"
    return None


def _is_switched_off(evaluator: EvaluatorVersion, subject: Subject, stage_order: Mapping[str, int]) -> bool:
    if not evaluator.stage:  # it is about the whole, and the whole did not run
        return evaluator.paid or {*evaluator.inputs, *evaluator.optional_inputs} <= {
            "effects",
            "expected_effects",
        }
    last = stage_order.get(subject.through_stage)
    ran = evaluator.stage in (subject.through_stage, *(step.stage for step in subject.steps))
    return not ran and (last is None or stage_order.get(evaluator.stage, last + 1) > last)


def evaluator(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    version: str | None = None,
    kinds: Iterable[str] = (),
    **options: Any,
) -> Any:
    """Make an `Evaluator` of a function whose parameters name its inputs; a default makes one optional.

    Without `version`, the text of the function's file is its version, so that a change to a helper or
    a constant counts too. The other options are `Evaluator`'s fields.
    """

    def build(function: Callable[..., Any]) -> Evaluator:
        parameters = inspect.signature(function).parameters.values()
        return Evaluator(
            name=name or function.__name__,
            function=function,
            inputs=tuple(p.name for p in parameters if p.default is p.empty),
            optional_inputs=tuple(p.name for p in parameters if p.default is not p.empty),
            code_version="".join(inspect.findsource(inspect.unwrap(function))[0])
            if version is None
            else str(version),
            kinds=(kinds,) if isinstance(kinds, str) else tuple(kinds),
            **options,
        )

    return build if function is None else build(function)


@dataclass(frozen=True, kw_only=True)
class Pack:
    """A system of stages, metrics, evaluators and composites that belong together."""

    name: str
    stages: tuple[str, ...] = ()
    metrics: tuple[Metric, ...] = ()  # beside those that its evaluators declare
    evaluators: tuple[Evaluator, ...] = ()
    composites: tuple[Composite, ...] = ()
