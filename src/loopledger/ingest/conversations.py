"""A conversation's events: a user's turn is an iteration, a reply a step, an answered call an effect."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any, NamedTuple

from loopledger.ingest.items import Draft, ReadOptions, Rejection
from loopledger.ingest.messages import Call, Message, Result
from loopledger.schemas.cases import Expected
from loopledger.schemas.events import (
    EffectCommitted,
    Event,
    IterationFinished,
    IterationStarted,
    RunFinished,
    RunStarted,
    ScoreRecorded,
    Status,
    StepFinished,
    StepStarted,
)

TICK = timedelta(microseconds=1)
MAX_PARTS = 100_000
TOO_MANY_PARTS = f"the conversation has more than {MAX_PARTS:,} messages, calls and results"
MAX_UNANSWERED = 1000  # the latest calls among which a result is looked up


@dataclass
class Conversation:
    run_id: str
    messages: list[Message] = field(default_factory=list)
    can_grow: bool = False  # the id is the file's own, so a longer version may be imported later
    case_id: str | None = None
    expected: Expected | None = None
    status: Status | None = None
    verdict: dict[str, Any] | None = None  # the fields of a score of the whole run

    def draft(self, place: str, size: int, options: ReadOptions) -> Draft | Rejection:
        if sum(1 + len(message.calls) + len(message.results) for message in self.messages) > MAX_PARTS:
            return Rejection(place, TOO_MANY_PARTS, "")
        return Draft(self.run_id, place, lambda time: list(_Builder(self, options, time).events()), size)


class _Entry(NamedTuple):
    message: Message
    time: datetime
    mark: str  # names the message within its run
    asked: datetime | None  # when the message that it follows was really written


def _entries(messages: Sequence[Message], start: datetime) -> Iterator[_Entry]:
    written: dict[str | None, datetime | None] = {}
    previous: Message | None = None
    time, stamp = start, None
    for position, message in enumerate(messages, 1):
        # Logs count milliseconds or seconds, so a tie needs breaking to keep the order.
        if message.time is None or message.time == stamp:
            time += 2 * TICK
        else:
            time = stamp = message.time
        asked = written.get(message.parent_id, previous.time if previous else None)
        yield _Entry(message, time, message.line_id or str(position), asked)
        if message.line_id:
            written[message.line_id] = message.time
        previous = message


def _is_said(message: Message) -> bool:
    return message.role not in ("system", "context")


def _opens_turn(entry: _Entry) -> bool:
    return entry.message.role == "user" and not entry.message.sidechain


def _turns(entries: Sequence[_Entry]) -> list[list[_Entry]]:
    """What precedes the user's first turn, such as a greeting, belongs to that turn."""
    starts = [0, *[index for index, entry in enumerate(entries) if _opens_turn(entry)][1:]]
    turns = [list(entries[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]
    return [turn for turn in turns if turn]


def _text(lines: Sequence[_Entry]) -> str:
    texts = [line.message.text for line in lines if line.message.text]
    # Some logs write each part of a streamed reply once, and others the whole reply so far.
    following = [*texts[1:], ""]
    return "\n".join(
        text for text, after in zip(texts, following, strict=False) if not after.startswith(text)
    )


class _Builder:
    def __init__(self, conversation: Conversation, options: ReadOptions, given: datetime) -> None:
        self._conversation = conversation
        self._options = options
        self._start = next((message.time for message in conversation.messages if message.time), given)
        self._seq: Counter[tuple[str, str]] = Counter()
        self._unanswered: deque[tuple[Call, str]] = deque(maxlen=MAX_UNANSWERED)  # with their steps
        self._iteration_id = ""

    def _header(self, time: datetime, writer: str = "") -> dict[str, Any]:
        """What a longer log may supersede gets a writer of its own, so that it never conflicts."""
        writer = writer[-200:] if self._conversation.can_grow else ""
        seq = self._seq[self._iteration_id, writer]
        self._seq[self._iteration_id, writer] += 1
        return {
            "project": self._options.project,
            "run_id": self._conversation.run_id,
            "iteration_id": self._iteration_id,
            "writer": writer,
            "seq": seq,
            "time": time,
        }

    def events(self) -> Iterator[Event]:
        run = self._conversation
        entries = [entry for entry in _entries(run.messages, self._start) if _is_said(entry.message)]
        start = entries[0].time if entries else self._start
        labels = dict(self._options.labels) or None
        yield RunStarted(**self._header(start), case_id=run.case_id, labels=labels, expected=run.expected)
        turns = _turns(entries)
        for number, turn in enumerate(turns, 1):
            yield from self._iteration(turn, number)
        self._iteration_id = ""
        end = max((entry.time for entry in entries), default=start) + TICK
        last = entries[-1].mark if entries else ""
        yield RunFinished(**self._header(end, f"end {last}"), status=run.status, iterations=len(turns))
        if run.verdict:
            yield ScoreRecorded(project=self._options.project, run_id=run.run_id, time=end, **run.verdict)

    def _iteration(self, turn: list[_Entry], number: int) -> Iterator[Event]:
        asked = next((entry.message for entry in turn if _opens_turn(entry)), None)
        self._iteration_id = turn[0].message.line_id or str(number)
        question: Any = asked.text if asked else None
        if asked and asked.attachments:
            question = "\n".join([question, *(f"[{kind}]" for kind in asked.attachments)]).strip()
        yield IterationStarted(**self._header(turn[0].time), input=question)
        if number == 1:
            yield from self._instructions(turn[0].time)
        replies: dict[str, list[_Entry]] = {}
        for entry in turn:
            if entry.message.role == "assistant":
                replies.setdefault(entry.message.reply_id or entry.mark, []).append(entry)
        asked_for: set[tuple[str, str]] = set()
        for entry in turn:
            step_id = entry.message.reply_id or entry.mark
            if entry.message.role == "assistant" and entry is replies[step_id][-1]:
                yield from self._model_call(step_id, replies[step_id])
            calls = [call for call in entry.message.calls if (step_id, call.call_id) not in asked_for]
            asked_for.update((step_id, call.call_id) for call in calls if call.call_id)
            self._unanswered += [(call, step_id) for call in calls]
            for index, result in enumerate(entry.message.results):
                yield self._effect(result, entry, index)
        yield self._finish(turn, replies)

    def _instructions(self, time: datetime) -> Iterator[Event]:
        """A step of its own, since only a `step_started` has an input, and it would invent a duration."""
        opening = takewhile(lambda message: not _is_said(message), self._conversation.messages)
        if text := "\n".join(m.text for m in opening if m.role == "system" and m.text):
            header = self._header(time, "instructions")
            yield StepFinished(
                **header, step_id="instructions", stage="instructions", name="system prompt", output=text
            )

    def _model_call(self, step_id: str, lines: list[_Entry]) -> Iterator[Event]:
        first, last = lines[0], lines[-1]
        step: dict[str, Any] = {"step_id": step_id, "stage": "model", "name": "reply"}
        if first.message.sidechain:
            step["name"] = "subagent reply"
        if first.asked and first.message.time and first.asked < first.message.time:
            yield StepStarted(**self._header(first.asked, f"start {first.mark}"), **step)
        output: dict[str, Any] = {"text": _text(lines)}
        calls = {repr(call): call._asdict() for line in lines for call in line.message.calls}
        if calls:
            output["tool_calls"] = list(calls.values())
        failed = last.message.failed
        yield StepFinished(
            **self._header(last.time, last.mark),
            **step,
            status="error" if failed else "ok",
            output=None if failed else output,
            error=last.message.text if failed else None,
            model=None if failed else last.message.model,
            stop_reason=last.message.stop_reason,
            usage=next((line.message.usage for line in reversed(lines) if line.message.usage), None),
        )

    def _take_call(self, result: Result) -> tuple[Call, str] | None:
        """Ids are reused and may be missing: a result answers the first match in the latest reply."""
        found = None
        for call, step_id in reversed(self._unanswered):
            if found and step_id != found[1]:
                break
            by_id = result.call_id and call.call_id
            if call.call_id == result.call_id if by_id else result.tool in (None, call.tool):
                found = call, step_id
        if found:
            self._unanswered.remove(found)
        return found

    def _effect(self, result: Result, entry: _Entry, index: int) -> Event:
        header = self._header(entry.time, f"result {entry.mark}")
        taken = self._take_call(result)
        if taken is None:
            # Without its call there are no arguments for a gate to check, so it is kept as a step.
            return StepFinished(
                **header,
                step_id=f"result {entry.mark[-200:]} {index}",
                stage="tools",
                name=result.tool or "result without a call",
                status="error" if result.is_error else "ok",
                output=result.content,
            )
        call, step_id = taken
        return EffectCommitted(
            **header,
            tool=call.tool,
            arguments=call.arguments,
            stage="tools",
            step_id=step_id,
            call_id=call.call_id,
            result=result.content,
            is_error=result.is_error,
        )

    def _finish(self, turn: list[_Entry], replies: dict[str, list[_Entry]]) -> Event:
        last = next((entry for entry in reversed(turn) if not entry.message.sidechain), turn[-1])
        message = last.message
        status: Status | None = "cancelled" if message.role == "interruption" else None
        output = None
        if message.failed:
            status = "error"
        elif message.role == "assistant" and len(message.calls) <= len(message.results):
            status, output = "ok", _text(replies[message.reply_id or last.mark])
        end = max(entry.time for entry in turn) + TICK
        if not any(entry.message.time for entry in turn):
            end = min(end, turn[0].time + 999 * TICK)  # A millisecond would pass for a latency.
        return IterationFinished(
            **self._header(end, f"end {turn[-1].mark:0>8}"),
            status=status,
            output=output,
            error=message.text if message.failed else None,
            assumed=self._conversation.can_grow or not all(entry.message.time for entry in turn),
        )
