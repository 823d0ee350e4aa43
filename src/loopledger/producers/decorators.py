"""Wraps functions, coroutines and generators in a scope."""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import update_wrapper, wraps
from types import FunctionType, MethodType
from typing import Any

from loopledger.producers.scope import Scope, current, enclosing

MAX_YIELDED = 100_000

Opener = Callable[[tuple[Any, ...], dict[str, Any]], Scope]


def decorate(function: Any, template: Scope) -> Any:
    """The wrapper is of the function's own kind, since frameworks look at that."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, template))
    name = getattr(function, "__name__", type(function).__name__)
    name_arguments = _argument_namer(function)

    def open_scope(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Scope:
        return template._for_call(name, name_arguments(args, kwargs))

    if inspect.isasyncgenfunction(function):
        return update_wrapper(_GeneratorFunction(_async_generator(function, open_scope)), function)
    if inspect.isgeneratorfunction(function):
        return update_wrapper(_GeneratorFunction(_generator(function, open_scope)), function)
    wrap = _coroutine if inspect.iscoroutinefunction(function) else _function
    return wraps(function)(wrap(function, open_scope))


def _argument_namer(function: Any) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """Names the arguments that were passed, without `self`. Many times faster than `Signature.bind`."""
    names, rest = [], "args"
    with suppress(TypeError, ValueError):
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.VAR_POSITIONAL:
                rest = parameter.name
            elif parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
                names.append(parameter.name)
    receiver = names[0] if names and names[0] in ("self", "cls") else ""

    def name_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(names, args, strict=False), **kwargs)
        if len(args) > len(names):
            arguments[rest] = args[len(names) :]
        arguments.pop(receiver, None)
        return arguments

    return name_arguments


def _function(function: Any, open_scope: Opener) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with open_scope(args, kwargs) as scope:
            return _returned(scope, function(*args, **kwargs))
        return None  # the ladder ended the iteration

    return wrapper


def _coroutine(function: Any, open_scope: Opener) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with open_scope(args, kwargs) as scope:
            return _returned(scope, await function(*args, **kwargs))
        return None

    return wrapper


def _returned(scope: Scope, result: Any) -> Any:
    if scope.output is None:
        scope.output = result
    return result


class _GeneratorFunction:
    """Notes which scope is open when a generator is made: another task may consume it, in another run.

    A real generator function runs none of its code when it is called, so this passes for one instead.
    """

    __slots__ = ("__dict__", "__weakref__", "_wrapper")

    def __init__(self, wrapper: Callable[..., Any]) -> None:
        self._wrapper = wrapper

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(current.get(), args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapper, name)

    def __reduce__(self) -> str:
        return str(self.__qualname__)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType


class _Stream:
    """Makes a generator's scope current only while the generator runs, whoever consumes it."""

    def __init__(self, scope: Scope, made_in: Scope | None) -> None:
        self._scope = scope
        self._made_in = made_in
        self._inner: Scope | None = scope
        self._items: list[Any] = []

    def __enter__(self) -> "_Stream":
        outer = current.get()
        if self._made_in is not None and self._made_in not in enclosing():
            current.set(self._made_in)
        try:
            self._scope.__enter__()
        finally:
            current.set(outer)
        return self

    def __exit__(self, *failure: Any) -> bool | None:
        if self._items:
            is_text = all(isinstance(item, str) for item in self._items)
            _returned(self._scope, "".join(self._items) if is_text else self._items)
        outer = current.get()
        self._scope._token = current.set(self._scope)
        try:
            return self._scope.__exit__(*failure)
        finally:
            current.set(outer)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        outer = current.get()
        current.set(self._inner)
        try:
            yield
        finally:
            self._inner = current.get()
            current.set(outer)

    def keep(self, item: Any) -> Any:
        if len(self._items) < MAX_YIELDED:
            self._items.append(item)
        elif len(self._items) == MAX_YIELDED:
            self._items.append("[later items were not kept]")
        return item


def _generator(function: Any, open_scope: Opener) -> Callable[..., Any]:
    def wrapper(made_in: Scope | None, args: Any, kwargs: Any) -> Generator[Any, Any, Any]:
        scope = open_scope(args, kwargs)
        with _Stream(scope, made_in) as stream:
            generator = function(*args, **kwargs)
            resume, value = generator.send, None
            while True:
                with stream.resumed():
                    try:
                        item = resume(value)
                    except StopIteration as stop:
                        return _returned(scope, stop.value)
                try:
                    resume, value = generator.send, (yield stream.keep(item))
                except GeneratorExit:
                    with stream.resumed():
                        generator.close()
                    raise
                except BaseException as thrown:
                    resume, value = generator.throw, thrown
        return None

    return wrapper


def _async_generator(function: Any, open_scope: Opener) -> Callable[..., Any]:
    async def wrapper(made_in: Scope | None, args: Any, kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _Stream(open_scope(args, kwargs), made_in) as stream:
            generator = function(*args, **kwargs)
            # The wrapper closes it. Were the loop to know of it too, both would at shutdown, and collide.
            hooks = sys.get_asyncgen_hooks()
            sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
            resumption = generator.asend(None)
            sys.set_asyncgen_hooks(*hooks)
            while True:
                with stream.resumed():
                    try:
                        item = await resumption
                    except StopAsyncIteration:
                        return
                try:
                    resumption = generator.asend((yield stream.keep(item)))
                except GeneratorExit:
                    with stream.resumed():
                        await generator.aclose()
                    raise
                except BaseException as thrown:
                    resumption = generator.athrow(thrown)

    return wrapper
