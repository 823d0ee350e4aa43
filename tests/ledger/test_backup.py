import random
import stat
import zipfile

import pytest

from loopledger.ledger.connect import open_server
from tests.support.clickhouse import ClickHouse
from tests.support.events import effect, iteration, run, step, verdict
from tests.support.ledger import Ledger, lines_of, run_cli, views_of

HISTORY = "SELECT * FROM score_history ORDER BY ALL"
CHECKS = """
    import random
    from loopledger.evaluators import evaluator

    @evaluator(stage="plan", layer="gold", floor=0.5)
    def never_the_same(steps):
        return random.random()
"""


@pytest.fixture
def filled(ledger):
    ledger.configure("evaluators: checks.py", checks=CHECKS)
    pick = random.Random(1)
    for name in ("a", "b/\\'\n", "erased"):
        usage = {
            "model": "claude-haiku-4-5",
            "usage": {"input_tokens": pick.randrange(999), "output_tokens": 7},
        }
        parts = step("plan", "é😀", **usage), effect("charge", {"id": 2**64 + 1})
        verdicts = (
            verdict(name, "i", "final_no_root_cause_claim", 1),
            verdict(name, "", "reward", 1, source="human"),
        )
        ledger.load(
            [*run(name, iteration(name, "i", *parts), labels={"version": name}), *verdicts, b"bad line"]
        )
    ledger.load(iteration("open", "i", project="other")[:1])
    ledger.cli("erase", "erased")
    assert ledger.cli("backup", "ledger.zip").code == 0
    return ledger


def test_a_restored_ledger_has_equal_views_and_keeps_its_tombstones(filled, tmp_path):
    expected = filled.views(), filled.rows(HISTORY), filled.rows("SELECT * FROM rejected")
    assert stat.S_IMODE((tmp_path / "ledger.zip").stat().st_mode) == 0o600
    assert filled.cli("backup", "ledger.zip").code == filled.cli("restore", "ledger.zip").code == 2
    with Ledger(tmp_path / "restored") as restored:
        assert restored.cli("restore", "ledger.zip").code == 0
        assert (restored.views(), restored.rows(HISTORY), restored.rows("SELECT * FROM rejected")) == expected
        assert (
            restored.cli("import", "-", "--json", input=lines_of(iteration("erased", "i"))).json["erased"]
            == 2
        )


def test_an_embedded_ledger_moves_to_a_server_and_back(filled, tmp_path):
    expected = filled.views()
    filled.close()
    with ClickHouse(tmp_path / "server") as server:
        url = server.new_database()
        assert run_cli("restore", "ledger.zip", "--clickhouse", url).code == 0
        with open_server(url) as store:
            assert views_of(store) == expected
        assert run_cli("rebuild", "--clickhouse", url).code == 0
        assert run_cli("backup", "from-server.zip", "--clickhouse", url).code == 0
    with Ledger(tmp_path / "back") as back:
        back.cli("restore", "from-server.zip")
        assert back.views() == expected


@pytest.mark.parametrize("with_project_file", [True, False])
def test_rebuilding_gives_equal_views_and_scores_nothing_twice(filled, with_project_file):
    expected = filled.views(), filled.rows(HISTORY)
    filled.store.execute("TRUNCATE TABLE subjects")
    if not with_project_file:
        filled.config.unlink()
        filled.config = None
    assert filled.cli("rebuild").code == 0
    assert (filled.views(), filled.rows(HISTORY)) == expected


def test_a_damaged_or_newer_backup_is_refused_before_anything_is_written(filled, tmp_path):
    whole = (tmp_path / "ledger.zip").read_bytes()
    with zipfile.ZipFile(tmp_path / "ledger.zip") as archive:
        at = archive.getinfo("event_log.jsonl").header_offset + 200
    (tmp_path / "flipped.zip").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    (tmp_path / "cut.zip").write_bytes(whole[:-100])
    with zipfile.ZipFile(tmp_path / "newer.zip", "w") as archive:
        archive.writestr("manifest.json", '{"format": 999, "tables": {}}')
    filled.close()
    with Ledger(tmp_path / "restored") as restored:
        for name, cause in (("flipped", "not a whole"), ("cut", "not a whole"), ("newer", "newer release")):
            result = restored.cli("restore", f"{name}.zip")
            assert (result.code, cause in result.err) == (1, True)
        assert restored.value("SELECT count() FROM subjects") == 0
