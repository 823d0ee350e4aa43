"""The reference names all that ships, and its examples work."""

import re

from loopledger.config.project import load_project
from loopledger.evaluators.decisions.rules import GUIDANCE
from loopledger.evaluators.inputs import INPUTS
from loopledger.evaluators.packs import diagnostic_loop
from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.events import iteration, step
from tests.support.scores import stored


def test_the_reference_is_complete():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    definition = load_project(None).definition
    names = {
        *definition.metrics,
        *(composite.name for composite in definition.composites),
        *diagnostic_loop.Settings.__struct_fields__,
        *INPUTS,
        *GUIDANCE,
    }
    assert names - set(re.findall(r"`(\w+)", text)) == set()


def test_the_examples_work_together(ledger):
    (checks,) = blocks("docs/metrics.md", "python")
    ledger.configure("".join(blocks("docs/metrics.md", "yaml")), checks=checks)
    search = step("search", {"response": {"hits": {"theory": ["c7"]}}})
    expected = {"ranked": {"theory": {"c7": 1}}}
    for name, answer in (("cited", "See c7"), ("uncited", "Trust me")):
        ledger.load(iteration(name, "1", search, output=answer, expected=expected))
    assert stored(ledger, "hard_fail") == {"uncited": {"cites_a_source": 0}}
    assert stored(ledger)["cited"]["precision_at_5.theory"] == 0.2
    rates = ledger.rows("SELECT run_id, value FROM composites WHERE name = 'grounded_answer_rate'")
    assert dict(rates) == {"cited": 1, "uncited": 0}
