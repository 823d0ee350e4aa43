"""The events of one iteration, or a run's own: one per identity, in order, and whether any is missing."""

from collections import Counter
from datetime import datetime
from itertools import repeat

from msgspec import structs

from loopledger.schemas.events import Event, IterationStarted, RunStarted, ScoreRecorded


class Stream:
    __slots__ = ("arrived", "conflicts", "events", "numbered_verdicts")

    def __init__(self) -> None:
        self.events: dict[tuple[str, int], Event] = {}
        self.numbered_verdicts: list[ScoreRecorded] = []
        self.arrived = 0
        self.conflicts = 0

    def add_rival(self, identity: tuple[str, int], event: Event) -> None:
        """Another event with an identity that is taken. The first, which has the lowest hash, counts."""
        winner = self.events[identity]
        if winner != event:
            if merged := _with_more_labels(winner, event):
                self.events[identity] = merged
            else:
                self.conflicts += 1

    def in_order(self) -> list[Event]:
        identities = sorted(self.events)
        events = list(map(self.events.__getitem__, identities))
        if not events or identities[0][0] == identities[-1][0]:
            return events
        # Writers interleave by time, yet each keeps its own order even if its clock stepped back.
        latest: dict[str, datetime] = {}
        moments = []
        for event in events:
            latest[event.writer] = max(event.time, latest.get(event.writer, event.time))
            moments.append(latest[event.writer])
        return [events[index] for index in sorted(range(len(events)), key=moments.__getitem__)]

    def is_whole(self, finish: Event) -> bool:
        """The finishing writer's `seq` has no gap up to the finish, and no other writer's has any."""
        writer, last = finish.writer, finish.seq or 0
        if len(self.events) == last + 1 and self.events.keys() == set(zip(repeat(writer), range(last + 1))):
            return True  # one writer and no gap, as is usual
        taken = {(name, seq) for name, seq in self.events if name != writer or seq <= last}
        # A producer may number its verdicts along with the rest. One that came later numbers its own.
        for verdict in self.numbered_verdicts:
            if (
                verdict.writer == writer
                and verdict.seq
                and verdict.seq < last
                and verdict.time <= finish.time
            ):
                taken.add((writer, verdict.seq))
        counts = Counter([name for name, _ in taken])
        return all(seq < counts[name] for name, seq in taken)


def _with_more_labels(winner: Event, other: Event) -> Event | None:
    """The two as one, if they differ only in labels that one lacks, as after `import --label`."""
    if isinstance(winner, RunStarted | IterationStarted) and isinstance(other, RunStarted | IterationStarted):
        ours, theirs = winner.labels or {}, other.labels or {}
        if structs.replace(winner, labels=theirs | ours) == structs.replace(other, labels=ours | theirs):
            return structs.replace(winner, labels=ours | theirs)
    return None
