import subprocess

from loopledger.workers import importer
from tests.support.events import effect, iteration, run, step
from tests.support.ledger import LOOPLEDGER, Ledger, lines_of
from tests.support.processes import eventually


def runs(count, padding=""):
    return [
        event
        for name in map(str, range(count))
        for event in run(name, iteration(name, "i", step("plan", padding), effect("search")))
    ]


def test_a_bad_line_is_named_with_file_line_and_cause_and_the_rest_is_kept(ledger):
    events = iteration("r", "i", step("plan"))
    (ledger.folder / "events.jsonl").write_bytes(
        lines_of([*events[:2], events[0] | {"seq": "x"}, *events[2:]])
    )
    for _ in range(2):
        result = ledger.cli("import", "events.jsonl")
        assert result.code == 1
        assert "events.jsonl: line 3: Expected `int`, got `str` - at `$.seq`" in result.err
        assert ledger.rows("SELECT origin, place FROM rejected") == [["events.jsonl", "line 3"]]
        assert ledger.value("SELECT state FROM iterations") == "complete"


def test_a_second_import_changes_nothing(ledger):
    (ledger.folder / "events.jsonl").write_bytes(lines_of(runs(3)))
    assert ledger.cli("import", "events.jsonl", "--label", "version=v2", "--json").json["new_events"] == 21
    before, history = ledger.views(), ledger.rows("SELECT * FROM score_history ORDER BY ALL")
    again = ledger.cli("import", "events.jsonl", "--label", "version=v2", "--json").json
    assert (again["new_events"], again["scores"]) == (0, 0)
    assert ledger.views() == before
    assert ledger.rows("SELECT * FROM score_history ORDER BY ALL") == history
    assert {row["labels"]["version"] for row in before["iterations"]} == {"v2"}


def test_kill_9_then_the_same_import_equals_a_clean_import(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_bytes(lines_of(runs(1500, "x" * (4 * importer.BATCH_BYTES // 1500))))
    with Ledger(tmp_path / "clean") as clean:
        clean.cli("import", path)
        expected = clean.views()

    with Ledger(tmp_path / "killed") as killed:
        # Standard input stays open, so the kill lands inside the import however fast it is.
        command = [*LOOPLEDGER, "import", "-", "--data", killed.data]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
            process.stdin.write(path.read_bytes()[:-1000])
            process.stdin.flush()
            eventually(lambda: list(killed.data.glob("clickhouse/store/*/*/202603_*")))
            process.kill()
        assert 0 < killed.value("SELECT count() FROM events") < len(expected["events"])
        assert killed.cli("import", path).code == 0
        assert killed.views() == expected
        assert list((killed.data / "scratch").iterdir()) == []
