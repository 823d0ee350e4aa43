"""Reads a response of Anthropic or OpenAI, as an object or a dict, importing neither."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from loopledger.producers import values
from loopledger.producers.log import warn
from loopledger.schemas.events import Usage


class Reply(NamedTuple):
    model: str | None
    stop_reason: str | None
    usage: Usage | None
    text: str | None


def _get(value: Any, *path: str) -> Any:
    with suppress(Exception):
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
        return value
    return None


def _count(usage: Any, *paths: str) -> int | None:
    """The first of these that is a valid count."""
    for path in paths:
        count = values.number(_get(usage, *path.split(".")))
        if count is not None and 0 <= count <= 2**50:
            return int(count)
    return None


def read_usage(usage: Any) -> Usage | None:
    """Usage in our form or a provider's. In the result, `input_tokens` includes the cached ones."""
    if usage is None:
        return None
    prompt = _count(usage, "input_tokens", "prompt_tokens")
    # Anthropic alone counts cached tokens beside the input, and not within it.
    beside = (_count(usage, "cache_read_input_tokens") or 0) + (
        _count(usage, "cache_creation_input_tokens") or 0
    )
    counts = Usage(
        input_tokens=None if prompt is None else prompt + beside,
        output_tokens=_count(usage, "output_tokens", "completion_tokens"),
        cache_read_tokens=_count(
            usage,
            "cache_read_tokens",
            "cache_read_input_tokens",
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
        ),
        cache_write_tokens=_count(
            usage,
            "cache_write_tokens",
            "cache_creation_input_tokens",
            "prompt_tokens_details.cache_write_tokens",
            "input_tokens_details.cache_write_tokens",
        ),
        cache_write_1h_tokens=_count(
            usage, "cache_write_1h_tokens", "cache_creation.ephemeral_1h_input_tokens"
        ),
    )
    if counts == Usage():
        warn("usage holds no token counts, such as input_tokens, so it was left out.")
        return None
    return counts


def add_usage(first: Usage | None, second: Usage | None) -> Usage | None:
    if first is None or second is None:
        return first or second
    pairs = ((getattr(first, field), getattr(second, field)) for field in Usage.__struct_fields__)
    return Usage(*(None if a is None and b is None else (a or 0) + (b or 0) for a, b in pairs))


def read_reply(response: Any) -> Reply:
    """Takes a Message, a ChatCompletion or a Response. Of several choices, the first counts."""
    if choices := _get(response, "choices"):
        message = _get(choices[0], "message")
        stop_reason = _get(choices[0], "finish_reason")
        parts = [{"text": _get(message, "content"), "refusal": _get(message, "refusal")}]
    elif items := _get(response, "output"):
        stop_reason = None
        parts = [part for item in items if _get(item, "type") == "message" for part in _get(item, "content")]
    else:
        stop_reason = _get(response, "stop_reason")
        content = _get(response, "content") or []
        parts = [{"text": content}] if isinstance(content, str) else content
    if any(_get(part, "refusal") for part in parts):
        stop_reason = "refusal"
    texts = (_get(part, "text") or _get(part, "refusal") for part in parts)
    return Reply(
        model=_get(response, "model"),
        stop_reason=stop_reason or _get(response, "incomplete_details", "reason") or _get(response, "status"),
        usage=read_usage(_get(response, "usage")),
        text="".join(text for text in texts if isinstance(text, str)) or None,
    )
