"""The answer of `locate`, and its one plain sentence."""

from typing import Literal

from msgspec import Struct

_STOPPED = {
    "abandoned": "abandoned iterations",
    "errored": "errored iterations",
    "errored_runs": "errored runs",
}
MOST_IN_NEW_CASES = 0.25


class Change(Struct):
    """`change` is candidate minus baseline like for like, so it can differ from the plain difference."""

    measure: Literal["mean", "hard_fail_rate", "share"]
    baseline: float | None
    candidate: float | None
    change: float | None = None  # None where the cohorts have nothing alike to compare
    low: float | None = None
    high: float | None = None
    p: float | None = None  # one-sided, before the correction for the number of tests
    moved: bool = False  # towards worse
    unit: float = 1  # the top of the scale


class StageSide(Struct):
    n: int
    own_fails: int
    inherited_fails: int  # after a hard fail at an earlier stage
    left_out: int  # its score, or an earlier stage's, is unknown


class StageChange(Struct):
    stage: str  # empty for scores that have none
    moved: bool
    baseline: StageSide
    candidate: StageSide
    mean: Change | None
    hard_fail_rate: Change | None


class Side(Struct):
    cohort: str
    runs: int
    iterations: int
    sampled_one_in: int


class Example(Struct):
    run_id: str
    iteration_id: str
    kind: str
    case_id: str
    value: float | None
    explanation: str


class Location(Struct, kw_only=True):
    verdict: Literal["degraded", "no_change", "not_enough_data"] = "not_enough_data"
    sentence: str = ""
    stage: str | None = None
    kind: str | None = None  # None where it shows in both
    metric: str | None = None  # or `abandoned`, `errored` or `errored_runs`
    change: Change | None = None  # of that metric
    also_moved: list[str] = []
    runs_needed: int | None = None  # more on each side, where more would help
    margin: float
    baseline: Side
    candidate: Side
    by_case: bool
    not_compared: list[str]  # metrics that the cohorts have from different evaluator versions
    only_baseline: list[str]  # metrics that one cohort lacks, which are not compared either
    only_candidate: list[str]
    in_new_cases: float  # the share of the candidate that is left out, since the baseline lacks its cases
    stages: list[StageChange]
    shares: dict[str, Change]  # abandoned, errored and unscored iterations; missing_stages; errored_runs
    worst: list[Example] = []


def level_text(change: Change, value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}" if change.measure == "mean" else f"{value:.1%}"


def change_text(change: Change) -> str:
    """Such as `+15.2 points (95% interval +9.8 to +20.6)`."""
    if change.change is None or change.low is None or change.high is None:
        return "not comparable"
    low, high = max(change.low, -change.unit), min(change.high, change.unit)
    if change.measure == "mean":
        return f"{change.change:+z.2f} (95% interval {low:+z.2f} to {high:+z.2f})"
    return f"{100 * change.change:+z.1f} points (95% interval {100 * low:+z.1f} to {100 * high:+z.1f})"


def sentence(location: Location) -> str:
    old, new = location.baseline, location.candidate
    runs = f"{old.runs:,} baseline and {new.runs:,} candidate runs"
    margin = f"{100 * location.margin:g} points"
    if change := location.change:
        where = f" at {location.stage}" if location.stage else ""
        where += f", in {location.kind} iterations" if location.kind else ""
        what = {
            "mean": f"{location.metric} fell",
            "hard_fail_rate": f"hard fails on {location.metric} rose",
            "share": f"the share of {_STOPPED.get(location.metric or '')} rose",
        }[change.measure]
        levels = f"from {level_text(change, change.baseline)} to {level_text(change, change.candidate)}"
        return f"Quality was lost{where}: {what} {levels}, like for like {change_text(change)}, over {runs}."
    if location.verdict == "no_change":
        return (
            f"No change: every stage is within {margin} of its baseline or better, "
            f"at 95% confidence, over {runs}."
        )
    return f"Not enough data: {_lack(location, runs, margin)}."


def blind_spot(location: Location) -> str | None:
    """What could hide a loss, however many runs there are."""
    if location.not_compared:
        return f"the cohorts were scored by different evaluator versions on {_some(location.not_compared)}"
    if (unscored := location.shares["unscored"]).moved:
        levels = f"{level_text(unscored, unscored.baseline)} to {level_text(unscored, unscored.candidate)}"
        return f"the share of unfinished or unscored iterations rose from {levels}, so the rest may mislead"
    if location.only_baseline:
        return f"the candidate has no scores for {_some(location.only_baseline)}"
    if location.shares["missing_stages"].moved:
        return "the candidate's iterations more often have no score for a stage, so the rest may mislead"
    if location.in_new_cases > MOST_IN_NEW_CASES:
        return f"{location.in_new_cases:.0%} of the candidate is in cases that the baseline lacks"
    return None


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _lack(location: Location, runs: str, margin: str) -> str:
    for name, side in (("baseline", location.baseline), ("candidate", location.candidate)):
        if not side.runs:
            return f"the {name} ({side.cohort}) has no runs"
    if reason := blind_spot(location):
        return reason
    if location.runs_needed is not None:
        return (
            f"no stage moved clearly over {runs}, but a loss of {margin} is not ruled out; "
            f"that takes about {location.runs_needed:,} more runs on each side"
        )
    apart = [
        stage.stage or "the whole"
        for stage in location.stages
        if any(change and change.change is None for change in (stage.mean, stage.hard_fail_rate))
    ]
    if apart:
        return f"the cohorts have no like iterations with scores for {', '.join(apart)}"
    return "these runs have no judge, gold or gate scores"
