import json
from datetime import timedelta

from loopledger.ingest.lines import LineChecker
from loopledger.ledger.writer import Writer
from loopledger.workers import runner, sweep
from tests.support.events import START, iteration, run, step, verdict
from tests.support.ledger import lines_of

PROJECT = "evaluators: checks.py"


def length_check(expression):
    return f"""
        from loopledger.evaluators import evaluator

        @evaluator(stage="answer", layer="gold", floor=1)
        def length(output):
            return {expression}
    """


def current(ledger, metric="length"):
    return [
        value for (value,) in ledger.rows(f"SELECT value FROM scores WHERE metric = '{metric}' ORDER BY time")
    ]


def test_rolling_an_evaluator_back_restores_its_scores_without_calling_it(ledger):
    ledger.configure(PROJECT, checks=length_check("len(output)"))
    ledger.load(iteration("r", "i", output="four"))
    first = ledger.views()

    ledger.configure(PROJECT, checks=length_check("0"))
    assert ledger.cli("evaluate").code == 0
    assert ledger.rows("SELECT value, hard_fail FROM scores WHERE metric = 'length'") == [[0, True]]
    assert ledger.value("SELECT first_failing_stage FROM iterations") == "answer"

    ledger.configure(PROJECT, checks=length_check("len(output)"))
    assert ledger.cli("evaluate", "--json").json["scores"] == 0
    assert ledger.views() == first
    assert ledger.rows("SELECT value FROM score_history WHERE metric = 'length' ORDER BY written") == [
        [4],
        [0],
    ]


def test_a_bad_evaluator_gives_errors_and_harms_no_other_score(ledger):
    checks = """
        import asyncio, sys, time
        from loopledger.evaluators import evaluator

        @evaluator
        def spoils(output):
            output.clear()
            return True

        @evaluator
        def one(output):
            return float(len(output))

        @evaluator
        async def awaited(output):
            await asyncio.sleep(0)
            return 1

        @evaluator
        def nothing(output): ...

        @evaluator
        def nan(output):
            return float("nan")

        @evaluator
        def infinite(output):
            return float("inf")

        @evaluator
        def words(output):
            return "good"

        @evaluator
        def raises(output):
            raise KeyError("no such key")

        @evaluator
        def exits(output):
            sys.exit(3)

        @evaluator(timeout=0.2)
        def spins(output):
            while True: ...

        @evaluator(timeout=0.2)
        def sleeps(output):
            time.sleep(600)

        @evaluator(timeout=0.2)
        async def never_wakes(output):
            await asyncio.Event().wait()
    """
    ledger.configure(PROJECT, checks=checks)
    ledger.load(iteration("r", "i", output=["x"]))
    rows = ledger.rows("SELECT metric, outcome, value, explanation FROM scores WHERE source = metric")
    assert {metric: value for metric, outcome, value, _ in rows if outcome == "scored"} == dict.fromkeys(
        ("spoils", "one", "awaited"), 1
    )
    errors = {
        metric: reason for metric, outcome, value, reason in rows if outcome == "error" and value is None
    }
    assert errors.keys() == {"nan", "infinite", "words", "raises", "exits", "spins", "sleeps", "never_wakes"}
    assert "no such key" in errors["raises"]
    assert "timed out" in errors["sleeps"]
    assert ledger.value("SELECT outcome FROM scores WHERE metric = 'nothing'") == "not_applicable"

    report = json.loads(ledger.cli("report", "--json").out, parse_constant=lambda name: 1 / 0)
    assert (report["metrics"]["nan"]["value"], report["metrics"]["nan"]["n"]) == (None, 0)
    assert len(report["unscored"]) == len(errors)


def test_a_late_event_has_the_iteration_and_its_successor_scored_again_where_inputs_changed(ledger):
    checks = """
        from loopledger.evaluators import evaluator

        @evaluator
        def after(previous_output):
            return len(previous_output)

        @evaluator
        def length(output):
            return len(output)
    """
    ledger.configure(PROJECT, checks=checks)
    first, second, third = (
        iteration("r", name, output=name, at=START + timedelta(seconds=len(name)))
        for name in ("a", "bb", "ccc")
    )
    ledger.load(first + third)
    assert current(ledger, "after") == [1]
    ledger.load(second)
    assert current(ledger, "after") == [1, 2]
    assert ledger.value("SELECT count() FROM score_history WHERE metric = 'length'") == 3


def test_the_sweep_finds_events_whose_wake_up_was_lost(ledger):
    ledger.load(run("scored", iteration("scored", "i")))
    Writer(ledger.store).append(LineChecker().check(lines_of(iteration("lost", "i", step("plan")))))
    assert sweep.unfolded(ledger.runner) == [("default", "lost")]

    ledger.runner.clock = lambda clock=ledger.runner.clock: clock() + 10 * sweep.MARGIN_US
    assert sweep.unfolded(ledger.runner) == sweep.unfolded(ledger.runner) == [("default", "lost")]
    ledger.runner.refresh(sweep.unfolded(ledger.runner))
    assert sweep.unfolded(ledger.runner) == []
    assert ledger.value("SELECT count() FROM iterations WHERE state = 'complete'") == 2


def test_a_command_run_without_the_project_file_keeps_its_floors(ledger):
    ledger.configure("metrics: {latency_ms: {floor: 1000}}")
    ledger.load(iteration("first", "i"))
    ledger.config.unlink()
    ledger.config = None
    ledger.cli("import", "-", input=lines_of(iteration("second", "i")))
    assert ledger.rows("SELECT hard_fails FROM iterations") == [[1], [1]]


def test_an_evaluator_that_this_process_lacks_is_no_pass_and_one_that_was_deleted_no_fail(ledger):
    def import_run(name):
        ledger.cli(
            "import",
            "-",
            input=lines_of([*run(name, iteration(name, "i")), verdict(name, "", "ok", 1, floor=1)]),
        )
        return ledger.rows(f"SELECT passed, unscored FROM runs WHERE run_id = '{name}'")

    ledger.configure("gates: {searches: {must_call: search}}")
    assert import_run("with") == [[False, 0]]
    ledger.config.unlink()
    ledger.config = None
    assert import_run("without") == [[None, 1]]
    ledger.configure("gates: {}")
    ledger.cli("evaluate")
    assert ledger.rows("SELECT passed FROM runs") == [[True], [True]]


def test_a_credential_in_an_evaluators_error_or_a_label_is_masked(ledger):
    key = "sk-ant-" + "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf1"
    ledger.configure(PROJECT, checks=length_check(f"int({key!r})"))
    ledger.cli("import", "-", "--label", f"key={key}", input=lines_of(iteration("r", "i", output="text")))
    stored = str(ledger.rows("SELECT * FROM score_history"))
    assert "invalid literal" in stored
    assert key[-20:] not in stored


def test_long_runs_are_read_back_a_few_at_a_time(ledger, monkeypatch):
    events = [event for name in range(12) for event in iteration(str(name), "i", step("plan", "x" * 10_000))]
    written = Writer(ledger.store).append(LineChecker().check(lines_of(events)))
    read, batches = runner.read_entries, []
    monkeypatch.setattr(runner, "BYTES_READ_AT_ONCE", 25_000)
    monkeypatch.setattr(runner, "read_entries", lambda *given: batches.append(len(given[2])) or read(*given))
    ledger.runner.refresh(written.runs)
    assert batches == [3, 3, 3, 3]
    assert len(current(ledger, "latency_ms")) == 12
