"""The manual's links, tests' names, queries and first steps."""

import random
import re
import shlex
import subprocess
import sys
from datetime import timedelta

import pytest

from loopledger.config.monitor import Monitor
from loopledger.config.project import load_project
from loopledger.workers.monitor import Watch
from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.events import START, effect, iteration, step, verdict
from tests.support.processes import Serve, eventually
from tests.support.simulation import HEALTHY, World, verdicts

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }
    assert page == "README.md" or f"({page})" in text_of("README.md")


def test_each_guarantee_names_tests_that_exist():
    defined = {
        name
        for path in ROOT.glob("tests/**/*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    named = set(re.findall(r"`(test_\w+)`", text_of("docs/guarantees.md")))
    assert len(named) > 20
    assert named <= defined


def test_every_query_runs_and_those_for_analysts_find_rows(ledger):
    parts = (
        step("plan", model="claude-haiku-4-5", usage={"input_tokens": 9}),
        effect("query", {"window": "1h"}),
    )
    usable = [
        verdict("v1-0", "2", name, 2)
        for name in load_project(None).definition.metrics
        if name.startswith(("final_", "continuation_"))
    ]
    ledger.load([*verdicts(random.Random(1), HEALTHY, "v1", 30), *iteration("r", "i", *parts), *usable])
    ledger.load([verdict("r", "i", "helpful", None)])
    for page in PAGES:
        for query in blocks(page, "sql"):
            result = ledger.cli("sql", query, "--json")
            assert result.code == 0, (page, result.err)
            assert result.json or page != "docs/sql.md", query
    views = {
        name
        for (name,) in ledger.rows(
            "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View'"
        )
    }
    assert set(re.findall(r"^\| `(\w+)`", text_of("docs/sql.md"), re.MULTILINE)) <= views


def test_the_events_and_settings_in_the_manual_are_valid(ledger):
    [events] = blocks("docs/concepts.md", "json")
    ledger.load(events.encode())
    assert ledger.rows("SELECT state FROM iterations") == [["complete"]]
    for page in ("docs/locate.md", "docs/operations.md"):
        [example] = blocks(page, "yaml")
        ledger.configure(example)
        assert load_project(ledger.config).file.model_fields_set


def commands(page):
    lines = re.findall(r'^loopledger ((?:"[^"]*"|[^"\n#])*)', "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(line) for line in lines if "demo" not in line and "--finding" not in line]


def test_from_an_alert_to_the_run_as_the_quick_start_says(ledger):
    pick, later = random.Random(1), START + timedelta(days=2)
    ledger.load(verdicts(pick, HEALTHY, "old", 150))
    assert "no alert in project 'default'" in ledger.cli("locate", "--finding").err
    ledger.load(verdicts(pick, World("evidence_pack", more_hard_fails=0.6), "new", 150, later))
    [finding] = Watch(ledger.store, Monitor(windows=["24h"])).look(later + timedelta(hours=13))

    assert "loopledger locate --finding" in text_of("docs/quick-start.md")
    found = ledger.cli("locate", "--finding", "--json").json
    assert found["sentence"] == finding.sentence
    assert "HARD FAIL" in ledger.cli("show", found["worst"][0]["run_id"]).out
    assert "its latest is in --project default" in ledger.cli("locate", "--finding", "--project", "b").err


def test_the_readme_and_the_quick_start_as_a_newcomer_follows_them(ledger, monkeypatch):
    ledger.configure(*blocks("docs/quick-start.md", "yaml"))
    with Serve("--data", ledger.data) as server:
        monkeypatch.setenv("LOOPLEDGER_URL", server.url)
        for page in ("README.md", "docs/quick-start.md"):
            [program] = blocks(page, "python")
            subprocess.run([sys.executable, "-c", program], check=True)
        eventually(lambda: ledger.value("SELECT countIf(state = 'complete') FROM runs") == 2)
        for arguments in commands("README.md") + commands("docs/quick-start.md"):
            result = ledger.cli(*(word.replace("RUN", "chat-1") for word in arguments))
            assert (result.code, result.err) == (0, ""), arguments
        assert "found_expected.docs 0 HARD FAIL" in ledger.cli("show", "ticket-4711").out
        assert "looks_up_the_order 1" in ledger.cli("show", "chat-1").out
        assert "as the tool gave it" in ledger.cli("evaluate", "--judge", "--dry-run").out
