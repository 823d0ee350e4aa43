"""Maps a trace to the events of one iteration.

A pure function of the set of spans and the rules: their order and their repeats change nothing.
"""

import fnmatch
import glob
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct

from loopledger.ingest.otlp import content, conventions
from loopledger.ingest.otlp.span import Span
from loopledger.ingest.otlp.tree import Tree, arrange
from loopledger.schemas import events
from loopledger.schemas.events import EPOCH, Event
from loopledger.schemas.limits import MAX_LABELS
from loopledger.schemas.scores import HUMAN

SOURCE = "otlp"  # of the verdicts that spans carry

_SPEAKERS = ("agent", "model", "plumbing")


class Rules:
    """The project file's `otlp` section, as far as it decides the events."""

    def __init__(
        self,
        stages: Mapping[str, Iterable[str]] | None = None,
        ignore: Iterable[str] = (),
        filtered: bool = False,
    ) -> None:
        self.filtered = filtered
        self._stages = [(_pattern(name), stage) for stage, names in (stages or {}).items() for name in names]
        self._ignored = list(map(_pattern, ignore))
        self.stage_of = lru_cache(maxsize=4096)(self._stage_of)

    def _stage_of(self, name: str) -> str:
        return next((stage for pattern, stage in self._stages if fnmatch.fnmatchcase(name, pattern)), "")

    def ignores(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self._ignored)


def _pattern(name: str) -> str:
    return "*".join(map(glob.escape, name.split("*")))


class Group(NamedTuple):
    """Events that stand or fall together, numbered from 0 and without a writer yet."""

    depth: int  # of groups that start at the same time, the shallower is listed first
    events: list[Event]


class Mapped(NamedTuple):
    run_id: str
    groups: list[Group]  # none if the trace is no iteration


class _Step(Struct, gc=False):
    span: Span
    depth: int
    stage: str
    parent: "_Step | None"
    in_tool: bool
    wraps_call: bool = False
    wraps_usage: bool = False
    repeats_parent: bool = False  # the same tool call, as a second instrumentation saw it


class _Place(NamedTuple):
    """What a span hands down."""

    step: _Step | None
    named_stage: str


_TOP = _Place(None, "")


def moment(microseconds: int) -> datetime:
    return EPOCH + timedelta(0, 0, microseconds)


def map_trace(spans: list[Span], rules: Rules) -> Mapped:
    """`spans` come from `tree.distinct`, and are not empty."""
    tree = arrange(spans)
    outermost_first = [span for span, _ in sorted(tree.nodes, key=lambda node: node[1])]
    first = outermost_first[0]
    run_id = next((span.conversation for span in outermost_first if span.conversation), first.trace_id)
    steps, places = _place(tree, rules)
    is_judges = not steps and any(span.role == "judge" for span in spans)
    if is_judges or (tree.root and rules.ignores(tree.root.name)):
        return Mapped(run_id, [])
    header = {"project": first.project, "run_id": run_id, "iteration_id": first.trace_id}
    groups = [Group(0, _frame(header, tree, outermost_first, steps, _is_whole(tree, rules)))]
    groups += [Group(step.depth, _step_events(header, step)) for step in steps]
    for span in outermost_first:
        if span.verdicts and span.span_id in places:
            groups += _verdicts(header, span, places[span.span_id])
    return Mapped(run_id, groups)


def _place(tree: Tree, rules: Rules) -> tuple[list[_Step], dict[str, _Place]]:
    """The spans that are steps, and the place of every span but the judge's."""
    steps: list[_Step] = []
    places: dict[str, _Place] = {}
    judges: set[str] = set()
    for span, depth in tree.nodes:
        if span.role == "judge" or span.parent in judges:
            judges.add(span.span_id)
            continue
        # A stray counts as the root's, or the tokens that the root sums up would count twice.
        place = (
            places.get(span.parent) or (span.parent and tree.root and places.get(tree.root.span_id)) or _TOP
        )
        named = span.stage or rules.stage_of(span.name)
        if span.role != "note" and (named or span.role != "plumbing"):
            named = named or place.named_stage
            steps.append(
                _new_step(span, depth, named or conventions.STAGES.get(span.role, span.role), place.step)
            )
            place = _Place(steps[-1], named)
        places[span.span_id] = place
    for step in reversed(steps):
        if parent := step.parent:
            parent.wraps_call |= step.wraps_call or step.span.role == "model"
            parent.wraps_usage |= step.wraps_usage or step.span.usage is not None
    return steps, places


def _new_step(span: Span, depth: int, stage: str, parent: _Step | None) -> _Step:
    repeats_parent = False
    if span.role == "tool":
        # ADK runs a tool inside the span of the call that asked for it. It is no part of that call,
        # whose tokens would give way to those of any model that the tool uses.
        while parent and parent.span.role == "model":
            parent = parent.parent
        if parent and (outer := parent.span).tool == span.tool:
            repeats_parent = span.input in (None, outer.input) or span.call_id == outer.call_id is not None
    in_tool = parent is not None and (parent.in_tool or parent.span.role not in _SPEAKERS)
    return _Step(span, depth, stage, parent, in_tool, repeats_parent=repeats_parent)


def _is_whole(tree: Tree, rules: Rules) -> bool:
    """A parent that is missing is a loss, unless it may be a caller whose spans go elsewhere."""
    if not tree.strays:
        return True
    strays = [span for span in tree.strays if span.role != "note"]
    if rules.filtered or not strays:
        return len(tree.nodes) > len(tree.strays) - len(strays)
    return (
        not tree.root
        and len({span.parent for span in strays}) == 1
        and not any(s.local_parent for s in strays)
    )


def _step_events(header: dict[str, Any], step: _Step) -> list[Event]:
    span, stage = step.span, step.stage
    end = moment(span.time[1])
    started = events.StepStarted(
        **header,
        time=moment(span.time[0]),
        seq=0,
        step_id=span.span_id,
        stage=stage,
        name=span.name,
        parent=step.parent.span.span_id if step.parent else None,
        input=span.input,
    )
    finished = events.StepFinished(
        **header,
        time=end,
        seq=1,
        step_id=span.span_id,
        stage=stage,
        output=span.output,
        error=span.error,
        usage=span.usage,
        cut=span.cut,
    )
    # Only the step that a call is counted on names a model.
    if not step.wraps_usage and (span.usage is not None or (span.role == "model" and not step.wraps_call)):
        finished.model, finished.served_model = span.model, span.served_model
        finished.stop_reason = span.stop_reason
    if span.role != "tool" or step.repeats_parent:
        return [started, finished]
    # The effect has both. Evaluators read the keys of a step's output, so an object stays there too.
    started.input, finished.output = None, span.output if type(span.output) is dict else None
    effect = events.EffectCommitted(
        **header,
        time=end,
        seq=2,
        tool=span.tool,
        arguments=span.input,
        step_id=span.span_id,
        stage=stage,
        call_id=span.call_id,
        result=span.error if span.output is None else span.output,
        is_error=span.error is not None or None,
    )
    return [started, finished, effect]


def _frame(
    header: dict[str, Any], tree: Tree, spans: list[Span], steps: list[_Step], whole: bool
) -> list[Event]:
    """The start and end of the iteration. A conversation has no known end, so each trace ends its run."""
    start = moment(min([span.time[0] for span in spans]))
    end = moment(tree.root.time[1] if tree.root else max([span.time[1] for span in spans]))
    labels: dict[str, str] = {}
    kind = status = case_id = expected = None
    for span in reversed(spans):
        labels.update(span.resource_labels or ())
    for span in reversed(spans):
        labels.update(span.labels or ())
        kind, status = span.iteration_kind or kind, span.status or status
        case_id, expected = span.case_id or case_id, span.expected or expected
    tops = [step.span for step in steps if step.parent is None]
    agent = tops[0] if len(tops) == 1 and tops[0].role in _SPEAKERS else None
    error = (tree.root and tree.root.error) or (agent and agent.error) or None
    status = status or ("error" if error else "ok")
    asked, answered = _exchange(agent, steps)
    frame: list[Event] = [
        events.IterationStarted(
            **header,
            time=start,
            seq=0,
            kind=kind,
            input=content.said(asked, content.USER),
            case_id=case_id,
            labels=dict(islice(sorted(labels.items()), MAX_LABELS)) or None,
            expected=expected,
        ),
        events.IterationFinished(
            **header,
            time=end,
            seq=1 if whole else 2,  # the gap stands for the spans that are missing
            status=status,
            output=content.said(answered, content.ASSISTANT),
            error=error,
            assumed=True,
        ),
    ]
    run = {"project": header["project"], "run_id": header["run_id"]}
    if case_id:  # the effects that a case expects are met by the run as a whole
        frame.append(events.RunStarted(**run, time=start, seq=0, case_id=case_id))
    frame.append(events.RunFinished(**run, time=end, seq=1 if case_id else 0, status=status))
    return frame


def _exchange(agent: Span | None, steps: list[_Step]) -> tuple[Any, Any]:
    """The input and output of the one span around all the work; else the first input and the last output."""
    asked, answered = (agent.input, agent.output) if agent else (None, None)
    if asked is None or answered is None:
        own = [step for step in steps if not step.in_tool and step.span.role in _SPEAKERS]
        if asked is None and (given := [step for step in own if step.span.input is not None]):
            asked = min(given, key=lambda step: (step.span.time[0], step.depth)).span.input
        if answered is None and (given := [step for step in own if step.span.output is not None]):
            answered = max(given, key=lambda step: (step.span.time[1], -step.depth)).span.output
    return asked, answered


def _verdicts(header: dict[str, Any], span: Span, place: _Place) -> list[Group]:
    """A verdict on the agent as a whole has no stage. An evaluator's span judges the step around it."""
    step = place.step
    while step and step.span.role == "evaluation" and not place.named_stage:
        step = step.parent
    stage = place.named_stage or (step.stage if step and step.span.role != "agent" else None)
    time = moment(span.time[1])
    return [
        Group(
            0,
            [
                events.ScoreRecorded(
                    **header,
                    time=time,
                    metric=verdict.metric,
                    value=verdict.value,
                    source=HUMAN if verdict.by_human else SOURCE,
                    stage=stage,
                    explanation=verdict.explanation,
                    label=verdict.label,
                )
            ],
        )
        for verdict in span.verdicts or ()
    ]
