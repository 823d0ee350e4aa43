"""Which iterations and runs a statistic is about."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from loopledger.ledger.store import literal

# Harness failures stay out of quality rates, and are shown beside them.
RAN_TO_ITS_END = "status NOT IN ('error', 'cancelled')"


@dataclass(frozen=True)
class Cohort:
    project: str = "default"
    labels: Mapping[str, str] = field(default_factory=dict)
    kind: str | None = None
    since: datetime | None = None
    until: datetime | None = None  # the moment itself is left out

    @property
    def where(self) -> str:
        """A condition on any view that has `project`, `labels` and `time`, and `kind` if one is set."""
        conditions = [f"project = {literal(self.project)}"]
        conditions += [f"labels[{literal(key)}] = {literal(value)}" for key, value in self.labels.items()]
        for test, value in (("kind =", self.kind), ("time >=", self.since), ("time <", self.until)):
            if value is not None:
                conditions.append(f"{test} {literal(value)}")
        return " AND ".join(conditions)

    def narrowed(
        self, labels: Mapping[str, str], since: datetime | None = None, until: datetime | None = None
    ) -> "Cohort":
        since = max(filter(None, (self.since, since)), default=None)
        until = min(filter(None, (self.until, until)), default=None)
        return replace(self, labels={**self.labels, **labels}, since=since, until=until)

    def __str__(self) -> str:
        parts = [f"{key}={value}" for key, value in self.labels.items()]
        if self.kind:
            parts.append(f"{self.kind} iterations")
        for word, moment in (("from", self.since), ("until", self.until)):
            if moment is not None:
                parts.append(f"{word} {moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
        return " ".join(parts) or f"project {self.project}"
