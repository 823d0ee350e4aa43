"""The pytest plugin: records a test's agent run, asserts its gates, and repeats it.

Every pytest run loads this module, so all else is imported only once a test asks for it.

PYTEST_DONT_REWRITE
"""

import os
from collections import defaultdict
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from loopledger.pytest_plugin.checks import AgentRun

MARKER = "loopledger"
_OPTIONS = ("repeat", "gates", "config")
_TRIAL = "loopledger_trial"
_AGENT_RUN = pytest.StashKey["AgentRun"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("loopledger").addoption(
        "--loopledger-repeat", type=int, metavar="N", help="Run each test marked `loopledger` N times."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(repeat=1, gates=[...], config=PATH): record the test's agent run, and assert its gates",
    )


def _options(node: pytest.Item) -> dict[str, Any] | None:
    """The marker's keywords, the closest mark winning; None if the test is not marked."""
    marks = list(node.iter_markers(MARKER))
    options = {key: value for mark in reversed(marks) for key, value in mark.kwargs.items()}
    if any(mark.args for mark in marks) or options.keys() - set(_OPTIONS):
        pytest.fail(f"{node.nodeid}: the {MARKER} marker takes the keywords {', '.join(_OPTIONS)}", False)
    return options if marks else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    options = _options(metafunc.definition)
    if options is None:
        return
    repeat = metafunc.config.getoption("loopledger_repeat")
    repeat = options.get("repeat", 1) if repeat is None else repeat
    if type(repeat) is not int or repeat < 1:
        pytest.fail(f"{metafunc.definition.nodeid}: repeat must be 1 or more, not {repeat!r}", False)
    if repeat > 1:
        metafunc.fixturenames.append(_TRIAL)
        metafunc.parametrize(_TRIAL, range(1, repeat + 1), ids="trial{}".format)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if item.get_closest_marker(MARKER) and isinstance(item, pytest.Function):
        # A list of its own, since the tests of one function share theirs.
        item.fixturenames = list(dict.fromkeys(["agent_run", *item.fixturenames]))
    yield


@pytest.fixture
def agent_run(request: pytest.FixtureRequest) -> Iterator["AgentRun"]:
    """What any recorder records during the test. Nothing of it is spooled or shipped."""
    try:
        from loopledger.pytest_plugin.checks import AgentRun
    except ModuleNotFoundError as error:
        message = f"checking gates needs {error.name}: install loopledger as loopledger[cli]"
        raise pytest.fail.Exception(message, pytrace=False) from None
    from loopledger.producers.testing import capture

    with capture() as recording:
        request.node.stash[_AGENT_RUN] = run = AgentRun(recording, _project_file(request.node))
        yield run
    del request.node.stash[_AGENT_RUN]


def _project_file(node: pytest.Item) -> Path | None:
    """The marker's, else the variable's, else the nearest one from the test's folder up to the root."""
    if named := (_options(node) or {}).get("config"):
        return Path(node.path.parent, named)
    if named := os.environ.get("LOOPLEDGER_CONFIG"):
        return node.config.invocation_params.dir / named
    folders = [folder for folder in node.path.parents if folder.is_relative_to(node.config.rootpath)]
    return next(filter(Path.exists, (folder / "loopledger.yaml" for folder in folders)), None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    options = _options(item)
    if hasattr(item, "callspec") and _TRIAL in item.callspec.params:
        item.user_properties.append((_TRIAL, _without_trial(item.nodeid, item.callspec.params[_TRIAL])))
    yield
    if options is not None and _AGENT_RUN in item.stash:
        gates = options.get("gates", ())
        item.stash[_AGENT_RUN].assert_gates(*(gates if isinstance(gates, list | tuple | set) else [gates]))


def _without_trial(nodeid: str, trial: int) -> str:
    test, _, parameters = nodeid.removesuffix("]").partition("[")
    others = "-".join(part for part in parameters.split("-") if part != f"trial{trial}")
    return f"{test}[{others}]" if others else test


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    """Says what the repeats prove. It reads the reports, which also come back from xdist's workers."""
    trials: dict[str, list[bool]] = defaultdict(list)
    for outcome in ("passed", "failed"):
        for report in terminalreporter.stats.get(outcome, ()):
            if test := dict(getattr(report, "user_properties", ())).get(_TRIAL):
                trials[test].append(outcome == "passed")
    if not trials:
        return
    from loopledger.schemas.ladder import percent_above

    terminalreporter.section("loopledger")
    for test, passed in sorted(trials.items()):
        line = f"{test}: {sum(passed)} of {len(passed)} passed"
        if all(passed):
            bound = percent_above(1 - 0.05 ** (1 / len(passed)))
            line += f", which bounds its failure rate only below {bound}, at 95% confidence"
        terminalreporter.line(line)
