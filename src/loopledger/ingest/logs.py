"""Transcripts that hold a message a line, from one session or from many that interleave."""

import pickle
import sqlite3
from collections.abc import Iterator

from loopledger.ingest.conversations import Conversation
from loopledger.ingest.items import Item, ReadOptions, Rejection
from loopledger.ingest.messages import Message, read_message
from loopledger.ingest.records import Record
from loopledger.ingest.transcripts import RUN_IDS
from loopledger.ingest.values import content_id, optional_id

MAX_SESSION_BYTES = 128 * 2**20

# A session is its id, or the number of its array if it has none. A line that comes again is left out.
_TABLE = "CREATE TABLE lines (session, line_id, place, agent_id, digest, message, UNIQUE (session, line_id))"
_SESSIONS = """
    SELECT session, place, agent_id, sum(length(message)), min(rowid) AS first
    FROM lines GROUP BY session ORDER BY first"""


class Log:
    """Gathers single messages into runs.

    Only the file's end shows that a session is whole, so until then they wait in a temporary database.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._lines = sqlite3.connect("")  # on disk, under no name, and gone with the process
        self._lines.execute(_TABLE)
        self._session: str | int = 0
        self._array = 0

    def add(self, record: Record) -> None:
        """Raises ValueError with the cause."""
        if record.array != self._array:
            self._session = self._array = record.array
        self._session = optional_id(record.value, *RUN_IDS) or self._session
        message = read_message(record.value)
        agent_id = optional_id(record.value, "agentId")
        digest = content_id(record.value) if isinstance(self._session, int) else ""
        row = self._session, message.line_id, record.place, agent_id, digest, pickle.dumps(message)
        self._lines.execute("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, ?, ?, ?)", row)

    def drafts(self) -> Iterator[Item]:
        for session, place, agent_id, size, _ in self._lines.execute(_SESSIONS):
            if size > MAX_SESSION_BYTES:
                reason = f"the session that starts here is larger than {MAX_SESSION_BYTES >> 20} MiB"
                yield Rejection(place, f"{reason}: give each conversation a session_id of its own", "")
            else:
                yield self._conversation(session, agent_id).draft(place, size, self._options)

    def _conversation(self, session: str | int, agent_id: str | None) -> Conversation:
        query = "SELECT digest, message FROM lines WHERE session = ? ORDER BY rowid"
        rows = self._lines.execute(query, [session]).fetchall()
        messages: list[Message] = [pickle.loads(message) for _, message in rows]
        if isinstance(session, str):
            run_id = session
        else:
            run_id = content_id([digest for digest, _ in rows], {}, dict(self._options.labels))
        if all(message.sidechain for message in messages):
            # A subagent's own file names its parent's session, but not the turn that it served.
            run_id = f"{run_id[:500]}/{(agent_id or messages[0].line_id or 'agent')[:500]}"
            for message in messages:
                message.sidechain = False
        return Conversation(run_id, messages, can_grow=isinstance(session, str))

    def close(self) -> None:
        self._lines.close()
