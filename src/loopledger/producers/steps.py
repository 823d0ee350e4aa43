"""Steps, and the tool calls made in them."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args

from loopledger.producers import values
from loopledger.producers.encoding import snapshot
from loopledger.producers.ladder import is_stop
from loopledger.producers.log import warn
from loopledger.producers.providers import add_usage, read_reply, read_usage
from loopledger.producers.scope import Scope, enclosing, report
from loopledger.schemas.events import EffectCommitted, StepFinished, StepStarted, StepStatus
from loopledger.schemas.limits import MAX_ID_CHARS

if TYPE_CHECKING:
    from loopledger.producers.runs import Iteration

Response = TypeVar("Response")

_STATUSES = get_args(StepStatus)
_now = datetime.now


class Place(Scope):
    """Where work happens: an iteration, or a step in one."""

    _iteration: "Iteration | None" = None

    def step(
        self, stage: str, name: str | None = None, *, input: Any = None, model: str | None = None
    ) -> "Step":
        """A step in here. It is nested in the step that is open around the call, if any."""
        return Step(self, stage, name, input, model)

    def tool(self, name: str | None = None, arguments: Any = None, *, call_id: str | None = None) -> "Tool":
        """Records the block as an effect when it ends, with its `output` as the result."""
        return Tool(self, name, arguments, call_id)

    def effect(
        self,
        tool: str,
        arguments: Any = None,
        *,
        result: Any = None,
        is_error: bool = False,
        call_id: str | None = None,
        stage: str | None = None,
    ) -> None:
        """Records a tool call that was really executed."""
        iteration = self._iteration
        if iteration is None or iteration._recorder is None:
            return
        try:
            step = self if isinstance(self, Step) else _open_step(iteration)
            writer, seq = iteration._stamp()
            event = EffectCommitted(
                run_id=iteration.run_id,
                time=_now(UTC),
                project=iteration._recorder.project,
                writer=writer,
                seq=seq,
                iteration_id=iteration.id,
                tool=values.identifier(tool, "tool"),
                arguments={} if arguments is None else snapshot(arguments),
                stage=values.optional_text(stage) or (step.stage if step else None),
                step_id=step.id if step else None,
                call_id=values.optional_text(call_id),
                result=None if result is None else snapshot(result),
                is_error=bool(is_error) or None,
            )
            iteration._recorder._record(event)
        except Exception as failure:
            report(failure)


def current_place() -> Place | None:
    return next((scope for scope in enclosing() if isinstance(scope, Place)), None)


def _open_step(iteration: "Iteration") -> "Step | None":
    return next((s for s in enclosing() if isinstance(s, Step) and s._iteration is iteration), None)


class Step(Place):
    """One piece of work. Set `output` before it ends. Outside any iteration it records nothing."""

    id = ""
    served_model: str | None = None
    stop_reason: str | None = None
    usage: Any = None  # a mapping or object with token counts, in our form or a provider's
    _parent: "Step | None" = None

    def __init__(
        self, place: Place | None, stage: str, name: str | None, input: Any, model: str | None
    ) -> None:
        self._place = place
        self.stage = stage
        self.name = name
        self.input = input
        self.model = model

    def record(self, response: Response) -> Response:
        """Takes model, usage, stop reason and text from an Anthropic or OpenAI response, and returns it.

        The text becomes `output`. The usage of several calls adds up.
        """
        try:
            reply = read_reply(response)
            self.usage = add_usage(read_usage(self.usage), reply.usage)
            self.model = self.model or reply.model
            self.served_model = reply.model
            self.stop_reason = reply.stop_reason
            if reply.text is not None:
                self.output = reply.text
            elif reply.usage is None:
                warn("a %s has no text or usage. Record a stream's final message.", type(response).__name__)
        except Exception as failure:
            warn(
                "a %s could not be read as a response (%s).", type(response).__name__, type(failure).__name__
            )
        return response

    def _for_call(self, function_name: str, arguments: dict[str, Any]) -> Self:
        step = super()._for_call(function_name, arguments)
        step.name = self.name or function_name
        return step

    def _start(self) -> None:
        place = self._place or current_place()
        iteration = self._iteration = place._iteration if place else None
        if iteration is None or iteration._recorder is None:
            return
        parent = None
        if self._outer is not iteration or place is not iteration:
            parent = self._parent = place if isinstance(place, Step) else _open_step(iteration)
        if type(self.stage) is not str or len(self.stage) > MAX_ID_CHARS:
            self.stage = values.identifier(self.stage, "")
        if self.name is not None:
            self.name = values.identifier(self.name, "")
        if iteration._ladder is not None:
            iteration._ladder.check(self.stage, self._enclosing_stages())
        writer, seq = iteration._stamp()
        self.id = f"{writer}.{seq}"
        body = self.input
        iteration._recorder._record(
            StepStarted(
                run_id=iteration.run_id,
                time=_now(UTC),
                project=iteration._recorder.project,
                writer=writer,
                seq=seq,
                iteration_id=iteration.id,
                step_id=self.id,
                stage=self.stage,
                name=self.name,
                parent=parent.id if parent else None,
                input=body if body is None or type(body) is str else snapshot(body),
            )
        )

    def _enclosing_stages(self) -> list[str]:
        return [self._parent.stage, *self._parent._enclosing_stages()] if self._parent else []

    def _finish(self, error: BaseException | None) -> None:
        iteration = self._iteration
        if iteration is None or iteration._recorder is None:
            return
        if error is not None and iteration._is_child_exit(error, self.id):
            return
        writer, seq = iteration._stamp()
        body = self.output
        event = StepFinished(
            run_id=iteration.run_id,
            time=_now(UTC),
            project=iteration._recorder.project,
            writer=writer,
            seq=seq,
            iteration_id=iteration.id,
            step_id=self.id,
            stage=self.stage,
            status="ok",
            output=body if body is None or type(body) is str else snapshot(body),
        )
        if error is not None or self.status is not None or self.error is not None:
            event.status, event.error = self._ending(error, _STATUSES)
        if not (self.usage is self.model is self.served_model is self.stop_reason is None):
            event.usage = read_usage(self.usage)
            event.model = values.optional_text(self.model)
            event.served_model = values.optional_text(self.served_model)
            event.stop_reason = values.optional_text(self.stop_reason)
        iteration._recorder._record(event)


class Tool(Scope):
    """A tool call under way. It becomes an effect when it ends, with `is_error` if it raised."""

    _arguments: Any = None

    def __init__(self, place: Place | None, name: str | None, arguments: Any, call_id: str | None) -> None:
        self._place = place
        self.name = name
        self.input = arguments
        self.call_id = call_id

    def _for_call(self, function_name: str, arguments: dict[str, Any]) -> Self:
        tool = super()._for_call(function_name, arguments)
        tool.name = self.name or function_name
        return tool

    def _start(self) -> None:
        self._place = self._place or current_place()
        iteration = self._place._iteration if self._place else None
        if iteration is not None and iteration._recorder is not None:
            self._arguments = values.plain(self.input)  # a copy, since the tool may change them

    def _finish(self, error: BaseException | None) -> None:
        if self._place is None or (error is not None and is_stop(error)):
            return
        status, message = self._ending(error, _STATUSES)
        self._place.effect(
            values.identifier(self.name, "tool"),
            self._arguments,
            result=message or self.output,
            is_error=status != "ok",
            call_id=self.call_id,
        )
