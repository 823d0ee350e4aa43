import stat

import pytest

from loopledger.ledger.migrate import MIGRATIONS, migrate
from loopledger.ledger.store import literal
from tests.support.events import iteration

CONTRACT = {
    "events": "project run_id iteration_id time type seq body",
    "runs": "project run_id time case_id labels state passed",
    "iterations": "project run_id iteration_id time number kind case_id labels state status "
    "first_failing_stage triage",
    "steps": "project run_id iteration_id time step_id stage name status model input_tokens "
    "cache_read_tokens cache_write_tokens output_tokens cost_usd duration_ms",
    "effects": "project run_id iteration_id time stage tool arguments result is_error",
    "rejected": "time reason input",
    **dict.fromkeys(
        ("scores", "score_history"),
        "project run_id iteration_id time kind case_id labels stage layer metric outcome value hard_fail "
        "explanation source evaluator_version",
    ),
}


def test_the_views_have_the_contracts_columns_and_every_column_has_a_comment(ledger):
    query = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View'"
    described = {view: ledger.records(f"DESCRIBE {view}") for (view,) in ledger.rows(query)}
    for view, columns in CONTRACT.items():
        assert set(columns.split()) <= {column["name"] for column in described[view]}
    assert [
        (view, c["name"]) for view, columns in described.items() for c in columns if not c["comment"]
    ] == []


def test_every_table_syncs_its_inserts(ledger):
    query = (
        "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"
    )
    tables = dict(ledger.rows(query))
    assert "event_log" in tables
    assert [name for name, engine in tables.items() if "fsync_after_insert = 1" not in engine] == []


def test_migrations_that_were_cut_short_can_run_again(ledger):
    ledger.load(iteration("r", "i"))
    before = ledger.views()
    ledger.store.execute("TRUNCATE TABLE migrations")
    migrate(ledger.store)
    assert ledger.views() == before
    assert list(MIGRATIONS) == list(range(1, len(MIGRATIONS) + 1))


def test_a_ledger_of_a_newer_release_is_refused(ledger):
    ledger.store.insert("migrations", ["number"], [(999,)])
    result = ledger.cli("report")
    assert result.code == 1
    assert "newer release" in result.err


def test_the_data_folder_is_owner_only(ledger):
    ledger.data.mkdir(mode=0o755)
    ledger.load(iteration("r", "i"))
    assert stat.S_IMODE(ledger.data.stat().st_mode) == 0o700


def test_a_folder_of_the_users_is_not_taken(ledger):
    (ledger.data / "scratch").mkdir(parents=True)
    result = ledger.cli("import", "-", input=b"")
    assert result.code == 2
    assert [entry.name for entry in ledger.data.iterdir()] == ["scratch"]


def test_a_path_that_the_engine_would_cut_is_refused(ledger):
    assert ledger.cli("import", "-", "--data", "what?x", input=b"").code == 2
    assert list(ledger.folder.iterdir()) == []


@pytest.mark.parametrize(
    "text", ["it's", "\\", "\\'", "'; DROP TABLE subjects; --", "a\0b\n", "{x:String}", "%s", "é😀"]
)
def test_text_stays_text_in_a_statement(ledger, text):
    assert ledger.value(f"SELECT {literal(text)}") == text
