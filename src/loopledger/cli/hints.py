"""Says what the ledger does hold, where a cohort came out empty."""

from collections.abc import Sequence

from loopledger.analysis.cohort import Cohort
from loopledger.cli.text import one_line
from loopledger.ledger.store import Store, literal

SHOWN = 8


def why_empty(store: Store, cohort: Cohort) -> list[str]:
    """A sentence, if the project, a label or the time range alone explains it."""

    def found(expression: str, condition: str) -> list[str]:
        query = (
            f"SELECT DISTINCT {expression} FROM subjects WHERE {condition} ORDER BY 1 DESC LIMIT {SHOWN + 1}"
        )
        return [name for (name,) in store.rows(query)]

    ours = Cohort(cohort.project).where
    if not found("project", ours):
        projects = found("project", "1")
        return [f"--project can be {_listed(projects)}." if projects else "The ledger has no runs yet."]
    for key, value in cohort.labels.items():
        if not found("project", Cohort(cohort.project, {key: value}).where):
            if values := found(f"labels[{literal(key)}]", f"{ours} AND mapContains(labels, {literal(key)})"):
                return [f"The label {one_line(key)} can be {_listed(values)}."]
            keys = found("arrayJoin(mapKeys(labels))", ours)
            return [f"No run has the label {one_line(key)}" + (f", only {_listed(keys)}." if keys else ".")]
    if not found("project", Cohort(cohort.project, since=cohort.since, until=cohort.until).where):
        minutes = ", ".join(f"formatDateTime({end}(time), '%F %R')" for end in ("min", "max"))
        [(first, last)] = store.rows(f"SELECT {minutes} FROM subjects WHERE {ours}")
        return [f"The project's runs are from {first} to {last} UTC."]
    return []


def _listed(names: Sequence[str]) -> str:
    return ", ".join(one_line(name, 60) for name in sorted(names[:SHOWN])) + " and more" * (
        len(names) > SHOWN
    )
