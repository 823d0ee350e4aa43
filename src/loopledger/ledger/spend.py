"""The judge's calls, and what processes that share a ledger tell each other about theirs."""

from collections.abc import Collection, Sequence
from itertools import count
from typing import NamedTuple
from uuid import uuid4

from msgspec import Struct

from loopledger.ledger.store import Store, literal

# A process that has not written for this long is taken for dead.
LEASE_SECONDS = 8
_ALIVE = f"written > now64(3) - INTERVAL {LEASE_SECONDS} SECOND"
_BATCH_LIFE_US = 25 * 3600 * 10**6


class Call(Struct, array_like=True, gc=False):
    """The columns of `judge_log`."""

    request: str
    call_id: str
    project: str
    run_id: str
    iteration_id: str
    evaluator: str
    version: str
    started_us: int
    model: str
    served_model: str = ""
    error: str = ""
    reply: str = ""
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = 0
    duration_ms: float | None = None
    batch_id: str = ""


class Batched(NamedTuple):
    """The columns of `judge_batch_log`."""

    request: str
    batch_id: str
    project: str
    run_id: str
    iteration_id: str
    evaluator: str
    version: str
    started_us: int
    model: str
    suites: tuple[str, ...]


def append_calls(store: Store, calls: Sequence[Call]) -> None:
    store.insert("judge_log", Call.__struct_fields__, calls)


def read_replies(store: Store, requests: Collection[str]) -> dict[str, str]:
    """The first good reply to each request that has had one."""
    query = f"""
        SELECT request, argMin(reply, (started_us, call_id)) FROM judge_log
        WHERE request IN {literal(list(requests))} AND error = '' GROUP BY request"""
    return dict(store.typed(query, tuple[str, str])) if requests else {}


def append_batched(store: Store, entries: Sequence[Batched]) -> None:
    store.insert("judge_batch_log", Batched._fields, entries)


def _uncollected(condition: str) -> str:
    return f"""FROM judge_batch_log FINAL WHERE {condition} AND (request, batch_id) NOT IN (
        SELECT request, batch_id FROM judge_log WHERE {condition} AND batch_id != '')"""


def read_pending(store: Store, project: str) -> list[Batched]:
    """Requests in batches whose results were never collected."""
    where = _uncollected(f"project = {literal(project)}")
    return store.typed(f"SELECT {', '.join(Batched._fields)} {where}", Batched)


class Others(NamedTuple):
    """What the other processes have of one budget."""

    claimed_usd: float
    may_give_back: bool  # a live one has set aside more than it has spent


class Holder:
    """One process among those that call the judge.

    ClickHouse has no transactions, so each writes what it wants and then reads what the others wrote. Of two
    that want the same, at least one sees the other, and backs off.
    """

    def __init__(self, store: Store) -> None:
        self.id = uuid4().hex
        self._store = store
        self._revisions = count(1)

    def claim_dollars(self, account: str, spent_usd: float, claimed_usd: float) -> None:
        row = (account, self.id, next(self._revisions), spent_usd, claimed_usd)
        self._store.insert(
            "judge_purses", ("account", "holder", "revision", "spent_usd", "claimed_usd"), [row]
        )

    def others_dollars(self, account: str) -> Others:
        query = f"""
            SELECT sum(claimed_usd), toBool(countIf(claimed_usd > spent_usd AND {_ALIVE}))
            FROM judge_purses FINAL WHERE account = {literal(account)} AND holder != {literal(self.id)}"""
        return self._store.typed(query, Others)[0]

    def claim_requests(self, requests: Collection[str]) -> None:
        """Replaces this holder's claim."""
        row = (self.id, next(self._revisions), list(requests))
        self._store.insert("judge_claims", ("holder", "revision", "requests"), [row])

    def others_requests(self, among: Collection[str], now_us: int) -> set[str]:
        """Those that another process is asking, or that wait in a batch."""
        wanted = f"request IN {literal(list(among))}"
        query = f"""
            SELECT request FROM judge_claims FINAL ARRAY JOIN requests AS request
            WHERE {wanted} AND {_ALIVE} AND holder != {literal(self.id)}
            UNION ALL SELECT request {_uncollected(f"{wanted} AND started_us > {now_us - _BATCH_LIFE_US}")}"""
        return {request for (request,) in self._store.rows(query)}
