"""What a long-running process tells Prometheus, and whether it is healthy."""

import time

from prometheus_client import Counter, Gauge

from loopledger.workers.runner import Tally

STALLED_AFTER_SECONDS = 120

EVENTS = Counter("loopledger_events", "Events stored, repeats included")
REJECTED = Counter("loopledger_rejected", "Pieces of input that were refused")
BUSY = Counter("loopledger_busy_answers", "Requests that were answered with 503")
SCORES = Counter("loopledger_scores", "Scores written by free evaluators")
ERRORS = Counter("loopledger_errors", "Failures, by the part that failed", ["part"])
LAG = Gauge("loopledger_lag", "Messages, requests or runs that are waiting", ["queue"])
OWED = Gauge("loopledger_owed_runs", "Runs with work owed at the latest sweep", ["lane"])


def count(tally: Tally) -> None:
    SCORES.inc(tally.scores)
    ERRORS.labels("evaluator").inc(tally.errors)


class Backlog:
    """One queue's lag. It has stalled when work has waited for a while and none was finished."""

    def __init__(self, name: str, stalled_after_seconds: float = STALLED_AFTER_SECONDS) -> None:
        self.name = name
        self._patience = stalled_after_seconds
        self._gauge = LAG.labels(name)
        self._waiting = 0
        self._since = time.monotonic()

    def waiting(self, amount: int) -> None:
        if not self._waiting:
            self._since = time.monotonic()
        self._waiting = amount
        self._gauge.set(amount)

    def progressed(self) -> None:
        self._since = time.monotonic()

    @property
    def problem(self) -> str | None:
        seconds = time.monotonic() - self._since
        if self._waiting and seconds > self._patience:
            return f"{self.name}: {self._waiting:,} waiting, and no progress for {seconds:.0f} s"
        return None
