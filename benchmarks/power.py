"""The power of `locate`, and the monitor's false alarms and delay, in a seeded simulation."""

import statistics
import sys
import tempfile
from collections import Counter
from datetime import timedelta
from itertools import count
from pathlib import Path

from loopledger.analysis.cohort import Cohort
from loopledger.analysis.locate import locate
from loopledger.config.monitor import Monitor
from loopledger.ledger.connect import open_folder
from loopledger.ledger.definitions import activate
from loopledger.ledger.store import Store
from loopledger.workers.monitor import Watch
from tests.support.events import START
from tests.support.simulation import (
    DEFINITION,
    HEALTHY,
    JUDGED_STAGES,
    OTHER_TRAFFIC,
    UPSTREAM_STAGES,
    World,
    fill,
)

TRIALS = 200
RUNS_AN_HOUR = 40
DAY, STEP = timedelta(days=1), timedelta(minutes=5)
SCENARIOS = {
    "15 points more hard fails": [World(stage, more_hard_fails=0.15) for stage in JUDGED_STAGES],
    "35 points of 2s slide to 1s": [World(stage, slide=0.35) for stage in UPSTREAM_STAGES],
    "no change": [HEALTHY],
    "another traffic mix": [OTHER_TRAFFIC],
}
FIRST_SEED = 1000  # apart from the tests' own


def empty(store: Store) -> None:
    for table in ("subjects", "finding_log"):
        store.execute(f"TRUNCATE TABLE {table}")


def power(store: Store) -> None:
    seeds = count(FIRST_SEED)
    for runs in (30, 100, 300, 1000):
        for name, worlds in SCENARIOS.items():
            outcomes: Counter[str] = Counter()
            for trial in range(TRIALS):
                world = worlds[trial % len(worlds)]
                empty(store)
                fill(store, "default", next(seeds), [("v1", HEALTHY, runs), ("v2", world, runs)])
                location = locate(store, Cohort(labels={"version": "v1"}), Cohort(labels={"version": "v2"}))
                outcomes["named" if location.stage == world.stage else location.verdict] += 1
            shares = ", ".join(f"{outcome} {n / TRIALS:.1%}" for outcome, n in sorted(outcomes.items()))
            print(f"{runs} runs a side, {name}: {shares}", flush=True)


def findings(store: Store, seed: int, world: World, span: timedelta, *, first_only: bool) -> list:
    """A healthy week, then `world`, watched with the default settings."""
    empty(store)
    week = ("v", HEALTHY, 7 * 24 * RUNS_AN_HOUR, START - 7 * DAY, START)
    fill(
        store,
        "default",
        seed,
        [week, ("v", world, int(span / DAY * 24 * RUNS_AN_HOUR), START, START + span)],
    )
    watch, found = Watch(store, Monitor()), []
    for look in range(1, span // STEP):
        found += [each for each in watch.look(START + look * STEP) if each.state == "degraded"]
        if found and first_only:
            break
    return found


def monitor(store: Store, quiet_days: int = 7) -> None:
    seeds = count(FIRST_SEED)
    alarms = len(findings(store, next(seeds), HEALTHY, quiet_days * DAY, first_only=False))
    print(f"monitor, {RUNS_AN_HOUR} runs an hour: {alarms} false alarms in {quiet_days} days", flush=True)
    for name, worlds in list(SCENARIOS.items())[:2]:
        first = [(world, findings(store, next(seeds), world, DAY, first_only=True)) for world in worlds * 2]
        minutes = [(found[0].time - START) / timedelta(minutes=1) for _, found in first if found]
        right = sum(found[0].stage == world.stage for world, found in first if found)
        print(
            f"  {name}: the right stage first in {right} of {len(first)}, after a median of "
            f"{statistics.median(minutes):.0f} minutes, at most {max(minutes):.0f}",
            flush=True,
        )


def main(*only: str) -> None:
    with tempfile.TemporaryDirectory() as name, open_folder(Path(name, "data")) as store:
        activate(store, "default", DEFINITION, 1)
        for part in (power, monitor):
            if not only or part.__name__ in only:
                part(store)


if __name__ == "__main__":
    main(*sys.argv[1:])
