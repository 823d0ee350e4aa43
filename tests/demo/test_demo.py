import os
import re
import signal
import subprocess

import pytest

from loopledger import MemoryRecorder
from loopledger.analysis.cohort import Cohort
from loopledger.analysis.locate import locate
from loopledger.demo.faults import FAULTS
from loopledger.demo.staging import HEALTHY, PROJECT_FILE, staged
from loopledger.demo.users import converse
from loopledger.evaluators.packs.diagnostic_loop import STAGES
from loopledger.schemas.errors import UsageError
from tests.support.ledger import LOOPLEDGER, Ledger, run_cli
from tests.support.processes import request


def test_each_fault_is_located_from_the_free_evaluators(tmp_path):
    assert tuple(FAULTS) == STAGES
    with Ledger(tmp_path) as ledger:
        ledger.config, recorder = PROJECT_FILE, MemoryRecorder()
        for version, fault in {"v1": None, "healthy": None, **{stage: stage for stage in STAGES}}.items():
            converse(recorder, ledger.runner.project.definition.cases, version, fault, 80)
        ledger.load(recorder.lines)
        found = {
            version: locate(ledger.store, HEALTHY, Cohort(labels={"version": version}))
            for version in ("healthy", *STAGES)
        }
        unsound = ledger.value("SELECT count() FROM scores WHERE layer = 'judge' OR outcome = 'error'")
    assert {version: location.stage for version, location in found.items()} == {
        "healthy": None,
        **{stage: stage for stage in STAGES},
    }
    assert unsound == 0
    assert all(0.7 < stage.mean.baseline < 1 for stage in found["healthy"].stages)
    for fault, later in (
        ("query_structuring", "retrieval"),
        ("observation_resolution", "frame_update"),
        ("retrieval", "final_answer"),
        ("evidence_pack", "final_answer"),
    ):
        stage = found[fault].stages[STAGES.index(later)]
        assert stage.candidate.inherited_fails > 2 * stage.baseline.inherited_fails


def test_the_command_runs_twice_and_keeps_to_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    users = {"LOOPLEDGER_DATA": "mine", "LOOPLEDGER_DISABLED": "1", "LOOPLEDGER_LABELS": "version=mine"}
    first = subprocess.run([*LOOPLEDGER, "demo"], env=os.environ | users, capture_output=True, text=True)
    assert (first.returncode, first.stderr) == (0, "")
    assert "Quality was lost at retrieval" in first.stdout
    assert "Quality was lost at retrieval" in (tmp_path / ".loopledger-demo/report.html").read_text("utf-8")

    command = [*LOOPLEDGER, "demo", "--fault", "frame_update", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as second:
        try:
            said = ""
            while "The page is at" not in said:
                said += next(second.stdout)
            assert "Quality was lost at frame_update" in said
            assert request(int(re.search(r"127.0.0.1:(\d+)", said)[1]), "GET", "/").status == 200
            for suggestion in re.findall(r"^loopledger (--data .*)", said, re.MULTILINE):
                assert run_cli(*suggestion.split()).code == 0
            counted = run_cli("--data", ".loopledger-demo", "sql", "SELECT count() AS n FROM runs", "--json")
            assert counted.json == [{"n": 400}]
            with pytest.raises(UsageError, match="stop it first"), staged(tmp_path / ".loopledger-demo", ""):
                pass
        finally:
            second.send_signal(signal.SIGTERM)
    assert (second.returncode, os.listdir(tmp_path)) == (0, [".loopledger-demo"])


def test_a_folder_that_is_no_ledger_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="not a ledger"), staged(tmp_path, "retrieval"):
        pass
    assert os.listdir(tmp_path) == ["notes.txt"]
