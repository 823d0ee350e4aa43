import csv
import io
import json
from datetime import timedelta

import pytest

from loopledger.config.project import load_project
from loopledger.workers.judging.examples import example_requests
from tests.support.anthropic import Verdicts, record_of, suites_of
from tests.support.data import shared
from tests.support.events import START, iteration, verdict
from tests.support.judge import api as api
from tests.support.judge import chats, import_events

SUITE = "claims_supported"


def test_it_gives_the_published_kappa_and_alpha(ledger):
    published = json.loads(shared("judge-agreement/llmjudge.json").read_text())
    events = []
    for name, judge in published.items():
        table = enumerate(judge["counts_human_by_judge"])
        pairs = [(human, given) for human, row in table for given, n in enumerate(row) for _ in range(n)]
        for number, (human, given) in enumerate(pairs):
            subject = f"q{number // 50}", str(number), name
            events += [verdict(*subject, given, source="llm"), verdict(*subject, human, source="human")]
    ledger.load(events)
    found = ledger.cli("calibrate", "--json").json["suites"]
    for name, judge in published.items():
        assert found[name]["human"]["confusion"] == judge["counts_human_by_judge"]
        assert round(found[name]["human"]["kappa"], 4) == judge["published_kappa"]
        assert round(found[name]["human"]["alpha"], 4) == judge["published_ordinal_alpha"]


def test_labels_of_chosen_cases_give_agreement_and_the_worst_but_no_corrected_rate(ledger):
    later = START + timedelta(hours=1)
    ledger.load(
        [
            verdict(f"r{n}", "1", SUITE, value, explanation=f"\x1b[2Jjudge {n}")
            for n, value in enumerate([2, 2, 1, 0])
        ]
        + [verdict(f"r{n}", "1", SUITE, value, source="human") for n, value in enumerate([1, 2, 1])]
        + [
            verdict("r1", "1", SUITE, 0, later, source="human"),
            verdict("r2", "1", SUITE, None, later, source="human"),
        ]
    )
    found = ledger.cli("calibrate", "--json").json["suites"][SUITE]
    assert found["human"]["confusion"] == [[0, 0, 1], [0, 1, 1], [0, 0, 0]]  # a corrected label counts
    assert [each["run_id"] for each in found["disagreements"]] == ["r1", "r0"]
    assert (found["hard_fail_rate"]["value"], found["corrected_hard_fail_rate"]) == (0.25, None)
    shown = ledger.cli("calibrate").out
    assert "not known to be a random sample" in shown
    assert "judge 1" in shown
    assert "\x1b" not in shown
    vouched = ledger.cli("calibrate", "--random", "--json").json["suites"][SUITE]
    assert vouched["corrected_hard_fail_rate"]["value"] == pytest.approx(0.25 + 0.75 / 3)
    assert f"did you mean '{SUITE}'" in ledger.cli("calibrate", "--suite", "claims").err


def test_a_drawn_sheet_that_is_filled_in_corrects_the_rate(ledger):
    """People fail every fourth run. The judge finds half of those."""
    names = {f"-r{number}": number for number in range(400)}
    ledger.load(
        [event for name in names for event in iteration(name, "1", input=f"=Ask {name}", output="Done.")]
        + [verdict(name, "1", SUITE, 2 if n % 8 else 0, explanation="verdict") for name, n in names.items()]
        + [verdict(name, "1", SUITE, 0, source="human") for name, n in names.items() if n % 4 == 0]
    )
    sheet = ledger.cli("calibrate", "--draw", 100).out
    rows = list(csv.DictReader(io.StringIO(sheet)))
    assert len(rows) == 100
    assert "verdict" not in sheet
    assert all(row["run_id"][0] == "'" and f"=Ask {row['run_id'][1:]}" in row["record"] for row in rows)

    def fill_in(count):
        with (ledger.folder / "labels.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(
                row | {"value": 2 if names[row["run_id"][1:]] % 4 else 0} for row in rows[:count]
            )
            writer.writerows(rows[count:])
        assert ledger.cli("import", "labels.csv").code == 0
        return ledger.cli("calibrate", "--json").json["suites"][SUITE]

    assert "of the 100 scores drawn are labelled" in fill_in(40)["why_not_corrected"]
    ledger.load(
        [verdict(f"later{number}", "1", SUITE, 0) for number in range(200)]
    )  # it stands for none of these
    found = fill_in(100)
    assert (found["hard_fail_rate"]["value"], found["hard_fail_rate"]["n"]) == (0.125, 400)
    corrected = found["corrected_hard_fail_rate"]
    assert corrected["n"] == 100
    assert 0.125 < corrected["low"] < 0.25 < corrected["high"] < 0.4


def test_the_judge_is_compared_with_itself_and_with_its_previous_version(ledger, api):
    import_events(ledger, chats(4), "--judge")
    ledger.configure("judge: {samples: 2}")
    api.answer = lambda params: Verdicts(0 if "r0" in record_of(params) else 2)
    ledger.cli("evaluate", "--budget", 1)
    assert len(api.requests) == 8  # the first sample was already there
    found = ledger.cli("calibrate", "--json").json["suites"][SUITE]
    assert found["itself"]["confusion"] == found["previous_version"]["confusion"] == [[0, 0], [1, 3]]


def test_the_examples_pass_a_judge_that_is_right_and_fail_one_that_passes_everything(ledger, api):
    intended = {}
    for example, (request,) in example_requests(load_project(None, judge=True), "default", ()):
        params = request.question.params
        intended.setdefault((record_of(params), *suites_of(params)), {})[example.suite] = example.intended
    api.answer = lambda params: Verdicts(by_suite=intended[record_of(params), *suites_of(params)])
    assert "claude-sonnet-5-6: an estimated" in ledger.cli("calibrate", "--examples", "--dry-run").err
    assert api.requests == []
    right = ledger.cli("calibrate", "--examples", "--json")
    assert (right.code, len(right.json["examples"]), right.json["agreement"]["kappa"]) == (0, 53, 1)
    assert ledger.rows("SELECT count(), (SELECT count() FROM scores) FROM judge_calls") == [
        [len(intended), 0]
    ]

    ledger.configure("judge: {model: claude-haiku-5-5}")
    api.answer = lambda _: Verdicts(2)
    lenient = ledger.cli("calibrate", "--examples")
    assert lenient.code == 1
    assert "missed 20 of 53" in lenient.out
    assert "model-labelled" in lenient.out
