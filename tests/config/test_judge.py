from textwrap import dedent

import pytest

from loopledger.config.project import load_project
from loopledger.schemas.errors import UsageError
from tests.support.anthropic import record_of, suites_of
from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.judge import api as api
from tests.support.judge import diagnosis, import_events

SUITE = "{question: Is it polite, anchors: {0: Rude, 1: Curt, 2: Polite}, inputs: output"


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "loopledger.yaml").write_text(dedent(text))
        return load_project(tmp_path / "loopledger.yaml", **options)

    return load


def paid(project):
    return {each.name: each for each in project.evaluators if each.paid}


@pytest.mark.parametrize("text", ["judge: true", "judge: on", "judge: {}", "judge: {samples: 3}"])
def test_the_section_turns_it_on(load, text):
    assert paid(load(text))


@pytest.mark.parametrize(
    "text", ["", "judge:", "judge: off", "judge: {enabled: false}", f"suites: {{p: {SUITE}}}}}"]
)
def test_otherwise_only_the_flag_does(load, text):
    assert not paid(load(text))
    assert paid(load(text, judge=True))


def test_only_what_can_change_a_verdict_changes_the_version(load):
    def version(text):
        return paid(load(text, judge=True))["judge.final_answer"].version

    assert version("judge: {daily_budget: $3, concurrency: 2, sample_rate: 0.1, max_tokens: 900}") == version(
        ""
    )
    changes = ["", "judge: {model: claude-opus-5-6}", "judge: {effort: low}", "judge: {samples: 3}"]
    changes.append("suites: {final_no_root_cause_claim: {question: Is the cause open}}")
    assert len(set(map(version, changes))) == len(changes)


def test_suites_and_packs_can_be_turned_off_isolated_and_moved(load):
    evaluators = paid(
        load("""
        judge: {kinds: continuation}
        packs: {diagnosis-decision: false}
        suites:
          request_addressed: false
          final_no_root_cause_claim: {isolate: true}
        metrics:
          claims_supported: {stage: reply}
        """)
    )
    assert {name: len(each.metrics) for name, each in evaluators.items()} == {
        "judge.suite.final_no_root_cause_claim": 1,
        "judge.final_answer": 4,
        "judge.frame_update": 3,
        "judge.observation_resolution": 1,
        "judge.reply": 1,
        "judge": 1,
    }
    assert {each.kinds for each in evaluators.values()} == {("continuation",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("judge: {modle: x}", "did you mean 'model'"),
        ("judge: {sample_rate: 10}", "judge.sample_rate"),
        ("judge: {daily_budget: .inf}", "judge.daily_budget"),
        ("suites: {claim_supported: {isolate: true}}", "did you mean 'claims_supported'"),
        ("suites: {p: {question: Polite, inputs: output}}", "suites.p: give its anchors"),
        ("suites: {p: {question: Polite, inputs: output, anchors: {1: a, 2: b}}}", "each of 0, 1 and 2"),
        (f"suites: {{p: {SUITE}, context: inptu}}}}", "did you mean 'input'"),
        (f"suites: {{is it polite: {SUITE}}}}}", "letters, digits"),
        (f"suites: {{reward: {SUITE}}}}}", "another metric"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_the_manuals_files_load(load):
    examples = blocks("docs/judge.md", "yaml")
    assert examples
    for text in examples:
        assert paid(load(text, judge=True))


def test_an_own_suite_joins_its_stages_call_or_reads_the_whole_run(ledger, api):
    ledger.configure(
        f"suites: {{polite: {SUITE}, stage: final_answer}},"
        f" whole: {SUITE}, context: conversation, level: run}}}}"
    )
    import_events(ledger, diagnosis("a"), "--judge")
    assert sorted(len(suites_of(each)) for each in api.requests) == [1, 1, 2, 2, 3, 6, 6]
    (whole,) = [record_of(each) for each in api.requests if suites_of(each) == ["whole"]]
    assert "Tuesday" in whole
    assert "The other stays under" in whole
    own = """SELECT metric, iteration_id, stage, value, floor FROM scores
        WHERE metric IN ('polite', 'whole') ORDER BY ALL"""
    assert ledger.rows(own) == [
        ["polite", "1", "final_answer", 2, 1],
        ["polite", "2", "final_answer", 2, 1],
        ["whole", "", "", 2, 1],
    ]


def test_the_example_project_is_judged(ledger, api):
    ledger.config = ROOT / "examples/judge/loopledger.yaml"
    assert ledger.cli("import", ROOT / "examples/judge/chats.jsonl").code == 0
    assert ledger.rows("SELECT count(), avg(value) FROM scores WHERE metric = 'confirms_before_acting'") == [
        [3, 2]
    ]
    assert len(api.requests) == 3
