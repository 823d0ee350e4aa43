"""pass^k: the chance that k trials of one case all pass."""

from math import comb

from msgspec import Struct

from loopledger.analysis.cohort import RAN_TO_ITS_END, Cohort
from loopledger.analysis.intervals import RATE, Estimate, Moments, estimate
from loopledger.ledger.store import Store


class CaseTrials(Struct):
    """Runs of another version are no repeats, so each version of a case counts as a case."""

    case_id: str
    version: str
    trials: int  # whose outcome is known
    passes: int
    unknown: int


class Reliability(Struct):
    cohort: str
    cases: int
    trials: int
    unknown: int  # trials left out
    pass_hat_k: dict[int, float]
    estimates: dict[int, Estimate]  # n is the cases that have k trials or more
    by_case: list[CaseTrials]


def reliability(store: Store, cohort: Cohort, most: int = 10) -> Reliability:
    """Per case C(passes, k) / C(trials, k), which is unbiased; then the mean over cases, for k to `most`."""
    # Whether a trial counts must not depend on its outcome, though a failure shows sooner than a pass.
    query = f"""
        SELECT own.1 AS case_id, own.2 AS version, count(outcome), countIf(outcome), countIf(isNull(outcome))
        FROM (
            WITH iteration_id = '' AS is_run
            SELECT anyIf((s.case_id, labels['version']), is_run) AS own,
                max(is_run AND has(scores.metric, 'reward')) AS rewarded,
                max(if(is_run, scores.value[indexOf(scores.metric, 'reward')], NULL)) AS reward,
                min((state = 'complete' OR (is_run AND state = 'open')) AND {RAN_TO_ITS_END}) AS whole,
                max(arrayExists((a, b) -> isNotNull(a < b), scores.value, scores.floor)) AS checked,
                if(whole AND checked AND sum(unscored) = 0, sum(hard_fails) = 0, NULL) AS is_clean,
                if(rewarded, reward = 1, is_clean) AS outcome
            FROM subjects AS s FINAL
            WHERE state != 'removed' AND (project, run_id) IN (
                SELECT project, run_id FROM runs WHERE {cohort.where} AND case_id != '')
            GROUP BY run_id
        )
        GROUP BY case_id, version ORDER BY avg(outcome), case_id, version"""
    cases = [CaseTrials(*row) for row in store.rows(query)]
    estimates = {}
    for k in range(1, min(max((case.trials for case in cases), default=0), most) + 1):
        chances = [comb(case.passes, k) / comb(case.trials, k) for case in cases if case.trials >= k]
        n, total, squares = len(chances), sum(chances), sum(chance * chance for chance in chances)
        estimates[k] = estimate(Moments(n, n, total, squares, n, total, squares), RATE)
    return Reliability(
        str(cohort),
        sum(case.trials > 0 for case in cases),
        sum(case.trials for case in cases),
        sum(case.unknown for case in cases),
        {k: chance.value for k, chance in estimates.items() if chance.value is not None},
        estimates,
        cases,
    )
