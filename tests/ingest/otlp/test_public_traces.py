import json
from collections import Counter

from tests.support.data import shared


def test_recorded_traces_of_six_frameworks_give_their_known_counts(ledger):
    expected = json.loads(shared("otlp/expected.json").read_text())
    del expected["definitions"]
    for name in expected:
        assert ledger.cli("import", "--project", name, shared(f"otlp/{name}")).code == 0
    again = ledger.cli("import", "--json", "--project", "crewai.otlp.jsonl", shared("otlp/crewai.otlp.jsonl"))
    assert (again.json["new_events"], again.json["conflicts"]) == (0, 0)

    views = ledger.views() | {"spans": ledger.records("SELECT * FROM spans")}
    for name, known in expected.items():
        rows = {view: [row for row in every if row["project"] == name] for view, every in views.items()}
        ids = {row["span_id"] for row in rows["spans"]}
        counted = {
            "spans": len(rows["spans"]),
            "traces": len(rows["iterations"]),
            "spans_with_missing_parent": sum(row["parent"] not in {"", *ids} for row in rows["spans"]),
            "llm_calls": sum(bool(row["model"]) for row in rows["steps"]),
            "tool_calls": len(rows["effects"]),
            "tool_names": Counter(row["tool"] for row in rows["effects"]),
            "input_tokens": sum(row["input_tokens"] or 0 for row in rows["steps"]),
            "output_tokens": sum(row["output_tokens"] or 0 for row in rows["steps"]),
        }
        assert counted == {key: known[key] for key in counted}, name
        assert {(row["state"], row["completeness"]) for row in rows["iterations"]} == {
            ("complete", "assumed")
        }
        assert {row["stage"] for row in rows["steps"]} <= {"agent", "model", "tools", "retrieval"}
        assert all(type(json.loads(row["arguments"])) is dict for row in rows["effects"])
    calls = {
        (row["tool"], row["arguments"]) for row in views["effects"] if row["project"].startswith("crewai")
    }
    assert ("temperature_forecast", '{"city":"New York City","days":3}') in calls
