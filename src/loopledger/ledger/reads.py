"""Reads the logs of given runs, and appends evaluations."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from loopledger.ledger.store import Store, literal
from loopledger.ledger.writer import Entry
from loopledger.schemas.scores import Evaluation

_EVALUATION = ("project", "run_id", "iteration_id", "evaluator", "version", "digest", "written_us", "scores")


def of_runs(project: str, run_ids: Collection[str]) -> str:
    return f"project = {literal(project)} AND run_id IN {literal(list(run_ids))}"


def _stored(project: str, run_ids: Collection[str], in_hand_us: Collection[int]) -> str:
    unseen = f"AND received_us NOT IN {literal(list(in_hand_us))}" if in_hand_us else ""
    return f"{of_runs(project, run_ids)} {unseen}"


def read_sizes(
    store: Store, project: str, run_ids: Collection[str], in_hand_us: Collection[int] = ()
) -> dict[str, int]:
    """The bytes that `read_entries` would give of each run that has any."""
    where = _stored(project, run_ids, in_hand_us)
    query = f"SELECT run_id, sum(length(body)) FROM event_log WHERE {where} GROUP BY run_id"
    return dict(store.typed(query, tuple[str, int]))


def read_entries(
    store: Store, project: str, run_ids: Collection[str], in_hand_us: Collection[int] = ()
) -> dict[str, list[Entry]]:
    """The events of each run, repeats included, apart from the inserts that the caller has in hand."""
    entries = defaultdict(list)
    if run_ids:
        line = "concat('[', toString(hash), ',', toString(received_us), ',', body, ']')"
        query = f"SELECT {line} FROM event_log PREWHERE {_stored(project, run_ids, in_hand_us)}"
        for entry in store.typed(query, Entry, "TabSeparatedRaw"):
            entries[entry.event.run_id].append(entry)
    return entries


def read_evaluations(
    store: Store, project: str, run_ids: Collection[str]
) -> dict[tuple[str, str], list[Evaluation]]:
    """By run and iteration id, in the order written."""
    evaluations = defaultdict(list)
    if run_ids:
        query = (
            f"SELECT {', '.join(_EVALUATION)} FROM score_log PREWHERE {of_runs(project, run_ids)} "
            "ORDER BY written_us, content "
            "LIMIT 1 BY run_id, iteration_id, evaluator, version, digest, content"  # as FINAL, but cheaper
        )
        for evaluation in store.typed(query, Evaluation):
            evaluations[evaluation.run_id, evaluation.iteration_id].append(evaluation)
    return evaluations


def append_evaluations(store: Store, evaluations: Sequence[Evaluation]) -> None:
    store.insert("score_log", _EVALUATION, evaluations)


def has_unsettled(store: Store) -> bool:
    """Some event arrived after the sweep's mark, and so may not be folded yet."""
    query = "SELECT 1 FROM event_log WHERE received_us >= (SELECT max(settled_us) FROM sweep_mark) LIMIT 1"
    return bool(store.rows(query))
