"""The rows that the views read: one per iteration and run, with its current scores."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from loopledger.ledger.reads import of_runs
from loopledger.ledger.store import Store
from loopledger.schemas.events import Usage
from loopledger.schemas.iterations import Effect, Step
from loopledger.schemas.scores import StoredScore

_encode = msgspec.json.Encoder().encode
_NO_USAGE = Usage()

# A stage's name, then the mean and the lowest of its quality scores, then whether one is a hard fail.
StageRow = tuple[str, float | None, float | None, bool | None]


class SubjectRow(msgspec.Struct, array_like=True, gc=False):
    """The columns of `subjects`, which the migration explains."""

    project: str
    run_id: str
    iteration_id: str
    time: datetime
    state: str
    number: int = 0
    kind: str = ""
    case_id: str = ""
    labels: dict[str, str] = {}
    status: str = ""
    assumed: bool = False
    through_stage: str = ""
    duration_ms: float | None = None
    events: int = 0
    conflicts: int = 0
    arrived_us: int = 0
    abandoned_us: int = 0
    activation: int = 0
    owed: Sequence[str] = ()
    passed: bool | None = None
    hard_fails: int = 0
    unscored: int = 0
    first_failing_stage: str = ""
    triage: str = ""
    triage_evidence: str = ""
    stages: Sequence[StageRow] = ()
    composites: Sequence[tuple[str, float | None]] = ()
    scores: Sequence[StoredScore] = ()
    verdicts: Sequence[StoredScore] = ()
    steps: Sequence[tuple[Any, ...]] = ()
    effects: Sequence[tuple[Any, ...]] = ()


def step_row(step: Step) -> tuple[Any, ...]:
    usage = step.usage or _NO_USAGE
    return (
        step.step_id,
        step.time,
        step.stage,
        step.name,
        step.parent or "",
        step.status,
        step.model or step.served_model or "",
        step.served_model or "",
        step.stop_reason or "",
        step.error or "",
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
        step.cost_usd,
        step.duration_ms,
    )


def effect_row(effect: Effect) -> tuple[Any, ...]:
    result = effect.result
    if not isinstance(result, str):
        result = "" if result is None else _encode(result).decode()
    arguments = _encode(effect.arguments).decode()
    return (
        effect.time,
        effect.stage,
        effect.step_id,
        effect.call_id,
        effect.tool,
        arguments,
        result,
        effect.is_error,
    )


def revision(activation: int, events: int, evaluations: int, every_evaluator: bool) -> int:
    """Logs only grow, so of two rows for one subject the better-informed wins, whichever is written last."""
    return (
        (activation << 48)
        + (min(events, 2**26 - 1) << 22)
        + (min(evaluations, 2**21 - 1) << 1)
        + every_evaluator
    )


class Standing(NamedTuple):
    """What is known of a row that is already there."""

    fingerprint: int
    events: int


def read_standing(store: Store, project: str, run_ids: Collection[str]) -> dict[str, dict[str, Standing]]:
    """By run, then by iteration id."""
    standing: dict[str, dict[str, Standing]] = defaultdict(dict)
    if run_ids:
        query = (
            "SELECT run_id, iteration_id, fingerprint, events FROM subjects FINAL "
            f"WHERE {of_runs(project, run_ids)} AND state != 'removed'"
        )
        for run_id, iteration_id, fingerprint, events in store.rows(query):
            standing[run_id][iteration_id] = Standing(fingerprint, events)
    return standing


def changed_lines(rows: list[SubjectRow], revision: int, standing: dict[str, Standing]) -> list[bytes]:
    """What to insert so that one run has exactly `rows`."""
    if standing:
        run = rows[0]
        gone = standing.keys() - {row.iteration_id for row in rows}
        rows = rows + [SubjectRow(run.project, run.run_id, name, run.time, "removed") for name in gone]
    lines = []
    for row in rows:
        encoded = _encode(row)
        fingerprint = xxh3_64_intdigest(encoded)
        before = standing.get(row.iteration_id)
        if before is None or before.fingerprint != fingerprint:
            lines.append(b"[%d,%d,%b" % (revision, fingerprint, encoded[1:]))
    return lines


_COLUMNS = [
    f"plain_{name}" if name in ("scores", "steps") else name
    for name in ("revision", "fingerprint", *SubjectRow.__struct_fields__)
]


def write_lines(store: Store, lines: list[bytes]) -> None:
    if lines:
        store.insert_lines("subjects", _COLUMNS, b"\n".join(lines))
