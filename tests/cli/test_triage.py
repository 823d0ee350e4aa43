import csv
import io
import runpy
from datetime import timedelta

from loopledger.producers.testing import capture
from tests.support.data import ROOT, shared
from tests.support.docs import blocks
from tests.support.events import START, iteration, run, step, verdict


def sizes(found):
    return {cluster["cause"]: cluster["count"] for cluster in found["clusters"]}


def trial(case, correct, variant=None, number=0, version="v1", status="ok", claims=2, parts=()):
    name = f"{case}-{version}-{variant}-{number}"
    labels = {key: value for key, value in (("version", version), ("variant", variant)) if value}
    return [
        *run(name, iteration(name, "1", *parts, status=status), case_id=case, labels=labels),
        verdict(name, "1", "correct", correct, floor=1),
        verdict(name, "1", "claims_supported", claims, floor=1),
    ]


def test_sixty_failures_fall_into_their_clusters_as_evidence_arrives(ledger, monkeypatch):
    monkeypatch.setenv("LOOPLEDGER_DISABLED", "1")
    example = runpy.run_path(str(ROOT / "examples/triage/policy_assistant.py"))

    def after(action):
        with capture() as recording:
            action()
        ledger.load(recording.lines)
        return sizes(ledger.cli("triage", "--json").json)

    by_rules = {"retrieval": 24, "hallucination": 7, "truncation": 3}
    assert after(example["runs"]) == by_rules | {"needs_review": 26}
    assert after(example["variants"]) == by_rules | {"context": 9, "reasoning": 5, "needs_review": 12}
    assert list(after(example["labels"]).items()) == [
        ("retrieval", 24),
        ("grader", 11),
        ("context", 9),
        ("hallucination", 7),
        ("reasoning", 6),
        ("truncation", 3),
    ]
    printed = [line.split() for line in ledger.cli("triage").out.splitlines()]
    assert all(line.split() in printed for line in blocks("docs/triage.md", "text")[0].splitlines())
    relabelled = after(lambda: exec(blocks("docs/triage.md", "python")[0], {}))
    assert (relabelled["grader"], relabelled["dataset"]) == (10, 1)


def test_what_variant_runs_show(ledger):
    def case(name, *variants, **plain):
        return trial(name, 0, **plain) + [event for each in variants for event in trial(name, *each)]

    ledger.load(
        case("oracle", (1, "oracle_context"), (1, "stronger_model"))
        + case("invented", (1, "oracle_context"), claims=0)
        + case("still invented", (1, "stronger_model"), claims=0)
        + case("ungrounded")
        + trial("ungrounded", 0, "oracle_context", claims=0)
        + case("prompt", (0, "prompt:a"), (1, "prompt:b"), (1, "higher_effort"))
        + case("effort", (0, "oracle_context"), (1, "higher_effort"), (1, "stronger_model"))
        + case("model", (0, "prompt"), (0, "higher_effort"), (1, "stronger_model"))
        + case("nothing helps", (0, "prompt"), (0, "stronger_model"))
        + case("flaky", (1, None, 1), (1, "prompt"))
        + case("other version", (1, "prompt", 0, "v0"))
        + case("any version", (1, "prompt", 0, None))
        + case("crashed", (1, "prompt", 0, "v1", "error"))
        + case("cut off", (1, "prompt"), parts=[step("answer", stop_reason="length")])
        + case("typo", (1, "orakle"))
        + [
            event
            for name in "abc"
            for variant in (None, "cheaper_model")
            for event in trial(name, 1, variant)
        ]
        + trial("a", 0, "lower_effort")
    )
    assert dict(ledger.rows("SELECT case_id, cause FROM failures WHERE variant = ''")) == {
        "oracle": "retrieval",
        "invented": "retrieval",
        "still invented": "hallucination",
        "ungrounded": "hallucination",
        "prompt": "prompt",
        "effort": "reasoning",
        "model": "model_mismatch",
        "any version": "prompt",
        "cut off": "truncation",
    } | dict.fromkeys(("nothing helps", "flaky", "other version", "crashed", "typo"), "needs_review")
    found = ledger.cli("triage", "--json").json
    conclusions = {each["variant"]: each["conclusion"] for each in found["variants"]}
    assert conclusions["stronger_model"] == "fixes 4 of 5 failing cases"
    assert conclusions["cheaper_model"].startswith("does as well")
    assert conclusions["lower_effort"].startswith("does worse")
    assert (found["failures"], found["unknown_variants"]) == (14, ["orakle"])
    assert sizes(ledger.cli("triage", "--label", "variant=lower_effort", "--json").json) == {
        "needs_review": 1
    }


def test_two_cohorts(ledger):
    events = []
    for number in range(40):
        cut = [step("answer", stop_reason="max_tokens")] * (number < 15)
        events += trial(f"c{number}", number < 38, version="v1", parts=cut)
        events += trial(f"c{number}", number < 37, version="v2")
    ledger.load(events)
    sides = ("--baseline", "version=v1", "--candidate", "version=v2")
    truncation, review = ledger.cli("triage", *sides, "--json").json["changes"]
    assert (truncation["cause"], truncation["difference"], truncation["verdict"]) == (
        "truncation",
        -0.375,
        "fewer",
    )
    assert review["low"] < 0 < review["high"] and review["verdict"] == "unclear"
    assert "-37.5%" in ledger.cli("triage", *sides, "--kind", "initial").out
    assert "No finished run" in ledger.cli("triage", *sides[:3], "version=v3").out


def test_a_sheet_of_labels_from_the_documented_query(ledger, tmp_path):
    refused = trial("refused", 0, parts=[step("answer", stop_reason="refusal")])
    cleared = verdict(refused[0]["run_id"], "1", "triage", None, label="correct_refusal", source="human")
    ledger.load([*trial("a", 0), *trial("b", 0), *refused, cleared])
    exported = ledger.cli("sql", blocks("docs/triage.md", "sql")[0], "--format", "CSVWithNames").out
    rows = list(csv.reader(io.StringIO(exported)))
    rows[1][rows[0].index("label")] = "Dataset"
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert ledger.cli("import", "labels.csv").code == 0
    found = ledger.cli("triage", "--json").json
    assert (sizes(found), found["correct_refusals"]) == ({"dataset": 1, "needs_review": 1}, 1)


def test_an_iteration_that_hangs_is_a_harness_failure_once_abandoned(ledger):
    ledger.configure("abandon_after: 1h")
    ledger.load(iteration("recent", "1")[:-1])
    ledger.runner.clock = lambda: int((START - timedelta(days=1)).timestamp() * 1e6)
    ledger.load(iteration("old", "1")[:-1])
    assert ledger.rows("SELECT run_id, cause FROM failures") == [["old", "harness"]]


def test_tau_bench_fails_where_its_reward_is_0(ledger):
    ledger.cli("import", shared("tau-bench/gpt-4o-airline.even-tasks.json"))
    assert sizes(ledger.cli("triage", "--json").json) == {"tool": 47, "needs_review": 4}
    assert ledger.value("SELECT count() FROM failures JOIN runs USING run_id WHERE NOT passed") == 51
