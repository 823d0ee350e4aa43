import shutil
import subprocess
import sys

import pytest

import loopledger.pytest_plugin.checks  # noqa: F401 - pytester unloads what an inner run imports first
from tests.support.data import ROOT
from tests.support.docs import blocks

pytest_plugins = ["pytester"]


@pytest.fixture
def run_tests(pytester, monkeypatch):
    """Runs a test module beside the example's agent and project file."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("LOOPLEDGER_URL", (pytester.path / "shipped.jsonl").as_uri())
    shutil.copytree(ROOT / "examples/bringup", pytester.path, dirs_exist_ok=True)

    def run(text, *options):
        imports = "import pytest, loopledger\nfrom agent import investigate\n"
        (pytester.path / "test_it.py").write_text(imports + text)
        return pytester.runpytest_inprocess("-p", "loopledger.pytest_plugin", "test_it.py", *options)

    return run


def test_the_documented_tests_pass_and_leave_nothing_behind(run_tests, pytester):
    (documented,) = blocks("docs/bringup.md", "python")
    assert documented == (ROOT / "examples/bringup/test_agent.py").read_text()
    result = run_tests(documented)
    result.assert_outcomes(passed=11)
    result.stdout.fnmatch_lines(["*test_every_gate_is_green: 10 of 10 passed, *below 26%, at 95% confidence"])
    assert not (pytester.path / "shipped.jsonl").exists()


def test_a_flaky_agent_fails_with_the_earliest_red_gate_first(run_tests):
    result = run_tests(
        """
bugs = iter([[], ["narrow-window"], [], [], [], []])
@pytest.mark.loopledger(repeat=10)
@pytest.mark.parametrize("alert", ["a", "b"])
def test_it(alert):
    investigate(alert, next(bugs))
""",
        "--loopledger-repeat=3",
    )
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(
        [
            "gate window_covers_onset of stage time_window is red on iteration 1: expected*called*11:50*",
            "gate top_suspect_moved_first *",
            "*test_it[[]b[]]: 2 of 3 passed",
        ]
    )


def test_gates_can_be_chosen_or_written_in_the_test(run_tests):
    result = run_tests("""
from loopledger.evaluators.gates import gate

@gate(per="run")
def few_calls(effects):
    return len(effects) <= 4

@pytest.mark.loopledger(gates=["window_covers_onset", few_calls])
def test_passes():
    investigate("alert", ["broad-discovery"])

@pytest.mark.loopledger(gates=few_calls)
def test_fails():
    with loopledger.MemoryRecorder().iteration() as iteration:
        for _ in range(5):
            iteration.effect("look")
""")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["gate few_calls is red on the run*"])


@pytest.mark.parametrize(
    ("marker", "body", "message"),
    [
        ("", "pass", "recorded no iteration"),
        ("gates='one_findings'", "investigate('a')", "did you mean 'one_finding'"),
        ("config='empty.yaml'", "investigate('a')", "no gate applies"),
        ("config='missing.yaml'", "investigate('a')", "missing.yaml"),
        (
            "config='odd.yaml', gates='later'",
            "investigate('a')",
            "later was not checked: only for continuation",
        ),
        ("", "loopledger.MemoryRecorder().iteration().__enter__()", "has not finished"),
        ("repeat=0", "pass", "repeat must be 1 or more"),
        ("10", "pass", "takes the keywords"),
    ],
)
def test_a_test_that_checks_nothing_does_not_pass(run_tests, pytester, marker, body, message):
    pytester.makefile(".yaml", empty="gates:", odd="gates: {later: {kinds: continuation, never_call: x}}")
    isolated = f"import contextvars\n    contextvars.copy_context().run(exec, {body!r}, globals())"
    result = run_tests(f"@pytest.mark.loopledger({marker})\ndef test_it():\n    {isolated}\n")
    assert result.ret != 0
    assert message in result.stdout.str()


def test_loading_it_is_cheap_and_using_it_needs_no_database():
    script = """
import sys, pytest
before = set(sys.modules)
import loopledger.pytest_plugin
assert set(sys.modules) - before == {"loopledger", "loopledger.pytest_plugin"}
import loopledger.pytest_plugin.checks
assert not {"chdb", "clickhouse_connect"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
