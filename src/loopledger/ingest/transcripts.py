"""Transcripts: whole conversations, and logs that hold a message a line."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from loopledger.ingest.conversations import Conversation
from loopledger.ingest.items import Item, ReadOptions
from loopledger.ingest.messages import Message, message_body, read_message
from loopledger.ingest.records import Record
from loopledger.ingest.values import content_id, identifier

_MESSAGE_LISTS = ("messages", "conversation", "conversation_history", "history", "input")
_RUN_IDS = ("run_id", "conversation_id", "session_id", "sessionId", "thread_id")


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
    messages = []
    for position, value in enumerate(values, 1):
        try:
            if message_body(value) or not is_log_note(value):
                messages.append(read_message(value))
        except ValueError as error:
            raise ValueError(f"message {position}: {error}") from None
    return messages


def _own_id(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((identifier(fields[key], key) for key in keys if fields.get(key) not in (None, "")), None)


def read_conversation(value: Any, values: list[Any], options: ReadOptions) -> Conversation:
    """From a list of messages, or an object around one. Raises ValueError with the cause."""
    fields = {key: item for key, item in value.items() if item is not values} if value is not values else {}
    if message_body(fields.get("response")):
        values = [*values, fields["response"]]
    messages = read_messages(values)
    if isinstance(fields.get("model"), str):
        for message in messages:
            message.model = message.model or fields["model"]
    own_id = _own_id(fields, (*_RUN_IDS, "id"))
    run_id = own_id or content_id([content_id(item) for item in values], fields, dict(options.labels))
    return Conversation(run_id, messages, can_grow=bool(own_id), case_id=_own_id(fields, ("case_id",)))


@dataclass
class _Session:
    place: str
    agent_id: str | None
    messages: list[Message] = field(default_factory=list)
    content: list[str] = field(default_factory=list)
    line_ids: set[str] = field(default_factory=set)


class Log:
    """Gathers single messages into runs. Sessions may interleave, so all are held until `drafts`."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._sessions: dict[str | int, _Session] = {}
        self._current: str | int = 0
        self._array = 0

    def add(self, record: Record) -> None:
        message = read_message(record.value)
        if record.array != self._array:
            self._current = self._array = record.array
        self._current = _own_id(record.value, _RUN_IDS) or self._current
        if self._current not in self._sessions:
            self._sessions[self._current] = _Session(record.place, _own_id(record.value, ("agentId",)))
        session = self._sessions[self._current]
        if message.line_id in session.line_ids:
            return
        if message.line_id:
            session.line_ids.add(message.line_id)
        if isinstance(self._current, int):
            session.content.append(content_id(record.value))
        session.messages.append(message)

    def drafts(self) -> Iterator[Item]:
        for key, session in self._sessions.items():
            if isinstance(key, int):
                run_id = content_id(session.content, {}, dict(self._options.labels))
            else:
                run_id = key
            if all(message.sidechain for message in session.messages):
                # A subagent's own file names its parent's session, but not the turn that it served.
                run_id = (
                    f"{run_id[:500]}/{(session.agent_id or session.messages[0].line_id or 'agent')[:500]}"
                )
                for message in session.messages:
                    message.sidechain = False
            conversation = Conversation(run_id, session.messages, can_grow=isinstance(key, str))
            yield conversation.draft(session.place, self._options)
