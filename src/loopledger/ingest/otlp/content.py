"""What spans carry as text or as flattened attributes: JSON, messages, documents and arguments."""

import ast
import re
from contextlib import suppress
from typing import Any

import msgspec

from loopledger.ingest.records import parse_json
from loopledger.ingest.values import content_id

USER = ("user", "human")
ASSISTANT = ("assistant", "ai", "model")

_SMALL_CHARS = 2**16
_PRINTED_CALL = re.compile(r"tool_name='[^']*' arguments=(\{.{0,65536}\})", re.DOTALL)


def parsed(value: Any, starts: tuple[str, ...] = ("{", "[")) -> Any:
    """Attributes cannot nest in most SDKs, so a structure comes as JSON text."""
    if type(value) is str and value.startswith(starts):
        if len(value) > _SMALL_CHARS and value.count("{") + value.count("[") > len(value) / 5:
            return value  # little but brackets, which parsed would take thirty times their size
        try:
            return parse_json(value)
        except ValueError:
            pass
    return value


def unflattened(leaves: list[tuple[tuple[str, ...], Any]]) -> Any:
    """The structure that has these values at these paths. Numbers in a path are positions in a list."""
    if ends := [value for path, value in leaves if not path]:
        return ends[0]
    branches: dict[str, list[tuple[tuple[str, ...], Any]]] = {}
    for path, value in leaves:
        branches.setdefault(path[0], []).append((path[1:], value))
    if all(map(str.isdecimal, branches)):
        return [unflattened(branches[key]) for key in sorted(branches, key=lambda key: (len(key), key))]
    return {key: unflattened(branch) for key, branch in branches.items()}


def arguments(value: Any) -> Any:
    """A tool's arguments, without what a framework wrapped them in."""
    match value:
        case {"calling": str(call), "tool_string": _} if printed := _PRINTED_CALL.fullmatch(call):
            with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
                return parse_json(msgspec.json.encode(ast.literal_eval(printed[1])).decode())
        case {"args": [], "kwargs": dict(named)}:
            return named
    return value


def retrieved(documents: list[Any], target: str | None) -> dict[str, Any]:
    """A step's output, in the form that the ranking evaluators read."""
    ids = list(map(_document_id, documents))
    return {"ranked": {target: ids} if target else ids, "documents": documents}


def _document_id(document: Any) -> str:
    if type(document) is not dict:
        return str(document)
    metadata = parsed(document.get("metadata"))
    named = metadata if type(metadata) is dict else {}
    for name in (document.get("id"), document.get("document.id"), named.get("id"), named.get("source")):
        if name not in (None, ""):
            return str(name)
    return content_id(document.get("content"))


def said(value: Any, roles: tuple[str, ...]) -> Any:
    """The last thing that one of `roles` said, if `value` holds messages. Otherwise `value`."""
    if type(value) is str:
        return value
    match value:
        case {"messages": list(messages)} | {"contents": list(messages)} | list(messages):
            pass
        case {"content": {"role": _} as message} | ({"role": _, "content": _} as message):
            messages = [message]
        case {"prompt": str(prompt)} if value.keys() <= {"prompt", "system"}:
            return prompt
        case _:
            return value
    for message in reversed(messages):
        if type(message) is dict and message.get("role") in roles and (text := _text(message)):
            return parsed(text)
    return value


def _text(message: dict[str, Any]) -> str:
    parts = message.get("content") or message.get("parts") or message.get("contents")
    if type(parts) is not list:
        return parts if type(parts) is str else ""
    texts = (
        part.get("text") or part.get("content")
        for part in parts
        if type(part) is dict and str(part.get("type", "text")).endswith("text") and not part.get("thought")
    )
    return "\n".join(text for text in texts if type(text) is str)
