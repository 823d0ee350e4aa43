"""YAML that changes no value silently, within limits on depth and aliases."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from loopledger.schemas.errors import InputError
from loopledger.schemas.limits import MAX_NESTING, MAX_REQUEST_BYTES

_VALUE_BYTES = 16  # what a value counts for, besides its text
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9][eE]-[0-9]+)")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Spelled(float):
    """A decimal number that remembers how it was written, for where text is meant: 1.10 is not 1.1."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def parse_yaml(text: str, name: object, exact: bool = True) -> Any:
    """The one document, or None if there is none. Raises InputError with the line.

    Keys are always text. So is any value but true, false, null and a plain decimal number: 007, no, 1:30
    and dates stay as written. A number that printing would change, such as 1.10, stays text too, for a
    lax validator to convert where a number is meant; without `exact` it is a `Spelled` number.
    """
    builder = _YamlBuilder(text, exact)
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        if re.search("[\t\xa0]", "".join(text.split("\n")[max(line - 2, 0) : line])):
            context += "; put plain spaces in place of the tab or no-break space here"
        raise InputError(f"{name}, line {line}: {error.problem}{context}") from error
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{name}, line {line}: {error.reason}") from error


def _refuse(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _YamlBuilder:
    """Builds values from the parser's events: PyYAML's composer bounds neither depth nor aliases."""

    def __init__(self, text: str, exact: bool) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _Loader)
        self._exact = exact
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its height
        self._written = self._aliased = self._deepest = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if found is not None and value is not None:
                    raise _refuse(event, "a second document starts here: remove the ---")
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise _refuse(event, f"the tag {event.tag} is not supported: remove it, or quote the value")
        before, deepest = self._written + self._aliased, self._deepest
        self._deepest = 0
        self._reach(event, depth)
        self._written += _VALUE_BYTES
        if isinstance(event, yaml.ScalarEvent):
            self._written += len(event.value)
            value = event.value if event.style or event.tag else self._plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._written + self._aliased - before, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_NESTING:
            raise _refuse(event, f"nested deeper than {MAX_NESTING} levels")
        self._deepest = max(self._deepest, depth)

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _plain(self, text: str) -> Any:
        if _INTEGER.fullmatch(text):
            return int(text)
        if not _DECIMAL.fullmatch(text):
            return _WORDS.get(text, text)
        if repr(float(text)) == text:
            return float(text)
        return text if self._exact else Spelled(text)

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise _refuse(event, f"*{event.anchor} names no earlier anchor: quote it if it is text")
        value, size, height = self._anchors[event.anchor]
        self._reach(event, depth + height)
        self._aliased += size
        if self._aliased > MAX_REQUEST_BYTES:
            raise _refuse(event, f"aliases expand to more than {MAX_REQUEST_BYTES >> 20} MiB")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise _refuse(key, "a key must be text")
            if key.value in own:
                raise _refuse(key, f"the key {key.value!r} appears twice")
            self._written += len(key.value)
            value = self._value(next(self._events), depth)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _refuse(key, "<< merges mappings only")
                merged = source | merged
        return merged | own
