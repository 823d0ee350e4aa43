"""How far the judge can be trusted: against people, against itself, and against its previous version."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from loopledger.analysis.calibration_statistics import Agreement, agreement, corrected_rate
from loopledger.analysis.cohort import RAN_TO_ITS_END, Cohort
from loopledger.analysis.intervals import RATE, Estimate, Moments, estimate
from loopledger.ledger.store import Store, literal
from loopledger.schemas.scores import HUMAN

MOST_PAIRS = 2000  # of the judge with itself, per suite
LEAST_LABELLED = 0.9  # of a draw: people who pass over rows do not do so at random
_RANDOM_ORDER = "cityHash64(project, run_id, iteration_id)"


class Labelled(Struct):
    """A current score, beside the latest human label of the same subject."""

    metric: str
    run_id: str
    iteration_id: str
    human: float
    judge: float
    floor: float | None
    ran_to_its_end: bool
    human_explanation: str
    judge_explanation: str


class Calibration(Struct):
    """Of one suite. In each agreement, the judge's current score is the second grader."""

    versions: list[str]
    human: Agreement | None
    itself: Agreement | None  # its first sample, against its second
    previous_version: Agreement | None
    disagreements: list[Labelled]  # the worst first
    hard_fail_rate: Estimate = Estimate()
    corrected_hard_fail_rate: Estimate | None = None
    why_not_corrected: str = ""


class Drawn(NamedTuple):
    run_id: str
    iteration_id: str
    metric: str


def _scored(cohort: Cohort, suites: Sequence[str]) -> str:
    chosen = f"AND metric IN {literal(list(suites))}" if suites else ""
    return f"{cohort.where} AND outcome = 'scored' {chosen}"


def calibrate(
    store: Store, cohort: Cohort, suites: Sequence[str] = (), *, worst: int = 5, all_random: bool = False
) -> dict[str, Calibration]:
    """Each judge suite, and any other metric with human labels. `all_random` vouches for those labels."""
    scored = _scored(cohort, suites)
    labelled = defaultdict(list)
    for row in _labelled(store, cohort, scored):
        labelled[row.metric].append(row)
    itself, previous = _pairs(store, _samples(scored)), _pairs(store, _versions(scored))
    versions = store.rows(f"""
        SELECT metric, arraySort(groupUniqArray(if(evaluator_version = '', source, evaluator_version)))
        FROM scores WHERE {scored} AND (layer = 'judge' OR has({literal(list(labelled))}, metric))
        GROUP BY metric ORDER BY metric""")
    found = {}
    for metric, made_by in versions:
        rows = labelled[metric]
        differing = [row for row in rows if row.human != row.judge]
        differing.sort(key=lambda row: (-abs(row.human - row.judge), min(row.human, row.judge), row.human))
        found[metric] = calibration = Calibration(
            made_by,
            agreement([(row.human, row.judge) for row in rows]),
            agreement(itself[metric]),
            agreement(previous[metric]),
            differing[:worst],
        )
        if rows:
            _correct(calibration, store, _scored(cohort, [metric]), cohort.project, rows, all_random)
        else:
            calibration.why_not_corrected = "it has no human labels"
    return found


def _labelled(store: Store, cohort: Cohort, scored: str) -> list[Labelled]:
    # From the table, since the view does not keep the order in which labels were given.
    query = f"""
        SELECT metric, run_id, iteration_id, human, value AS judge, floor,
            toBool({RAN_TO_ITS_END}) AS ran_to_its_end, human_explanation, explanation AS judge_explanation
        FROM scores JOIN (
            SELECT run_id, iteration_id, verdict.metric AS metric, argMax(verdict.value, position) AS human,
                argMax(verdict.explanation, position) AS human_explanation
            FROM subjects FINAL ARRAY JOIN verdicts AS verdict, arrayEnumerate(verdicts) AS position
            WHERE {cohort.where} AND verdict.source = {literal(HUMAN)} AND verdict.outcome = 'scored'
            GROUP BY run_id, iteration_id, metric
        ) AS given USING (run_id, iteration_id, metric)
        WHERE {scored} ORDER BY run_id, iteration_id"""
    return store.typed(query, Labelled, "JSONEachRow")


def _samples(scored: str) -> str:
    return f"""
        SELECT project, run_id, iteration_id, metric, given[1] AS first, given[2] AS second FROM (
            SELECT project, run_id, iteration_id, metric,
                JSONExtract(detail, 'samples', 'Array(Nullable(Float64))') AS samples,
                arrayFilter(sample -> sample IS NOT NULL, samples) AS given
            FROM scores WHERE {scored} AND layer = 'judge' AND detail != '')
        WHERE length(given) > 1"""


def _versions(scored: str) -> str:
    """Of each subject, the other version that was written last."""
    return f"""
        SELECT project, run_id, iteration_id, metric, argMax(past, written) AS first, any(value) AS second
        FROM (SELECT * FROM scores WHERE {scored} AND layer = 'judge' AND evaluator_version != '') AS current
        JOIN (
            SELECT project, run_id, iteration_id, metric, written,
                value AS past, evaluator_version AS past_version
            FROM score_history WHERE {scored} AND layer = 'judge' AND evaluator_version != ''
        ) AS history USING (project, run_id, iteration_id, metric)
        WHERE past_version != evaluator_version GROUP BY project, run_id, iteration_id, metric"""


def _pairs(store: Store, query: str) -> dict[str, list[tuple[float, float]]]:
    pairs = defaultdict(list)
    sample = (
        f"SELECT metric, first, second FROM ({query}) ORDER BY {_RANDOM_ORDER} LIMIT {MOST_PAIRS} BY metric"
    )
    for metric, first, second in store.typed(sample, tuple[str, float, float]):
        pairs[metric].append((first, second))
    return pairs


def _correct(
    calibration: Calibration, store: Store, scored: str, project: str, rows: list[Labelled], all_random: bool
) -> None:
    floor, rows = rows[0].floor, [row for row in rows if row.ran_to_its_end]
    if floor is None or not rows:
        calibration.why_not_corrected = (
            "it has no floor" if floor is None else "its labels are of harness failures"
        )
        return
    population = f"{scored} AND {RAN_TO_ITS_END}"
    if not all_random:
        population, rows, calibration.why_not_corrected = _random_part(store, population, project, rows)
    (moments,) = store.typed(
        f"""SELECT count(), sum(n), sum(fails), sum(fails), sum(n * n), sum(n * fails), sum(fails * fails)
        FROM (SELECT count() AS n, countIf(hard_fail) AS fails
            FROM scores WHERE {population} GROUP BY run_id)""",
        Moments,
    )
    calibration.hard_fail_rate = estimate(moments, RATE)
    if rows:
        sample = [(row.human < floor, row.judge < floor) for row in rows]
        calibration.corrected_hard_fail_rate = corrected_rate(calibration.hard_fail_rate, sample)


def _random_part(
    store: Store, population: str, project: str, rows: list[Labelled]
) -> tuple[str, list[Labelled], str]:
    """The population and the rows of the latest draw that is labelled. Else, why there is none."""
    by_subject = {(row.run_id, row.iteration_id): row for row in rows}
    draws = store.typed(
        f"""SELECT drawn_us, any(cohort), groupUniqArray((run_id, iteration_id)) FROM calibration_draws
        WHERE project = {literal(project)} AND metric = {literal(rows[0].metric)}
            AND (run_id, iteration_id) IN (SELECT run_id, iteration_id FROM scores WHERE {population})
        GROUP BY drawn_us ORDER BY drawn_us DESC""",
        tuple[int, str, list[tuple[str, str]]],
    )
    reasons = []
    for drawn_us, cohort, subjects in draws:
        done = [by_subject[subject] for subject in subjects if subject in by_subject]
        if len(done) >= LEAST_LABELLED * len(subjects):
            there = f"""(run_id, iteration_id) IN (SELECT run_id, iteration_id FROM subjects FINAL
                WHERE {msgspec.json.decode(cohort, type=Cohort).where} AND arrived_us <= {drawn_us})"""
            return f"{population} AND {there}", done, ""
        reasons.append(f"only {len(done)} of the {len(subjects)} scores drawn are labelled")
    return population, [], reasons[0] if reasons else "its labels are not known to be a random sample"


def draw(store: Store, cohort: Cohort, suites: Sequence[str], size: int, now_us: int) -> list[Drawn]:
    """The scores of `size` random subjects, noted in the ledger. A larger draw holds each smaller one."""
    judged = f"FROM scores WHERE {_scored(cohort, suites)} AND layer = 'judge' AND {RAN_TO_ITS_END}"
    drawn = store.typed(
        f"""SELECT run_id, iteration_id, metric {judged} AND (project, run_id, iteration_id) IN (
            SELECT DISTINCT project, run_id, iteration_id {judged} ORDER BY {_RANDOM_ORDER} LIMIT {size})
        ORDER BY {_RANDOM_ORDER}, stage, metric""",
        Drawn,
    )
    filters = msgspec.json.encode(cohort).decode()
    columns = ("project", "drawn_us", "cohort", *Drawn._fields)
    store.insert("calibration_draws", columns, [(cohort.project, now_us, filters, *row) for row in drawn])
    return drawn
