"""Gates on recorded runs, through the real importer and ledger."""

import json
import runpy

from loopledger.config.project import load_project
from tests.support.data import ROOT, shared
from tests.support.docs import blocks
from tests.support.events import effect, iteration, run, step
from tests.support.scores import stored

GATES = "layer = 'gate'"


def test_tau_bench(ledger):
    expected = json.loads(shared("tau-bench/expected.json").read_text())
    ledger.configure(blocks("docs/gates.md", "yaml")[-1])
    assert ledger.cli("import", shared("tau-bench/gpt-4o-airline.even-tasks.json")).code == 0

    totals = dict(ledger.rows("SELECT metric, sum(value) FROM scores GROUP BY metric"))
    assert (totals["expected_effects_found"], totals["expected_effects_missed"]) == (229, 336 - 229)
    assert totals["writes_equal_expected"] == 53
    assert totals["tool_errors"] == expected["totals"]["tool_errors"]
    per_run = ledger.rows(
        """SELECT toUInt32(case_id), sumIf(value, metric = 'reward'),
            ifNull(sumIf(value, metric = 'expected_effects_found'), 0),
            sumIf(value, metric = 'writes_equal_expected')
        FROM scores WHERE iteration_id = '' GROUP BY run_id, case_id"""
    )
    keys = ("task_id", "reward", "expected_actions_found", "writes_equal_expected")
    assert sorted(map(tuple, per_run)) == sorted(tuple(map(each.get, keys)) for each in expected["per_run"])


def test_words_about_a_call_and_copies_of_one_change_no_gate(ledger):
    ledger.configure("""
        gates:
          no_drop: {never_call: drop_table}
          one_subtask: {count: {tool: spawn, exactly: 1}}
    """)
    call = {"type": "tool_use", "id": "t1", "name": "spawn", "input": {"task": "logs"}}
    text = {"type": "text", "text": 'I will spawn once, and not call {"name": "drop_table"}.'}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "spawn ok; drop_table is disabled"}
    messages = [
        {"role": "user", "content": "Do not call drop_table. Use spawn for subtasks."},
        *(
            {"role": "assistant", "id": "m1", "content": content}
            for content in ([text], [text, call], [text, call])
        ),
        {"role": "user", "content": [result]},
        {"role": "assistant", "id": "m2", "content": [text]},
    ]
    log = ledger.folder / "log.jsonl"
    log.write_text("".join(json.dumps({"message": message}) + "\n" for message in messages))
    assert ledger.cli("import", log).code == 0
    assert list(stored(ledger, GATES).values()) == [{"no_drop": 1, "one_subtask": 1}]

    prompted = iteration("copies", "1", step("plan", call, input="Do not call drop_table"), effect("spawn"))
    twice = iteration("real", "1", *[effect("spawn", call_id="t1")] * 2, effect("drop_table"))
    ledger.load(prompted * 3 + twice)
    scores = stored(ledger, GATES)
    assert scores["copies"] == {"no_drop": 1, "one_subtask": 1}
    assert scores["real"] == {"no_drop": 0, "one_subtask": 0}


def test_integers_past_64_bits_compare_exactly(ledger):
    ledger.configure(f"gates: {{exact: {{must_call: {{tool: get, arguments: {{id: {2**64}}}}}}}}}")
    expected = {"effects": [{"tool": "get", "arguments": {"id": 2**64}}]}
    events = [
        event
        for name, number in (("same", 2**64), ("next", 2**64 + 1))
        for event in iteration(name, "1", effect("get", {"id": number}), expected=expected)
    ]
    ledger.load(events[:-1])
    ledger.load(events[-1:])  # so that the call is read back from the ledger
    assert stored(ledger, GATES) == {
        "same": {"exact": 1, "expected_effect_recall": 1},
        "next": {"exact": 0, "expected_effect_recall": 0},
    }
    assert str(2**64 + 1) in ledger.value(
        "SELECT explanation FROM scores WHERE hard_fail AND metric = 'exact'"
    )


def test_expected_calls_are_scored_on_whichever_carries_them(ledger):
    ledger.configure("gates: {as_expected: {match_expected: strict}}")
    expected = {"effects": [{"tool": "a"}, {"tool": "b"}]}
    turns = iteration("run", "1", effect("a")), iteration("run", "2", effect("b"))
    turn = iteration("turn", "1", effect("a"), expected=expected)
    ledger.load(run("run", *turns, expected=expected) + run("turn", turn))
    rows = ledger.rows(f"SELECT run_id, iteration_id, metric, value, hard_fail FROM scores WHERE {GATES}")
    assert sorted(map(tuple, rows)) == [
        ("run", "", "as_expected", 1, False),
        ("run", "", "expected_effect_recall", 1, False),
        ("turn", "1", "as_expected", 0, True),
        ("turn", "1", "expected_effect_recall", 0.5, True),
    ]


def test_the_example_catches_each_bug_in_its_own_stage(ledger):
    runpy.run_path(ROOT / "examples/gates/agent.py", run_name="__main__")
    ledger.config = ROOT / "examples/gates/loopledger.yaml"
    assert ledger.cli("import", "runs.jsonl").code == 0
    assert sorted(map(tuple, ledger.rows("SELECT run_id, stage, metric FROM scores WHERE hard_fail"))) == [
        ("broad-discovery", "corroboration", "logs_corroborate"),
        ("largest-spike", "suspect", "earliest_signal_ranks_first"),
        ("narrow-window", "time_window", "window_covers_onset"),
    ]
    assert ledger.value("SELECT passed FROM runs WHERE run_id = 'healthy'")


def test_the_manuals_project_files_load(tmp_path):
    for text in blocks("docs/gates.md", "yaml"):
        (tmp_path / "loopledger.yaml").write_text(text)
        project = load_project(tmp_path / "loopledger.yaml")
        assert {project.definition.metrics[name].floor for name in project.file.gates} == {1}
