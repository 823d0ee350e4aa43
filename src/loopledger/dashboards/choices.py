"""What the filters offer, and the span of time that has data."""

from datetime import datetime, timedelta
from math import ceil

from msgspec import Struct

from loopledger.analysis.cohort import Cohort
from loopledger.dashboards.scope import VERSION_LABEL, scope_of
from loopledger.ledger.store import Store

PROJECTS = "SELECT DISTINCT project FROM subjects ORDER BY project != 'default', project"

# Each key's newest values first, by when they appeared at all: in the period, two versions may both run.
# A label with a value per user must not crowd out the others.
LABELS = """
SELECT concat(key, '=', value) AS label FROM (
    SELECT key, value, min(time) AS first_seen
    FROM subjects ARRAY JOIN labels.keys AS key, labels.values AS value
    WHERE project = {project} GROUP BY key, value HAVING max({period})
    ORDER BY key, first_seen DESC, value DESC LIMIT 50 BY key LIMIT 1000)"""

_SPAN = """
SELECT minOrNull(time), maxOrNull(time), countIf(iteration_id != '')
FROM subjects FINAL WHERE {cohort} AND state != 'removed'"""

_STEPS = [
    timedelta(**{unit: count})
    for unit, counts in {
        "milliseconds": (10, 20, 50, 100, 200, 500),
        "seconds": (1, 2, 5, 10, 15, 30),
        "minutes": (1, 2, 5, 10, 15, 30),
        "hours": (1, 2, 3, 6, 12),
    }.items()
    for count in counts
]
_ITERATIONS_PER_BUCKET = 40


class Overview(Struct):
    project: str
    since: datetime | None
    until: datetime | None
    first: datetime | None  # the start of the oldest run or iteration
    last: datetime | None
    step_ms: int
    projects: list[str]
    labels: list[str]  # each as KEY=VALUE
    versions: list[str]  # the two newest among those labels, older first; else none


def overview(store: Store, cohort: Cohort, by: str = VERSION_LABEL) -> Overview:
    scope = scope_of(cohort)
    first, last, iterations = store.typed(scope.sql(_SPAN), tuple[datetime | None, datetime | None, int])[0]
    step = _step(last - first if first and last else timedelta(), iterations)
    labels = [label for (label,) in store.rows(scope.sql(LABELS))]
    newest = [label for label in labels if label.startswith(f"{by}=")][:2]
    return Overview(
        cohort.project,
        cohort.since,
        cohort.until,
        first,
        last,
        step // timedelta(milliseconds=1),
        [project for (project,) in store.rows(PROJECTS)],
        labels,
        newest[::-1] if len(newest) == 2 and by not in cohort.labels else [],
    )


def _step(span: timedelta, iterations: int) -> timedelta:
    """Few iterations get few buckets, so that a bucket's rate means something."""
    if span < timedelta(milliseconds=100):  # a file without times was imported at one moment
        return timedelta(minutes=1)
    least = span / min(max(iterations // _ITERATIONS_PER_BUCKET, 12), 48)
    return next((step for step in _STEPS if step >= least), timedelta(days=ceil(least / timedelta(days=1))))
