"""Runs a user's agent at one level of the ladder, again and again, until there is a verdict."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from loopledger.analysis.ladder import Ladder, Rung, Trial, read_ladder, read_trials, why_no_verdict
from loopledger.config.project import Project
from loopledger.ingest.items import Lines, ReadOptions
from loopledger.ledger.reads import of_runs
from loopledger.ledger.store import Store
from loopledger.schemas.errors import LedgerError, UsageError
from loopledger.schemas.limits import MAX_ID_CHARS
from loopledger.workers.importer import Importer
from loopledger.workers.runner import Runner

STDERR = 2
GRACE_SECONDS = 5


@dataclass
class Climb:
    """One `bringup` of one level. The ledger is held only between runs, so other commands can use it."""

    open_ledger: Callable[[], Store]
    project: Project
    name: str  # of the project in the ledger
    level: int
    command: Sequence[str]
    labels: Mapping[str, str]
    timeout: float | None

    attempts: int = 0
    trials: list[Trial] = field(default_factory=list)
    ladder: Ladder = field(init=False)
    stopped: str = ""  # why it ended without a verdict

    @property
    def rung(self) -> Rung:
        return self.ladder.levels[self.level - 1]

    @property
    def state(self) -> str:
        """A red run decides, even where the same attempt went on to record green ones."""
        if any(trial.outcome == "red" for trial in self.trials):
            return "red"
        return "stopped" if self.stopped else self.rung.state

    def run(self, on_attempt: Callable[["Climb"], None]) -> None:
        """Runs the command at least once, since the agent may have changed after its promotion."""
        with self.open_ledger() as store:  # before anything is paid for
            Runner(store, self.project).activate(self.name)
        while True:
            self._attempt()
            on_attempt(self)
            if self.state != "climbing":
                return

    def _attempt(self) -> None:
        self.attempts += 1
        descriptor, name = tempfile.mkstemp(prefix="loopledger-bringup-", suffix=".jsonl")
        os.close(descriptor)
        events = Path(name)
        failure = ""
        try:
            failure = _execute(self.command, self._environment(events), self.timeout)
        finally:
            try:
                with self.open_ledger() as store:
                    problem = self._count(store, events.read_bytes())
            except LedgerError as error:
                raise LedgerError(f"{error}. The run is kept: import {events}") from error
            events.unlink()
        self.stopped = "; ".join(filter(None, (failure, problem)))

    def _environment(self, events: Path) -> dict[str, str]:
        stages = [level.stage for level in self.project.definition.ladder]
        labels = [os.environ.get("LOOPLEDGER_LABELS", ""), *map("=".join, self.labels.items())]
        return os.environ | {
            "LOOPLEDGER_URL": events.as_uri(),
            "LOOPLEDGER_PROJECT": self.name,
            "LOOPLEDGER_DISABLED": "",
            "LOOPLEDGER_LABELS": ",".join(filter(None, labels)),
            "LOOPLEDGER_STAGES": ",".join(stages),
            "LOOPLEDGER_THROUGH_STAGE": stages[self.level - 1] if self.level < len(stages) else "",
        }

    def _count(self, store: Store, lines: bytes) -> str:
        """Load one attempt's events and read the ladder. Returns what keeps the count from going on."""
        importer = Importer(Runner(store, self.project), ReadOptions(self.name), lambda *_: None)
        importer.load("bringup", [Lines(self._as_new_runs(store, lines), 1)])
        imported = importer.finish()
        run_ids = {run_id for project, run_id in imported.runs if project == self.name}
        trials = read_trials(store, self.name, self.level, run_ids)
        passes_before = self.rung.passes if self.trials else 0
        self.trials += trials
        version = trials[-1].version if trials else self.labels.get("version")
        self.ladder = read_ladder(store, self.name, version, self.project.definition.ladder)
        if not imported.runs:
            return "it recorded nothing: its Recorder has to take its address from LOOPLEDGER_URL"
        if not run_ids:
            return f"it recorded to project {min(imported.runs).project}: name that one with --project"
        if len({trial.version for trial in self.trials}) > 1:
            return "its runs differ in the label `version`, which starts the count again: set it with --label"
        if self.state == "red":
            return ""
        for trial in trials:
            if trial.outcome != "green":
                reason = why_no_verdict(store, self.name, trial, self.rung.stage)
                return f"run {trial.run_id} does not count: {reason}"
        if not trials or self.rung.passes <= passes_before:
            return "it added no pass: a run needs an iteration, the present time, and no `variant` label"
        return ""

    def _as_new_runs(self, store: Store, lines: bytes) -> bytes:
        """An agent with a fixed run id would add to one run for ever, so a taken id gets a suffix."""
        run_ids = {event.run_id for event in self.project.checker(self.name).check(lines).events}
        for (taken,) in store.rows(f"SELECT run_id FROM runs WHERE {of_runs(self.name, run_ids)}"):
            fresh = f"{taken[: MAX_ID_CHARS - 9]}.{os.urandom(4).hex()}"
            old, new = (b'"run_id":' + msgspec.json.encode(run_id) for run_id in (taken, fresh))
            lines = b"\n".join(line.replace(old, new, 1) for line in lines.split(b"\n"))
        return lines


def _execute(command: Sequence[str], environment: Mapping[str, str], timeout: float | None) -> str:
    """Returns what went wrong, if anything. The agent prints to standard error, which keeps --json clean."""
    try:
        agent = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=STDERR, start_new_session=True
        )
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        code = agent.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"the command was stopped after {timeout:g} s"
    finally:
        if agent.returncode is None:
            _stop(agent)
    return f"the command exited with code {code}" if code else ""


def _stop(agent: subprocess.Popen[bytes]) -> None:
    """Ends it with its children. An interrupt comes first, so that the SDK can record the end."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(agent.pid, signal.SIGINT)
        agent.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(agent.pid, signal.SIGKILL)
    agent.wait()
