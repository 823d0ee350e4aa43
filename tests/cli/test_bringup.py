import shutil
import sys
from datetime import timedelta
from itertools import count

import pytest

from loopledger.config.ladder import PASSES_REQUIRED
from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.events import START, effect, iteration, run, step

PROJECT = """
    stages: [plan, {name: act, blast_radius: medium}, answer]
    gates:
      looks: {stage: plan, must_call: look}
      acts: {stage: act, must_call: act, never_call: drop}
"""
_minutes = count()


def trial(tools="look act", version="v1", through="act", status="ok", broken="", model="gpt-4o", **labels):
    minute = next(_minutes)
    name, at = f"r{minute}", START + timedelta(minutes=minute)
    parts = [effect(tool, stage="plan" if tool == "look" else "act") for tool in tools.split()]
    for stage in ("plan", "act")[: 1 if through == "plan" else 2]:
        ending = "error" if stage == broken else "ok"
        parts.append(step(stage, status=ending, model=model, usage={"input_tokens": 1000}))
    events = iteration(name, "1", *parts, at=at, status=status, through_stage=through)
    return run(name, events, at=at, labels={"version": version, **labels})


def trials(times, *arguments, **options):
    return [event for _ in range(times) for event in trial(*arguments, **options)]


def standing(ledger, *options):
    return [
        (each["state"], each["passes"]) for each in ledger.cli("bringup", "--json", *options).json["levels"]
    ]


def test_passes_count_at_every_level_reached_and_say_what_they_prove(ledger):
    ledger.configure(PROJECT)
    ledger.load(trials(2, "look", through="plan") + trials(9) + trial("drop", variant="prompt"))
    assert standing(ledger) == [("promoted", 11), ("climbing", 9), ("no_gate", 0)]
    assert ledger.cli("bringup", "--level", "act").code == 1
    ledger.load(trial() * 2)
    shown = ledger.cli("bringup", "--level", "2")
    assert shown.code == 0
    assert "10 of 10 bounds its failure rate only below 26%, at 95% confidence" in shown.out
    assert ledger.rows("SELECT state, round(cost_usd, 4) FROM ladder ORDER BY level") == [
        ["promoted", 0.03],
        ["promoted", 0.05],
        ["no_gate", 0],
    ]


def test_a_red_gate_ends_the_count_and_the_earliest_is_named(ledger):
    ledger.configure(PROJECT)
    ledger.load(trials(3) + trial("drop", model="unheard-of"))
    level = ledger.cli("bringup", "--json").json["levels"][1]
    assert (level["state"], level["red_gate"], level["cost_usd"]) == ("red", "looks", None)
    assert "gate looks of stage plan went from green to red, after 3 green runs" in ledger.cli("bringup").out
    ledger.load(trials(2))
    assert "also red on 1 earlier run" in ledger.cli("bringup").out
    assert standing(ledger)[:2] == [("climbing", 2)] * 2


def test_a_crash_neither_passes_nor_hides_a_red_gate_before_it(ledger):
    ledger.configure(PROJECT)
    query = "SELECT passes, errors, reds FROM ladder WHERE level = 2"
    ledger.load(trials(2) + trial("look", status="error", broken="act") + trial()[:-2])
    assert ledger.rows(query) == [[2, 1, 0]]
    ledger.load(trial("", status="error", broken="act"))
    assert ledger.rows(query) == [[0, 1, 1]]


def test_a_change_of_version_or_gate_starts_the_count_again(ledger):
    ledger.configure(PROJECT)
    ledger.load(trials(5) + trials(2, version="v2"))
    assert standing(ledger)[:2] == [("climbing", 2)] * 2
    assert standing(ledger, "--label", "version=v1")[:2] == [("promoted", 5), ("climbing", 5)]
    ledger.configure(PROJECT.replace("never_call: drop", "never_call: wipe"))
    assert standing(ledger)[:2] == [("climbing", 2), ("untested", 0)]
    (ledger.folder / "none.jsonl").touch()
    ledger.cli("import", "none.jsonl")  # which scores the earlier runs again
    ledger.load(trial(version="v2"))
    assert standing(ledger)[:2] == [("climbing", 3), ("climbing", 1)]


def test_only_the_newest_runs_of_each_version_count(ledger):
    ledger.configure(PROJECT)
    ledger.load(trials(2, version="v0") + trial("drop") + trials(301) + trials(2, variant="prompt"))
    query = "SELECT version, runs, passes, reds FROM ladder WHERE level = 2 ORDER BY version"
    assert ledger.rows(query) == [["v0", 2, 2, 0], ["v1", 300, 300, 0]]


def test_a_gate_of_the_whole_run_waits_for_its_end_and_joins_at_the_top(ledger):
    ledger.configure(
        "{stages: [plan, act], gates: {a: {stage: plan, must_call: look}, b: {per: run, must_call: act}}}"
    )
    ledger.load(trial("look", through="plan") + trial(through=None)[:-1] + trial(through=None))
    assert standing(ledger) == [("climbing", 3), ("climbing", 1)]


@pytest.fixture
def example(ledger, monkeypatch):
    """The example's folder, with fewer passes required, since each is a process."""
    shutil.copytree(ROOT / "examples/bringup", ledger.folder, dirs_exist_ok=True)
    for radius, passes in {"low": 2, "medium": 2, "high": 1}.items():
        monkeypatch.setitem(PASSES_REQUIRED, radius, passes)
    return ledger


def climb(ledger, level, *agent, options=()):
    result = ledger.cli("bringup", "--level", level, "--json", *options, "--", sys.executable, *agent)
    assert result.code == (result.json["state"] != "promoted")
    return result.json


@pytest.mark.parametrize(
    ("level", "bug", "gate", "called"),
    [
        (1, "narrow-window", "window_covers_onset", "11:50"),
        (2, "loudest-suspect", "top_suspect_moved_first", '["checkout"'),
        (3, "broad-discovery", "scoped_log_query", "called list_all_logs"),
    ],
)
def test_each_bug_is_caught_at_its_own_level(example, level, bug, gate, called):
    if level > 1:
        below = climb(example, level - 1, "agent.py", bug)
        assert (below["state"], below["attempts"]) == ("promoted", 2)
        assert example.value("SELECT uniqExact(stage) FROM steps") == level - 1
    found = climb(example, level, "agent.py", bug)
    rung = found["levels"][level - 1]
    assert (found["state"], found["attempts"], rung["red_gate"]) == ("red", 1, gate)
    assert called in rung["red_explanation"]
    assert found["cost_usd"] == pytest.approx(0.009 * level)


def test_the_mended_agent_reaches_the_top_under_its_version(example):
    agent = ("--", sys.executable, "agent.py")
    shown = example.cli("bringup", "--level", "synthesis", "--label", "version=v2", *agent)
    assert shown.code == 0
    for words in ("version v2", "Level 4 is promoted", "below it: level 1, 2, 3", "Cost of 1 run: $0.0360"):
        assert words in shown.out


AGENT = """
import loopledger
with loopledger.Recorder({recorder}).run("fixed") as run, run.iteration() as iteration:
    with iteration.step({stage!r}):
        {work}
"""


def scripted(ledger, work="pass", stage="plan", recorder="", options=()):
    ledger.configure("{stages: [plan, act], gates: {safe: {stage: plan, never_call: drop}}}")
    return climb(ledger, 1, "-c", AGENT.format(work=work, stage=stage, recorder=recorder), options=options)


def test_an_agent_with_a_fixed_run_id_gets_a_run_for_each_attempt(example):
    found = scripted(example)
    assert (found["state"], len(set(found["run_ids"]))) == ("promoted", 2)


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ({"work": "1 / 0"}, "ZeroDivisionError"),
        ({"stage": "planning"}, "no step of stage plan; its stages are: planning"),
        ({"recorder": "enabled=False"}, "recorded nothing"),
        ({"recorder": "project='other'"}, "project other"),
        ({"work": "import time; time.sleep(60)", "options": ("--timeout", 0.5)}, "stopped after 0.5 s"),
    ],
)
def test_a_run_that_proves_nothing_stops_the_climb(ledger, agent, reason):
    found = scripted(ledger, **agent)
    assert (found["state"], found["attempts"], found["levels"][0]["passes"]) == ("stopped", 1, 0)
    assert reason in found["stopped"]


def test_wrong_usage_is_named(ledger):
    def refusal(*arguments):
        result = ledger.cli("bringup", *arguments)
        assert result.code == 2
        return result.err

    assert "`stages`" in refusal("--level", 1, "--", "true")
    ledger.configure(PROJECT)
    assert "--level" in refusal("--", "true")
    assert "from 1 to 3" in refusal("--level", 4, "--", "true")
    assert "add a gate with `stage: answer`" in refusal("--level", 3, "--", "true")
    assert "comma" in refusal("--level", 1, "--label", "version=a,b", "--", "true")
    assert "cannot run ./missing" in refusal("--level", 1, "--", "./missing")


def test_the_documented_project_file_and_passes(ledger):
    ledger.configure(blocks("docs/bringup.md", "yaml")[0])
    assert [level.required for level in ledger.runner.project.definition.ladder] == [5, 10]
