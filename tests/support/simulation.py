"""Judged runs whose failures cascade downstream and cluster by run, for trying `locate` on."""

import random
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from loopledger.config.project import load_project
from loopledger.evaluators.packs.diagnostic_loop import STAGES, SUITES
from loopledger.evaluators.stages import first_failing_stage, stage_rows
from loopledger.ledger import subjects
from loopledger.schemas.scores import StoredScore
from tests.support.events import START, verdict

DEFINITION = load_project(None).definition
# One suite a stage, for each kind.
CHAIN = {
    kind: list(
        {
            s.stage: s for stage in STAGES for s in SUITES if s.stage == stage and kind in (s.kinds or [kind])
        }.values()
    )
    for kind in ("initial", "continuation")
}
JUDGED_STAGES = list(dict.fromkeys(stage for stage in STAGES for s in SUITES if s.stage == stage))
UPSTREAM_STAGES = JUDGED_STAGES[:-1]
CASES = 40


@dataclass(frozen=True)
class World:
    """What is wrong with a cohort. Rates are shares of all iterations that have the stage."""

    stage: str = ""
    more_hard_fails: float = 0
    slide: float = 0  # from 2 to 1
    continuation_share: float = 2 / 3
    hard_case_share: float = 0.25


HEALTHY = World()
OTHER_TRAFFIC = World(continuation_share=0.9, hard_case_share=0.6)


def draw_run(pick, world):
    """The case, and three iterations, each as its kind and a value per suite of CHAIN."""
    is_hard = pick.random() < world.hard_case_share
    case = f"{'hard' if is_hard else 'easy'}-{pick.randrange(CASES // 4 if is_hard else CASES * 3 // 4)}"
    trouble = pick.lognormvariate(-0.18, 0.6) * (2 if is_hard else 0.67)  # about 1, and shared by the run
    first = "continuation" if pick.random() < 3 * world.continuation_share - 2 else "initial"
    iterations = []
    for kind in (first, "continuation", "continuation"):
        values = []
        for suite in CHAIN[kind]:
            upstream = min(values, default=2)
            fails = (0.6, 0.3, 0.03)[upstream] + trouble * (0.04 if kind == "continuation" else 0.02)
            flawed = 0.12 * trouble
            roll = pick.random()
            value = 0 if roll < fails else 1 if roll < fails + flawed else 2
            if suite.stage == world.stage:
                if value and pick.random() < world.more_hard_fails / max(1 - fails, 0.01):
                    value = 0
                if value == 2 and pick.random() < world.slide / max(1 - fails - flawed, 0.01):
                    value = 1
            values.append(value)
        iterations.append((kind, tuple(values)))
    return case, iterations


def verdicts(pick, world, version, runs, at=START):
    """A cohort as `score_recorded` events."""
    return [
        verdict(
            f"{version}-{n}",
            str(i),
            suite.name,
            value,
            at,
            kind=kind,
            case_id=case,
            labels={"version": version},
        )
        for n, (case, iterations) in enumerate(draw_run(pick, world) for _ in range(runs))
        for i, (kind, values) in enumerate(iterations, 1)
        for suite, value in zip(CHAIN[kind], values, strict=True)
    ]


@cache
def _scored(kind, values):
    scores = [
        StoredScore(suite.name, value, "", "scored", suite.stage, "judge", 1)
        for suite, value in zip(CHAIN[kind], values, strict=True)
    ]
    stages = stage_rows(scores, (), DEFINITION)
    return {"scores": scores, "stages": stages, "first_failing_stage": first_failing_stage(scores, stages)}


def fill(store, project, seed, cohorts, *, cases=True):
    """Writes the runner's rows directly, for speed. A cohort is (version, world, runs[, from, to])."""
    pick = random.Random(seed)
    lines = []
    for version, world, runs, *span in cohorts:
        since, until = span or (START, START + timedelta(hours=1))
        for _ in range(runs):
            case, iterations = draw_run(pick, world)
            run_id, time = f"{pick.getrandbits(64):x}", since + (until - since) * pick.random()
            shared = {"case_id": case if cases else "", "labels": {"version": version}, "status": "ok"}
            rows = [
                subjects.SubjectRow(
                    project, run_id, str(i), time, "complete", i, kind, **shared, **_scored(kind, values)
                )
                for i, (kind, values) in enumerate(iterations, 1)
            ]
            lines += subjects.changed_lines(rows, 1, {})
    subjects.write_lines(store, lines)
