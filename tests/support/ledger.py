"""A real embedded ledger, with the real importer and runner, in the test's process.

chDB serves one folder at a time in a process, so close one `Ledger` before using another.
"""

import json
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import msgspec
from click.testing import CliRunner

from loopledger.cli.app import app
from loopledger.config.project import load_project
from loopledger.ingest.items import Lines, ReadOptions
from loopledger.ledger.connect import open_folder
from loopledger.schemas.errors import LoopledgerError
from loopledger.workers.importer import Importer
from loopledger.workers.runner import Runner

LOOPLEDGER = [sys.executable, "-m", "loopledger"]  # for a subprocess

# The contract's views, without the columns that tell when something arrived.
VIEWS = {
    "events": "*",
    "runs": "* EXCEPT arrived",
    "iterations": "* EXCEPT arrived",
    "steps": "*",
    "effects": "*",
    "scores": "*",
    "stage_scores": "*",
    "composites": "*",
}


class Output(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def lines_of(events):
    """JSON Lines from bytes, or from a list of lines, dicts and event structs."""
    if isinstance(events, bytes):
        return events
    return b"".join(
        (event if isinstance(event, bytes) else msgspec.json.encode(event)).rstrip(b"\n") + b"\n"
        for event in events
    )


def views_of(store):
    return {
        view: sorted(
            store.records(f"SELECT {columns} FROM {view}"), key=lambda row: json.dumps(row, sort_keys=True)
        )
        for view, columns in VIEWS.items()
    }


def run_cli(*arguments, input=None):
    """A command in this process. Anything but a user's mistake is raised."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], input=input)
    if isinstance(result.exception, LoopledgerError):
        return Output(result.exception.exit_code, result.stdout, result.stderr + str(result.exception))
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return Output(result.exit_code, result.stdout, result.stderr)


class Ledger:
    """Opens on first use, and again after `close`, `cli` and `configure`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.data = self.folder / ".loopledger"
        self.config = None
        self._store = self._runner = None

    @property
    def store(self):
        if self._store is None:
            self._store = open_folder(self.data)
        return self._store

    @property
    def runner(self):
        if self._runner is None:
            self._runner = Runner(self.store, load_project(self.config))
        return self._runner

    def configure(self, yaml, **files):
        """Write the project file. `checks="..."` writes checks.py beside it."""
        self.config = self.folder / "loopledger.yaml"
        self.config.write_text(dedent(yaml))
        for name, text in files.items():
            (self.folder / f"{name}.py").write_text(dedent(text))
        self._runner = None

    def load(self, events, project="default"):
        """Store and score, as `import` does."""
        importer = Importer(self.runner, ReadOptions(project), lambda *_: None)
        importer.load("test", [Lines(lines_of(events), 1)])
        return importer.finish()

    def rows(self, sql):
        return self.store.rows(sql)

    def records(self, sql):
        return self.store.records(sql)

    def value(self, sql):
        return self.store.value(sql)

    def views(self):
        return views_of(self.store)

    def cli(self, *arguments, input=None):
        self.close()
        config = ["--config", self.config] if self.config else []
        return run_cli("--data", self.data, *config, *arguments, input=input)

    def close(self):
        if self._store is not None:
            self._store.close()
        self._store = self._runner = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
