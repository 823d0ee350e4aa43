"""Appends to the event log, for every path in: files, HTTP and Kafka."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import count

from msgspec import Raw, Struct, json
from xxhash import xxh3_64_intdigest

from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import Checked
from loopledger.ledger.store import Store, literal, now_us
from loopledger.schemas.events import EPOCH, Event, RunKey, ScoreRecorded

_COLUMNS = (
    "project",
    "run_id",
    "iteration_id",
    "writer",
    "seq",
    "hash",
    "type",
    "time",
    "received_us",
    "body",
)


class Entry(Struct, array_like=True, gc=False):
    """An event as the log holds it."""

    hash: int
    received_us: int
    event: Event


class Written(Struct):
    """What one insert made durable. Handing it to the runner saves reading it back."""

    received_us: int
    runs: dict[RunKey, list[Entry]]
    erased: int = 0  # events dropped because their run has a tombstone


class Tombstones:
    """The runs that were erased, and must not come back."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._count = 0
        self._keys: frozenset[RunKey] = frozenset()

    def current(self) -> frozenset[RunKey]:
        if (rows := self._store.value("SELECT count() FROM erased")) != self._count:
            self._keys = frozenset(self._store.typed("SELECT project, run_id FROM erased", RunKey))
            self._count = rows
        return self._keys


class Writer:
    """Each call returns once its rows are on disk, and can be repeated without counting twice."""

    def __init__(self, store: Store, clock: Callable[[], int] = now_us) -> None:
        self.store = store
        self.tombstones = Tombstones(store)
        self._clock = clock

    def append(self, checked: Checked) -> Written:
        """Store the good events. The rejections are `reject`'s."""
        erased = self.tombstones.current()
        received = self._clock()
        runs: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        rows = []
        for event, body in zip(checked.events, checked.bodies, strict=True):
            key = project, run_id = event.project, event.run_id
            if erased and key in erased:
                continue
            is_verdict = type(event) is ScoreRecorded
            digest = xxh3_64_intdigest(_canonical(body) if is_verdict else body)
            runs[key].append(Entry(digest, received, event))
            seq = -1 if is_verdict else event.seq
            tag = event.__struct_config__.tag
            rows.append(
                (
                    project,
                    run_id,
                    event.iteration_id,
                    event.writer,
                    seq,
                    digest,
                    tag,
                    event.time,
                    received,
                    Raw(body),
                )
            )
        self.store.insert("event_log", _COLUMNS, rows)
        by_key = {RunKey(*key): entries for key, entries in runs.items()}
        return Written(received, by_key, len(checked.events) - len(rows))

    def reject(self, project: str, origin: str, rejections: Iterable[Rejection]) -> None:
        """Keep why input was refused. The caller has masked it."""
        received = self._clock()
        rows = [(project, origin, *rejection, received) for rejection in rejections]
        self.store.insert(
            "rejected_log", ("project", "origin", "place", "reason", "input", "received_us"), rows
        )

    def first_seen(self, project: str, keys: Sequence[str]) -> list[datetime]:
        """The time of each key's first import. New keys get the present, in the order given."""
        hashes = [xxh3_64_intdigest(f"{project}\0{key}".encode(errors="replace")) for key in keys]
        query = f"SELECT key, min(time_us) FROM first_seen WHERE key IN {literal(hashes)} GROUP BY key"
        known = dict(self.store.typed(query, tuple[int, int]))
        unseen = [key for key in dict.fromkeys(hashes) if key not in known]
        if unseen:
            self.store.insert("first_seen", ("key", "time_us"), list(zip(unseen, count(self._clock()))))
            known = dict(self.store.typed(query, tuple[int, int]))  # another import may have come first
        return [EPOCH + timedelta(microseconds=known[key]) for key in hashes]


def _canonical(body: bytes) -> bytes:
    """A verdict's identity is its content, however its JSON is spaced and ordered."""
    try:
        return json.encode(json.decode(body), order="sorted")
    except ValueError:  # a number out of range, in a field that nothing reads
        return body
