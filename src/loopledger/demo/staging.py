"""Runs both versions of the assistant against a real server, in a data folder of the demo's own."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loopledger import Recorder
from loopledger.analysis.cohort import Cohort
from loopledger.config.project import load_project
from loopledger.demo.corpus import FOLDER
from loopledger.demo.users import converse
from loopledger.ledger.connect import open_folder
from loopledger.ledger.store import Store
from loopledger.schemas.errors import LedgerUnavailable, UsageError
from loopledger.server.running import running_server

PROJECT_FILE = FOLDER / "loopledger.yaml"
RUNS = 200  # of each version
HEALTHY = Cohort(labels={"version": "v1"})
FAULTY = Cohort(labels={"version": "v2"})
_DELIVERY_SECONDS = 120


@contextmanager
def staged(folder: Path, fault: str, port: int = 0) -> Iterator[tuple[Store, str]]:
    """The ledger with both versions scored, and the address of its server. Replaces an earlier demo."""
    _clear(folder)
    project = load_project(PROJECT_FILE)
    with (
        open_folder(folder, through_server=False) as store,
        running_server(store, project, port=port, folder=folder) as server,
    ):
        with Recorder(server.url, spool=folder / "spool") as recorder:
            converse(recorder, project.definition.cases, "v1", None, RUNS)
            converse(recorder, project.definition.cases, "v2", fault, RUNS)
            if missing := recorder.flush(_DELIVERY_SECONDS) + recorder.dropped:
                raise LedgerUnavailable(f"{missing} of the demo's events did not reach its ledger")
        server.wait_until_scored()
        yield store, server.url


def _clear(folder: Path) -> None:
    """Only a ledger has a lock file, so nothing else is ever removed."""
    with suppress(FileNotFoundError), (folder / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another loopledger command is using {folder}; stop it first") from None
        shutil.rmtree(folder)
