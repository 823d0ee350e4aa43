"""What runs, iterations, steps and tools share: each is a context manager and a decorator."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from types import TracebackType
from typing import Any, Self, TypeVar, cast

from loopledger.producers import values
from loopledger.producers.ladder import is_stop
from loopledger.producers.log import warn

Function = TypeVar("Function", bound=Callable[..., Any])

current: ContextVar["Scope | None"] = ContextVar("loopledger.scope", default=None)


class Scope:
    """Records its start and its end. An exception is recorded, and passes through unchanged."""

    input: Any = None
    output: Any = None
    status: str | None = None  # set it to overrule `ok`
    error: Any = None  # set it to record a failure that was handled

    _outer: "Scope | None" = None
    _token: "Token[Scope | None] | None" = None
    # It ended out of turn or in another task, as in a generator, so some context may still point to it.
    _stale = False

    def _start(self) -> None:
        raise NotImplementedError

    def _finish(self, error: BaseException | None) -> bool | None:
        """Records the end. True swallows the error."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        outer = current.get()
        while outer is not None and outer._stale:
            outer = outer._outer
        self._outer = outer
        try:
            self._start()
        except Exception as failure:
            report(failure)
        self._token = current.set(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        token, self._token = self._token, None
        if token is None:
            return None
        try:
            if current.get() is self:
                current.reset(token)
            else:
                self._stale = True
        except ValueError:
            self._stale = True
        try:
            return self._finish(error)
        except Exception as failure:
            report(failure)
            return None

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        return self.__exit__(kind, error, traceback)

    def __call__(self, function: Function) -> Function:
        """Records each call of a function, coroutine or generator, with its arguments and results."""
        from loopledger.producers.decorators import decorate  # which needs this module

        return cast(Function, decorate(function, self))

    def _for_call(self, function_name: str, arguments: dict[str, Any]) -> Self:
        """A fresh copy of a decorator, for one call."""
        scope = object.__new__(type(self))
        scope.__dict__.update(self.__dict__)
        if scope.input is None:
            scope.input = arguments
        return scope

    def _ending(self, error: BaseException | None, statuses: tuple[str, ...]) -> tuple[Any, str | None]:
        """The status and the error's text."""
        if error is not None and not is_stop(error):
            if isinstance(error, Exception) or (isinstance(error, SystemExit) and error.code):
                return "error", values.error_text(error)
            if not isinstance(error, SystemExit):
                return "cancelled", None
        status = values.choice(self.status, "status", statuses)
        if self.error is None:
            return status or "ok", None
        describe = values.error_text if isinstance(self.error, BaseException) else values.text
        return status or "error", describe(self.error)


def enclosing() -> Iterator[Scope]:
    """The scopes around the calling code, innermost first."""
    scope = current.get()
    while scope is not None:
        if not scope._stale:
            yield scope
        scope = scope._outer


def report(failure: Exception) -> None:
    warn("an event could not be recorded (%s).", type(failure).__name__)
