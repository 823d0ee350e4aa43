"""Scores as plain dicts, from one evaluator or from a ledger."""

from loopledger.evaluators.packs import diagnostic_loop


def loop_evaluator(name, **settings):
    return next(each for each in diagnostic_loop.pack(**settings).evaluators if each.name == name)


def values(scores):
    """A score with no value shows its outcome."""
    return {score.metric: score.outcome if score.value is None else score.value for score in scores}


def stored(ledger, where="true"):
    """The current scores by run and metric, for runs of one iteration."""
    found = {}
    for row in ledger.records(f"SELECT run_id, metric, outcome, value FROM scores WHERE {where}"):
        value = row["outcome"] if row["value"] is None else row["value"]
        found.setdefault(row["run_id"], {})[row["metric"]] = value
    return found
