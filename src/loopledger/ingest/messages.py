"""One message of a transcript, whether OpenAI or Anthropic shaped it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from loopledger.ingest.records import parse_json
from loopledger.ingest.values import identifier, moment, optional_id
from loopledger.schemas.events import Usage

_ROLES = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
    "system": "system",
    "developer": "system",
}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")


class Call(NamedTuple):
    call_id: str | None
    tool: str
    arguments: Any


class Result(NamedTuple):
    call_id: str | None
    tool: str | None
    content: Any
    is_error: bool


@dataclass
class Message:
    role: str  # user, assistant, tool, system, interruption, or context that a runtime added
    text: str = ""
    attachments: list[str] = field(default_factory=list)  # the types of the parts that are not text
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    time: datetime | None = None
    line_id: str | None = None  # a log's id for the line
    parent_id: str | None = None
    reply_id: str | None = None  # the same on each line of a streamed reply
    sidechain: bool = False  # a subagent's
    failed: bool = False
    model: str | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


def message_body(value: Any) -> dict[str, Any] | None:
    """The message in a bare message, a log line, a completion or an item of the Responses API."""
    match value:
        case {"message": {"role": _} as body}:
            return dict(body)
        case {"role": _}:
            return dict(value)
        case {"choices": [{"message": {"role": _} as body} as choice, *_]}:
            return {**value, "stop_reason": choice.get("finish_reason"), **body}
        case {"type": "function_call", "name": _}:
            return {"role": "assistant", "tool_calls": [{**value, "id": value.get("call_id")}]}
        case {"type": "function_call_output"}:
            return {"role": "tool", "tool_call_id": value.get("call_id"), "content": value.get("output")}
        case {"type": "reasoning"}:
            return {"role": "system"}
    return None


def read_message(value: Any) -> Message:
    """Raises ValueError with the cause."""
    body = message_body(value)
    if body is None:
        raise ValueError("a message needs a role")
    role = _ROLES.get(str(body["role"]).strip().lower())
    if role is None:
        raise ValueError(f"the role {body['role']!r:.60} is not user, assistant, tool or system")
    time = value.get("timestamp") or value.get("created_at") or value.get("created")
    message = Message(
        role,
        time=moment(time) if time else None,
        line_id=optional_id(value, "uuid"),
        parent_id=optional_id(value, "parentUuid"),
        sidechain=value.get("isSidechain") is True,
    )
    if role == "tool":
        call_id, content = optional_id(body, "tool_call_id"), _result_content(body.get("content"))
        failed = body.get("is_error") is True or body.get("status") == "error"
        message.results.append(Result(call_id, optional_id(body, "name"), content, failed))
        return message
    _read_content(message, body.get("content") or body.get("refusal"))
    if role == "assistant":
        _read_reply(message, body)
        message.failed = value.get("isApiErrorMessage") is True
        if message.model == "<synthetic>" and not message.failed:
            message.role = "context"
    elif role == "user":
        message.role = _user_role(message, value)
    return message


def _user_role(message: Message, line: dict[str, Any]) -> str:
    """Much that is sent in the user's role is no turn of the user's."""
    if message.results:
        return "tool"
    if message.text.startswith("[Request interrupted by user"):
        return "interruption"
    if line.get("isMeta") or line.get("isCompactSummary") or message.text.startswith("<local-command-"):
        return "context"
    return "user"


def _read_content(message: Message, content: Any) -> None:
    texts = []
    for part in content if isinstance(content, list) else [] if content is None else [content]:
        if isinstance(part, str):
            texts.append(part)
            continue
        kind = str(part.get("type", "")) if isinstance(part, dict) else ""
        if not kind:
            texts.append(msgspec.json.encode(part).decode())
        elif kind in _TEXT_PARTS:
            texts.append(str(part.get("text") or part.get("refusal") or ""))
        elif kind.endswith("tool_use"):
            tool = identifier(part.get("name"), "a tool's name")
            message.calls.append(Call(optional_id(part, "id"), tool, part.get("input", {})))
        elif kind.endswith("tool_result"):
            result = _result_content(part.get("content"))
            failed = part.get("is_error") is True or (
                isinstance(result, dict) and str(result.get("type")).endswith("_error")
            )
            message.results.append(Result(optional_id(part, "tool_use_id"), None, result, failed))
        else:
            message.attachments.append(kind)
    message.text = "\n".join(texts)


def _result_content(content: Any) -> Any:
    if isinstance(content, list) and content:
        texts = [part.get("text") for part in content if isinstance(part, dict)]
        if len(texts) == len(content) and all(isinstance(text, str) for text in texts):
            return "\n".join(map(str, texts))
    return content


def _read_reply(message: Message, body: dict[str, Any]) -> None:
    calls = body.get("tool_calls") or ([body["function_call"]] if body.get("function_call") else [])
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ValueError("tool_calls must be a list of objects")
    message.calls += map(_call, calls)
    message.reply_id = optional_id(body, "id")
    message.model = optional_id(body, "model")
    message.stop_reason = optional_id(body, "stop_reason", "finish_reason")
    if isinstance(body.get("usage"), dict):
        message.usage = _usage(body["usage"])


def _call(call: dict[str, Any]) -> Call:
    function = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
    if arguments in (None, ""):
        arguments = {}
    elif isinstance(arguments, str):
        with suppress(ValueError):  # Models do write broken JSON, and the call is still a fact.
            arguments = parse_json(arguments)
    return Call(optional_id(call, "id"), identifier(function.get("name"), "a tool's name"), arguments)


def _usage(usage: dict[str, Any]) -> Usage:
    def count(*paths: str) -> int | None:
        for path in paths:
            outer, _, key = path.rpartition(".")
            fields = usage.get(outer) if outer else usage
            if isinstance(fields, dict) and (tokens := fields.get(key)) is not None:
                if type(tokens) not in (int, float) or not 0 <= tokens < 2**50:
                    raise ValueError(f"usage.{path} must be a count of tokens, not {tokens!r:.60}")
                return int(tokens)
        return None

    read, written = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    total = count("prompt_tokens")
    # Anthropic's input_tokens leaves out the cached ones. OpenAI's counts include them.
    if total is None and (fresh := count("input_tokens")) is not None:
        total = fresh + (read or 0) + (written or 0)
    if read is None:
        read = count("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens")
    return Usage(
        input_tokens=total,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=count("output_tokens", "completion_tokens"),
        cache_write_1h_tokens=count("cache_creation.ephemeral_1h_input_tokens") or None,
    )
