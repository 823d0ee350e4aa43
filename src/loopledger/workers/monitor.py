"""Compares each project's recent windows with the time before them, and appends what it finds.

It looks again and again, so the chance of a false alarm is a budget for 30 days: shared equally between the
windows, and then between each window's looks. That bound holds however much the looks overlap.
"""

import logging
from datetime import datetime, timedelta
from typing import Literal

import msgspec
from msgspec import Struct, structs

from loopledger.analysis.cohort import Cohort
from loopledger.analysis.location import Change, Location
from loopledger.config.monitor import Monitor
from loopledger.ledger.store import Store, literal
from loopledger.schemas.events import EPOCH

log = logging.getLogger(__name__)

BUDGET_PERIOD = timedelta(days=30)
LOOKS_PER_WINDOW = 4
SETTLING = timedelta(minutes=1)  # a window ends this long ago, so that most of it is scored


class Finding(Struct):
    """A row of the view `findings`."""

    project: str
    time: datetime
    state: Literal["degraded", "recovered"]
    stage: str
    kind: str
    metric: str
    sentence: str
    baseline_since: datetime
    baseline_until: datetime
    since: datetime
    body: str


def latest_finding(store: Store, project: str) -> Finding | None:
    query = f"SELECT * FROM findings WHERE project = {literal(project)} ORDER BY time DESC LIMIT 1"
    return next(iter(store.typed(query, Finding, "JSONEachRow")), None)


class Watch:
    """Looks fall on a fixed grid of time, so a restart or a second monitor repeats looks and adds none."""

    def __init__(self, store: Store, settings: Monitor) -> None:
        self._store = store
        self._settings = settings
        self._looked: dict[tuple[str, timedelta], datetime] = {}

    def look(self, now: datetime) -> list[Finding]:
        """Takes the looks that are due in every project. Returns the findings that it appended."""
        findings = []
        for (project,) in self._store.rows("SELECT DISTINCT project FROM definition_log"):
            for window in sorted(self._settings.windows):
                step = window / LOOKS_PER_WINDOW
                until = EPOCH + (now - SETTLING - EPOCH) // step * step
                if self._looked.get((project, window)) != until:
                    if finding := self._compare(project, window, until):
                        self._store.insert(
                            "finding_log", Finding.__struct_fields__, [structs.astuple(finding)]
                        )
                        log.info("project %r: %r", project, finding.sentence)
                        findings.append(finding)
                    self._looked[project, window] = until
        return findings

    def _compare(self, project: str, window: timedelta, until: datetime) -> Finding | None:
        settings, last = self._settings, latest_finding(self._store, project)
        if last and last.time >= until:
            return None
        # What an earlier finding has told is not told again.
        since = max(until - window, last.time) if last else until - window
        standing = last if last and last.state == "degraded" else None
        if standing and until - standing.time > settings.baseline:
            sentence = f"The loss found on {standing.time:%Y-%m-%d} did not mend, and is now the baseline."
            return structs.replace(standing, time=until, state="recovered", sentence=sentence)
        recent = Cohort(project, since=since, until=until)
        if not self._store.rows(f"SELECT 1 FROM subjects WHERE {recent.where} LIMIT 1"):
            return None
        from loopledger.analysis.locate import locate  # scipy would slow the start of every server

        # While a loss stands, the baseline stays where it was, or the loss would seep into it.
        span = (
            (standing.baseline_since, standing.baseline_until)
            if standing
            else (since - settings.baseline, since)
        )
        looks = BUDGET_PERIOD / window * LOOKS_PER_WINDOW * len(settings.windows)
        location = locate(
            self._store,
            Cohort(project, since=span[0], until=span[1]),
            recent,
            alpha=settings.false_alarms / max(looks, 1),
            smallest=settings.smallest_change,
        )
        location.worst = []  # a finding outlives erasure, so it holds nothing of any one run
        body = msgspec.json.encode(location).decode()
        before = msgspec.json.decode(standing.body, type=Location) if standing else None
        if location.verdict == "degraded" and (before is None or _is_news(location, before)):
            names = location.stage or "", location.kind or "", location.metric or ""
            return Finding(project, until, "degraded", *names, location.sentence, *span, since, body)
        if standing and before and location.verdict != "degraded" and _has_mended(location, before):
            what = standing.stage or standing.metric
            sentence = f"Recovered: {what} is back at its baseline, over {location.candidate.runs:,} runs."
            return structs.replace(
                standing, time=until, state="recovered", sentence=sentence, since=since, body=body
            )
        return None


def _changes(location: Location) -> dict[tuple[str, str], Change]:
    changes = {
        (name, "share"): change
        for name, change in location.shares.items()
        if name not in ("unscored", "missing_stages")
    }
    for stage in location.stages:
        changes |= {(stage.stage, each.measure): each for each in (stage.mean, stage.hard_fail_rate) if each}
    return changes


def _is_news(now: Location, before: Location) -> bool:
    """An earlier stage has moved; or another one has, while the first has mended."""
    if now.stage == before.stage:
        return False
    order = [stage.stage or None for stage in now.stages]
    is_earlier = now.stage in order and before.stage in order[order.index(now.stage) :]
    return is_earlier or _has_mended(now, before)


def _has_mended(now: Location, before: Location) -> bool:
    """What moved first is no longer worse than its baseline, and clearly better than it was."""
    changes = _changes(now)
    moved = [(key, change) for key, change in _changes(before).items() if change.moved]
    for key, then in moved:
        if key[0] in (before.stage or "", before.metric):
            change = changes.get(key)
            if change is None or change.low is None or change.high is None or then.change is None:
                return False
            best, worst = (-change.high, -change.low) if then.measure == "mean" else (change.low, change.high)
            if worst >= abs(then.change) * 0.75 or best > now.margin * then.unit / 4:
                return False
    return True
