import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.ledger import Ledger

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test sees the developer's settings or keys, or writes to their spool."""
    for name in list(os.environ):
        if name.startswith(("LOOPLEDGER_", "ANTHROPIC_", "OTEL_")) and not name.startswith(
            "LOOPLEDGER_TEST_"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LOOPLEDGER_SPOOL", str(tmp_path / "spool"))


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """An empty embedded ledger, with the test's own folder as the working directory."""
    monkeypatch.chdir(tmp_path)
    with Ledger(tmp_path) as ledger:
        yield ledger
