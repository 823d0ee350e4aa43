"""Transcripts that hold a whole conversation in one JSON value."""

from typing import Any

from loopledger.ingest.conversations import MAX_PARTS, TOO_MANY_PARTS, Conversation
from loopledger.ingest.items import ReadOptions
from loopledger.ingest.messages import Message, message_body, read_message
from loopledger.ingest.values import content_id, optional_id

_MESSAGE_LISTS = ("messages", "conversation", "conversation_history", "history", "input")
RUN_IDS = ("run_id", "conversation_id", "session_id", "sessionId", "thread_id")


def messages_of(value: Any) -> list[Any] | None:
    """The messages, if the value is a whole conversation."""
    lists = [value.get(key) for key in _MESSAGE_LISTS] if isinstance(value, dict) else [value]
    return next((found for found in lists if isinstance(found, list) and any(map(message_body, found))), None)


def is_log_note(value: Any) -> bool:
    """Whether this is a log's line that holds no message, such as a summary or a file snapshot."""
    match value:
        case {"type": "user" | "assistant"}:
            return False
        case {"type": str(kind)}:
            ids = ("sessionId", "session_id", "uuid", "leafUuid", "messageId")
            return kind == "summary" or any(key in value for key in ids)
    return False


def read_messages(values: list[Any]) -> list[Message]:
    if len(values) > MAX_PARTS:
        raise ValueError(TOO_MANY_PARTS)
    messages = []
    for position, value in enumerate(values, 1):
        try:
            if message_body(value) or not is_log_note(value):
                messages.append(read_message(value))
        except ValueError as error:
            raise ValueError(f"message {position}: {error}") from None
    return messages


def read_conversation(value: Any, values: list[Any], options: ReadOptions) -> Conversation:
    """From a list of messages, or an object around one. Raises ValueError with the cause."""
    fields = {key: item for key, item in value.items() if item is not values} if value is not values else {}
    if message_body(fields.get("response")):
        values = [*values, fields["response"]]
    messages = read_messages(values)
    if fields.get("system"):
        messages.insert(0, read_message({"role": "system", "content": fields["system"]}))
    if isinstance(fields.get("model"), str):
        for message in messages:
            message.model = message.model or fields["model"]
    own_id = optional_id(fields, *RUN_IDS, "id")
    run_id = own_id or content_id([content_id(item) for item in values], fields, dict(options.labels))
    return Conversation(run_id, messages, can_grow=bool(own_id), case_id=optional_id(fields, "case_id"))
