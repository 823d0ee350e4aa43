"""`loopledger import` on the examples and on public data with known answers."""

import gzip
import json
import shlex
from collections import Counter

import pytest

from loopledger.ingest.cases import read_cases
from tests.support.data import ROOT, shared
from tests.support.docs import blocks
from tests.support.files import EXAMPLES, example, read_file

EVENTS = EXAMPLES / "events.jsonl"


def imported(ledger, *arguments, input=None):
    result = ledger.cli("import", "--json", *arguments, input=input)
    assert result.code == 0, result.err
    return result.json


def rows(ledger, sql):
    return [tuple(row) for row in ledger.rows(sql)]


def test_tau_bench(ledger):
    path = shared("tau-bench/gpt-4o-airline.even-tasks.json")
    expected = json.loads(shared("tau-bench/expected.json").read_text())
    assert imported(ledger, path)["runs"] == expected["runs"]
    runs = ledger.records(
        """
        SELECT toInt32(case_id) AS task_id, toFloat64(passed) AS reward, iterations AS user_messages,
            assistant_messages, tool_calls, distinct_tool_call_ids, tool_errors, expected_actions, state
        FROM runs
        LEFT JOIN (SELECT run_id, countIf(stage = 'model') AS assistant_messages FROM steps GROUP BY run_id)
            AS s ON s.run_id = runs.run_id
        LEFT JOIN (
            SELECT run_id, count() AS tool_calls, uniqExact(call_id) AS distinct_tool_call_ids,
                countIf(is_error) AS tool_errors
            FROM effects GROUP BY run_id) AS e ON e.run_id = runs.run_id
        LEFT JOIN (
            SELECT run_id, JSONLength(body, 'expected', 'effects') AS expected_actions
            FROM events WHERE type = 'run_started') AS x ON x.run_id = runs.run_id
        """
    )
    assert {run.pop("state") for run in runs} == {"complete"}
    names = list(runs[0])
    assert Counter(tuple(run.values()) for run in runs) == Counter(
        tuple(run[name] for name in names) for run in expected["per_run"]
    )
    for name in names[1:]:
        assert sum(run[name] for run in runs) == expected["totals"][name]
    assert ledger.cli("reliability", "--json").json["pass_hat_k"] == pytest.approx(expected["pass_hat_k"])
    assert imported(ledger, path)["new_events"] == 0


def test_transcripts(ledger):
    expected = json.loads(shared("transcripts/expected.json").read_text())
    for name in expected:
        imported(ledger, shared(f"transcripts/{name}"), "--label", f"file={name[:6]}")
    chat, log = expected["holmes-backend-latency.json"], expected["anthropic-messages-log.jsonl"]

    def of(file, columns, view, rest=""):
        runs = f"SELECT run_id FROM runs WHERE labels['file'] = '{file}'"
        return rows(ledger, f"SELECT {columns} FROM {view} WHERE run_id IN ({runs}) {rest}")

    assert of("holmes", "count()", "iterations") == [(chat["roles"]["user"],)]
    assert of("holmes", "count()", "steps") == [(chat["roles"]["assistant"],)]
    assert dict(of("holmes", "tool, count()", "effects", "GROUP BY tool")) == chat["tool_names"]
    assert of("holmes", "count(duration_ms)", "iterations") == [(0,)]

    assert of("anthro", "count(), countIf(is_error)", "effects") == [
        (log["tool_results"], log["tool_errors"])
    ]
    usage = log["usage_last_line_per_message_id"]
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    sums = "count(), sum(input_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(output_tokens)"
    assert of("anthro", sums, "steps") == [
        (log["llm_calls"], usage["input_tokens"] + read + written, read, written, usage["output_tokens"])
    ]


def test_the_manuals_command_and_a_second_import(ledger, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "import")
    arguments = shlex.split(blocks("docs/import.md", "sh")[0].splitlines()[1])[2:]
    assert imported(ledger, *arguments)["runs"] == 3
    assert rows(
        ledger,
        "SELECT iteration_id, metric, value FROM scores WHERE source IN ('recorded', 'human') ORDER BY ALL",
    ) == [
        ("", "reward", 1),
        ("a", "evidence_pack_role_fit", 2),
        ("a", "helpfulness", 0.75),
        ("b", "evidence_pack_role_fit", None),
        ("b", "helpfulness", 0.5),
    ]
    assert rows(ledger, "SELECT iteration_id, triage FROM iterations WHERE run_id = '007' ORDER BY ALL") == [
        ("a", ""),
        ("b", "reasoning"),
    ]
    human = "SELECT iteration_id, value FROM score_history WHERE source = 'human' AND metric != 'triage'"
    assert sorted(rows(ledger, human)) == [("a", 1), ("b", None)]
    before = ledger.views()
    assert imported(ledger, *reversed(arguments))["new_events"] == 0
    assert ledger.views() == before


def test_the_manuals_samples(tmp_path):
    for table in blocks("docs/import.md", "csv"):
        read = read_file(table)
        assert read.events and not read.rejections
    (tmp_path / "cases.yaml").write_text(blocks("docs/cases.md", "yaml")[1])
    (tmp_path / "cases.csv").write_text(blocks("docs/cases.md", "csv")[0])
    assert read_cases(tmp_path / "cases.yaml") == read_cases(tmp_path / "cases.csv")


def test_scores_may_come_first_be_corrected_and_never_leave_their_scale(ledger):
    table = "run_id,iteration,metric,score\n007,2,evidence_pack_role_fit,{}\n".format
    imported(ledger, "-", input=gzip.compress(table(0).encode()))
    imported(ledger, EVENTS, "-", input=table(1))
    refused = ledger.cli("import", "-", input=table(7))
    assert refused.code == 1 and "standard input: line 2: 7 is off the scale" in refused.err
    assert rows(ledger, "SELECT iteration_id FROM iterations ORDER BY number") == [("a",), ("b",)]
    assert rows(ledger, "SELECT iteration_id, value FROM scores WHERE source = 'recorded'") == [("b", 1)]


def test_a_log_that_grew_equals_the_whole_log(ledger):
    lines = example("message-log.jsonl").splitlines(keepends=True)
    for project, sizes in {"grown": (2, 4), "whole": (4,)}.items():
        for size in sizes:
            assert imported(ledger, "--project", project, "-", input="".join(lines[:size]))["conflicts"] == 0
    views = ledger.views()
    for view in ("runs", "iterations", "steps", "effects", "scores"):
        grown, whole = (
            [row | {"project": ""} for row in views[view] if row["project"] == project]
            for project in ("grown", "whole")
        )
        assert whole and grown == whole, view
