"""Times the panels and the reading commands on a million iterations."""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.workload import Workload
from loopledger.analysis.cohort import Cohort
from loopledger.analysis.locate import locate
from loopledger.analysis.report import report
from loopledger.analysis.show import show_run
from loopledger.config.file import ProjectFile
from loopledger.config.project import build_project
from loopledger.dashboards.scope import panel_queries
from loopledger.evaluators.packs.diagnostic_loop import SUITES
from loopledger.ingest.items import Lines, ReadOptions
from loopledger.ledger.connect import open_folder
from loopledger.ledger.store import Store
from loopledger.workers.importer import Importer
from loopledger.workers.runner import Runner

SEED_RUNS = 700
DAYS = 30
PROJECT_FILE = ProjectFile.model_validate(
    {
        "stages": ["plan", "retrieval", "tools", "answer"],
        "gates": {"leaves_deploys_alone": {"stage": "tools", "never_call": "roll_back"}},
    }
)


def _judged_run(workload: Workload, pick: random.Random) -> list[bytes]:
    lines = workload.run(3, case_id=f"case-{pick.randrange(200)}")
    events = [msgspec.json.decode(line) for line in lines]
    worse = events[0]["labels"]["version"] == "v2"
    for number, started in enumerate(event for event in events if event["type"] == "iteration_started"):
        subject = {name: started[name] for name in ("run_id", "iteration_id", "time")}
        for suite in SUITES:
            if ("continuation" if number else "initial") in (suite.kinds or ("initial", "continuation")):
                fails = 12 if worse and suite.name == "continuation_next_check_progression" else 2
                value = pick.choices((0, 1, 2), (fails, 12, 86))[0]
                score = {"metric": suite.name, "value": value, "explanation": workload.text(150)}
                lines.append(msgspec.json.encode({"type": "score_recorded", **subject, **score}))
    return lines


def fill(store: Store, iterations: int = 1_000_000) -> None:
    """Scores some judged runs for real, then copies their rows under new ids, over the last 30 days."""
    workload, pick = Workload(), random.Random(2)
    importer = Importer(Runner(store, build_project(PROJECT_FILE)), ReadOptions(), print)
    lines = [line for _ in range(SEED_RUNS) for line in _judged_run(workload, pick)]
    importer.load("seed", [Lines(b"\n".join(lines), 1)])
    importer.finish()
    store.execute("CREATE TABLE seed ENGINE = Memory AS SELECT * FROM subjects FINAL")
    copies = -(-iterations // (3 * SEED_RUNS)) - 1
    for first in range(0, copies, 20):
        store.execute(f"""
            INSERT INTO subjects
            SELECT seed.* REPLACE (
                lower(hex(sipHash128(seed.run_id, copy))) AS run_id,
                seed.time - toIntervalSecond(cityHash64(seed.run_id, copy) % ({DAYS} * 86400)) AS time)
            FROM seed ARRAY JOIN range({first}, {min(first + 20, copies)}) AS copy""")
    store.execute("DROP TABLE seed")


def best_of(call: Callable[[], object], tries: int = 3) -> float:
    times = []
    for _ in range(tries):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def main(folder: str | None = None) -> None:
    """A `folder` keeps the ledger for the next time."""
    with tempfile.TemporaryDirectory() as scratch, open_folder(Path(folder or scratch) / "ledger") as store:
        if not store.value("SELECT count() FROM subjects"):
            fill(store)
        while store.value("SELECT count() FROM system.merges"):
            time.sleep(1)
        iterations, scores = (store.value(f"SELECT count() FROM {view}") for view in ("iterations", "scores"))
        parts = store.value("SELECT count() FROM system.parts WHERE active AND table = 'subjects'")
        print(f"{iterations:,} iterations, {scores:,} scores, {parts} parts; the best of 3")
        old, new = Cohort(labels={"version": "v1"}), Cohort(labels={"version": "v2"})
        run_id = store.value("SELECT any(run_id) FROM event_log")
        last_day = Cohort(since=datetime.now(UTC) - timedelta(days=1))
        for name, target, call in (
            ("report", 0.5, lambda: report(store, Cohort())),
            ("report --since 24h", 0.5, lambda: report(store, last_day)),
            ("locate", 2, lambda: locate(store, old, new)),
            ("show", 0.1, lambda: show_run(store, "default", run_id)),
        ):
            print(f"{name}: {best_of(call):.3f} s (target {target})")
        for name, cohort in (("30 days", Cohort()), ("24 hours", last_day)):
            queries = panel_queries(cohort, timedelta(hours=6))
            times = sorted((best_of(partial(store.execute, sql)), panel) for panel, sql in queries.items())
            slowest = ", ".join(f"{panel} {seconds:.2f}" for seconds, panel in times[:-6:-1])
            median = times[len(times) // 2][0]
            print(f"{len(times)} panels, {name}: median {median:.2f} s; {slowest} (target 0.5)")


if __name__ == "__main__":
    main(*sys.argv[1:])
