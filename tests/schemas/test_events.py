import json

import jsonschema
import pytest

from loopledger.ingest.lines import LineChecker
from tests.support.data import ROOT
from tests.support.events import effect, iteration, run, step, verdict
from tests.support.ledger import lines_of, run_cli

SCHEMA = json.loads((ROOT / "docs/events.schema.json").read_text())
EVENTS = [*run("r", iteration("r", "i", step("plan"), effect("search"))), verdict("r", "i", "helpful", 1)]


def test_the_published_schema_is_the_generated_one():
    assert run_cli("schema").json == SCHEMA


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: event["type"])
def test_the_schema_and_the_ledger_require_the_same_fields(event):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    assert validator.is_valid(event | {"a_later_field": 1})
    for field in event:
        without = {name: value for name, value in event.items() if name != field}
        assert validator.is_valid(without) == bool(LineChecker().check(lines_of([without])).events), field
