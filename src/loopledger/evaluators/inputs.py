"""The inputs that an evaluator can ask for by naming a parameter after one."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from loopledger.evaluators.text import is_blank
from loopledger.schemas.cases import Expected, ExpectedEffect
from loopledger.schemas.definitions import Source
from loopledger.schemas.iterations import Effect, Iteration, Run, Step, Subject

Sources = Mapping[str, Source]

# How far back `earlier_frames` and `conversation` look, which bounds their size in a long run.
EARLIER_FRAMES = 20

# The shipped stages that are known by what their steps put out.
USUAL_STAGES = {
    "query_structuring": "terms",
    "observation_resolution": "observation",
    "retrieval": "ranked",
    "evidence_pack": "pack",
}


class Input(NamedTuple):
    read: Callable[[Subject, Sources], Any]  # None where the subject has no such thing
    type: Any = Any


def _field(name: str, type_: Any = Any) -> Input:
    get = attrgetter(name)
    return Input(lambda subject, _: get(subject), type_)


def _dig(value: Any, path: str) -> Any:
    for key in path.split(".") if path else ():
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _from_source(subject: Subject, source: Source) -> list[Any]:
    if source.stage is None:
        return [_dig(subject.output, source.path)]
    return [_dig(step.output, source.path) for step in subject.steps if step.stage == source.stage]


def _step_output(key: str, *, merge: bool = False) -> Input:
    """`key` of the steps' outputs. The last step wins; with `merge`, per target or field."""

    def read(subject: Subject, sources: Sources) -> Any:
        if key in sources:
            values = _from_source(subject, sources[key])
        else:
            values = [out[key] for step in subject.steps if type(out := step.output) is dict and key in out]
        found: Any = None
        for value in values:
            if merge and type(found) is dict and type(value) is dict:
                found = found | value
            elif value is not None:
                found = value
        return found

    return Input(read)


def _frame(subject: Subject, sources: Sources) -> Any:
    values = _from_source(subject, sources["frame"]) if "frame" in sources else [subject.output]
    frame = values[-1] if values else None
    return frame if type(frame) is dict and ("hypotheses" in frame or "first_check" in frame) else None


def _previous(subject: Subject) -> Iteration | None:
    previous = subject.previous if isinstance(subject, Iteration) else None
    return previous if previous is not None and previous.state == "complete" else None


def _frames_before(subject: Subject, sources: Sources, most: int) -> list[Any]:
    """Oldest first. An iteration that only asked the user for more has no frame, and is passed over."""
    frames: list[Any] = []
    earlier = _previous(subject)
    for _ in range(EARLIER_FRAMES):
        if earlier is None or len(frames) == most:
            break
        if (frame := _frame(earlier, sources)) is not None:
            frames.append(frame)
        earlier = _previous(earlier)
    return frames[::-1]


def _of_previous(name: str) -> Input:
    return Input(lambda subject, _: getattr(_previous(subject), name, None))


def _expected(name: str, type_: Any) -> Input:
    return Input(lambda subject, _: getattr(subject.expected, name, None), type_)


def _query(subject: Subject, sources: Sources) -> Any:
    """The problem as it was first put: the input of the run's first iteration."""
    while (earlier := _previous(subject)) is not None:
        subject = earlier
    return subject.input


def _earlier_checks(subject: Subject, sources: Sources) -> Any:
    frames = _frames_before(subject, sources, EARLIER_FRAMES)
    return [frame["first_check"] for frame in frames if frame.get("first_check")] or None


def _answer(subject: Subject, sources: Sources) -> Any:
    """The output of a turn that has no frame."""
    return None if _frame(subject, sources) is not None or is_blank(subject.output) else subject.output


def _turn(turn: Iteration) -> dict[str, Any]:
    return {"input": turn.input, "steps": turn.steps, "effects": turn.effects, "output": turn.output}


def _conversation(subject: Subject, sources: Sources) -> Any:
    """The turns before an iteration, or all those of a run. Oldest first."""
    if isinstance(subject, Run):
        return list(map(_turn, subject.iterations)) or None
    turns = []
    while (earlier := _previous(subject)) is not None:
        turns.append(subject := earlier)
    shown = list(map(_turn, reversed(turns[:EARLIER_FRAMES])))
    if len(turns) > EARLIER_FRAMES:  # the first turn has the task, and any system prompt
        left_out = len(turns) - EARLIER_FRAMES - 1
        shown[:0] = [_turn(turns[-1]), *([{"cut": f"{left_out} turns are left out"}] if left_out else [])]
    return shown or None


def _reviewed_decision(subject: Subject, sources: Sources) -> Any:
    """A review's context with its last reply. None while it is pending, or for another kind of decision."""
    review = INPUTS["decision"].read(subject, sources)
    if _dig(review, "context.evaluation_protocol") is None:
        return None
    attempts = review.get("attempts")
    reply = _dig(attempts[-1] if type(attempts) is list and attempts else review, "reply")
    context = {key: review["context"].get(key) for key in ("question", "hypotheses", "evidence")}
    return None if reply is None else context | {"decision": reply}


INPUTS: dict[str, Input] = {
    "input": _field("input"),
    "output": _field("output"),
    "kind": _field("kind"),
    "status": _field("status"),
    "error": _field("error"),
    "case_id": _field("case_id"),
    "labels": _field("labels"),
    "duration_ms": _field("duration_ms"),
    "cut": _field("cut"),
    "steps": _field("steps", list[Step]),
    "effects": _field("effects", list[Effect]),
    "expected": _field("expected", Expected),
    "expected_ranked": _expected("ranked", Any),
    "expected_terms": _expected("terms", Any),
    "expected_effects": _expected("effects", list[ExpectedEffect]),
    "ranked": _step_output("ranked", merge=True),
    "terms": _step_output("terms", merge=True),
    "card": _step_output("card"),
    "pack": _step_output("pack"),
    "observation": _step_output("observation"),
    "decision": _step_output("decision"),
    "reviewed_decision": Input(_reviewed_decision),
    "frame": Input(_frame),
    "answer": Input(_answer),
    "conversation": Input(_conversation),
    "query": Input(_query),
    "previous_input": _of_previous("input"),
    "previous_output": _of_previous("output"),
    "previous_frame": Input(lambda subject, sources: next(iter(_frames_before(subject, sources, 1)), None)),
    "earlier_frames": Input(
        lambda subject, sources: _frames_before(subject, sources, EARLIER_FRAMES) or None
    ),
    "earlier_checks": Input(_earlier_checks),
    "iteration_count": Input(
        lambda subject, _: len(subject.iterations) if isinstance(subject, Run) else None
    ),
}

_encode = msgspec.json.Encoder(order="deterministic").encode


class Inputs(dict[str, Any]):
    """One subject's inputs by name, each read once and only when asked for."""

    __slots__ = ("_encoded", "_sources", "subject")

    def __init__(self, subject: Subject, sources: Sources) -> None:
        self.subject = subject
        self._sources = sources
        self._encoded: dict[str, bytes] = {}

    def __missing__(self, name: str) -> Any:
        value = self[name] = INPUTS[name].read(self.subject, self._sources)
        return value

    def encoded(self, name: str) -> bytes:
        """JSON with sorted keys, so that equal inputs have equal bytes."""
        if name not in self._encoded:
            self._encoded[name] = _encode(self[name])
        return self._encoded[name]

    def private_copy(self, name: str) -> Any:
        """A copy that an evaluator may change without harming another's score."""
        value = self[name]
        return msgspec.json.decode(msgspec.json.encode(value), type=INPUTS[name].type)
