import re

import pytest

from loopledger.config.file import ProjectFile
from loopledger.config.project import load_project
from loopledger.schemas.errors import UsageError
from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.events import iteration, step, verdict

CHECKS = (
    "from loopledger.evaluators import evaluator\n@evaluator\ndef short(output): return len(output) < 9\n"
)


@pytest.fixture
def load(ledger):
    (ledger.folder / "cases.yaml").write_text("- {case_id: one, expected: {ranked: {docs: {a: 1}}}}")

    def load(text, checks=CHECKS):
        ledger.configure(text, checks=checks)
        return load_project(ledger.config)

    return load


def test_the_file_from_init_changes_nothing_and_each_of_its_examples_is_valid(ledger, load):
    assert ledger.cli("init").code == 0
    text = (ledger.folder / "loopledger.yaml").read_text()
    assert load(text).file == ProjectFile()
    assert ledger.cli("init").code == 2

    examples = "\n".join(line.removeprefix("# ") for line in text.splitlines()[2:])
    project = load(examples)
    assert project.file.model_fields_set >= ProjectFile.model_fields.keys() - {"sources"}
    assert [stage for stage in project.definition.stages if stage in ("plan", "act", "answer")] == [
        "plan",
        "act",
        "answer",
    ]


def test_the_manual_names_every_key_and_its_examples_load(load):
    examples = blocks("docs/project-file.md", "yaml")
    assert examples
    for example in examples:
        assert load(example).file != ProjectFile()
    keys = re.findall(r"^\| `(\w+)`", (ROOT / "docs/project-file.md").read_text(), re.MULTILINE)
    assert set(keys) >= ProjectFile.model_fields.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stagse: [a]", "unknown key 'stagse'; did you mean 'stages'?"),
        ("metrics: {helpful: {flor: 1}}", "metrics.helpful: unknown key 'flor'; did you mean 'floor'?"),
        ("packs: {diagnostic_lop: false}", "did you mean 'diagnostic-loop'?"),
        ("abandon_after: 5", "abandon_after: 5 is not a duration"),
        ("composites: {good: {when: 'a >'}}", "is not a condition"),
        ("composites: {good: {when: '__import__(\"os\") > 1'}}", "is not a condition"),
        ("composites: {good: {}}", "either `mean` or `when`"),
        ("composites: {good: {when: tool_erors == 0}}", "did you mean 'tool_errors'?"),
        ("composites: {good: {mean: [recal_soft.docs]}}", "did you mean 'recall_soft'?"),
        ("masking: {patterns: ['(']}", "not a regular expression"),
        ("evaluators: missing.py", "cannot load missing.py"),
        ("evaluators: checks.py:shrot", "did you mean 'short'?"),
        ("stages: [a\nb: c", "line"),
        ("stages: [plan, act]\ngates: {safe: {stage: atc, never_call: rm}}", "did you mean 'act'?"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(text)


def test_an_evaluator_that_asks_for_an_unknown_input_is_told_the_nearest(load):
    with pytest.raises(UsageError, match="did you mean 'output'"):
        load("evaluators: checks.py", CHECKS.replace("short(output)", "short(outptu)"))


def test_stages_floors_composites_and_sources_of_a_users_own(ledger, load):
    load("""
        stages: [think, search, answer]
        cases: cases.yaml
        metrics:
          helpful: {stage: answer, scale: [1, 2, 3, 4, 5], floor: 3}
          planned: {stage: think, floor: 1}
        composites:
          good: {when: helpful >= 4 and not planned == 0}
          unknown: {mean: [helpful, never_scored]}
        sources:
          ranked: {stage: search, path: result.hits}
    """)
    events = iteration("r", "i", step("search", {"result": {"hits": {"docs": ["b", "a"]}}}), case_id="one")
    ledger.load([*events, verdict("r", "i", "helpful", 2), verdict("r", "i", "planned", False)])
    assert ledger.value("SELECT first_failing_stage FROM iterations") == "think"
    assert ledger.rows("SELECT mean, inherited FROM stage_scores WHERE stage = 'answer'") == [[0.4, True]]
    assert dict(ledger.rows("SELECT name, value FROM composites WHERE name IN ('good', 'unknown')")) == {
        "good": 0,
        "unknown": None,
    }
    assert ledger.value("SELECT value FROM scores WHERE metric = 'rr_strict.docs'") == 0.5
