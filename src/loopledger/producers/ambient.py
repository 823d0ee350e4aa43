"""The SDK for code that holds no recorder: it finds the open iteration through contextvars."""

from collections.abc import Callable
from contextvars import copy_context
from functools import wraps
from typing import Any, ParamSpec, TypeVar, overload

from loopledger.producers.runs import Iteration, Run
from loopledger.producers.scope import Function, enclosing
from loopledger.producers.steps import Step, Tool, current_place

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@overload
def step(stage: Function) -> Function: ...
@overload
def step(stage: str, name: str | None = None, *, input: Any = None, model: str | None = None) -> Step: ...
def step(stage: Any, name: str | None = None, *, input: Any = None, model: str | None = None) -> Any:
    """A step of the open iteration. As a bare decorator, its stage is the function's name."""
    if callable(stage):
        return Step(None, getattr(stage, "__name__", ""), name, input, model)(stage)
    return Step(None, stage, name, input, model)


@overload
def tool(name: Function) -> Function: ...
@overload
def tool(name: str | None = None, arguments: Any = None, *, call_id: str | None = None) -> Tool: ...
def tool(name: Any = None, arguments: Any = None, *, call_id: str | None = None) -> Any:
    """Records a block, or each call of a function, as an effect of the open step."""
    return Tool(None, None, None, None)(name) if callable(name) else Tool(None, name, arguments, call_id)


def effect(
    tool: str,
    arguments: Any = None,
    *,
    result: Any = None,
    is_error: bool = False,
    call_id: str | None = None,
) -> None:
    """Records a tool call that was really executed, in the open step or iteration."""
    if place := current_place():
        place.effect(tool, arguments, result=result, is_error=is_error, call_id=call_id)


def current_step() -> Step:
    """The open step. Where there is none, one that records nothing, so that callers need no check."""
    place = current_place()
    return place if isinstance(place, Step) else Step(None, "", None, None, None)


def current_iteration() -> Iteration | None:
    place = current_place()
    return place._iteration if place else None


def current_run() -> Run | None:
    scope = next((scope for scope in enclosing() if isinstance(scope, Run | Iteration)), None)
    return scope.run if isinstance(scope, Iteration) else scope


def bind(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Ties a function to the step that is open now, for other threads to call."""
    context = copy_context()

    @wraps(function)
    def bound(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return context.copy().run(function, *args, **kwargs)

    return bound
