"""Brings runs up to date: fold their events, call the free evaluators that are due, write their rows.

Every deployment scores through here. A refresh can be repeated or cut short at any point: what it has
not finished, the sweep finds.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from loopledger.config.project import Project
from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.calls import call_all
from loopledger.evaluators.composites import Composites
from loopledger.evaluators.sheet import Sheet, open_sheets
from loopledger.ledger import subjects
from loopledger.ledger.definitions import Activations, activate, read_activations
from loopledger.ledger.fold import distinct, fold_run
from loopledger.ledger.reads import append_evaluations, read_entries, read_evaluations, read_sizes
from loopledger.ledger.store import Store, now_us
from loopledger.ledger.writer import Tombstones, Written
from loopledger.schemas.definitions import EvaluatorVersion
from loopledger.schemas.events import RunKey
from loopledger.schemas.scores import Evaluation, Score
from loopledger.workers.projection import project_run

log = logging.getLogger(__name__)

RUNS_READ_AT_ONCE = 1000
BYTES_READ_AT_ONCE = 24 * 2**20  # folded and scored, events take several times their bytes
DEFINITION_TTL_SECONDS = 2
LONG_RUN_EVENTS = 1000

_composites = lru_cache(maxsize=16)(Composites)


@dataclass
class Tally:
    """What refreshes did."""

    runs: int = 0
    new_events: int = 0
    conflicts: int = 0
    scores: int = 0
    errors: int = 0
    owed: set[RunKey] = field(default_factory=set)  # runs with work for the judge's lane
    long_runs: dict[RunKey, int] = field(default_factory=dict)  # each with its number of events

    def add(self, other: "Tally") -> None:
        self.runs += other.runs
        self.new_events += other.new_events
        self.conflicts += other.conflicts
        self.scores += other.scores
        self.errors += other.errors
        self.owed |= other.owed
        self.long_runs |= other.long_runs


class Batch(NamedTuple):
    project: str
    run_ids: list[str]
    stored: list[str]  # those that have events to read back


class OpenRun(NamedTuple):
    sheets: list[Sheet]  # the run's, then its iterations'
    events: int
    known: bool  # the ledger had some of it before


def _cut_by_bytes(run_ids: list[str], sizes: dict[str, int]) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    for run_id in run_ids:
        if size >= BYTES_READ_AT_ONCE:
            yield group
            group, size = [], 0
        group.append(run_id)
        size += sizes.get(run_id, 0)
    yield group


class Runner:
    """Blocks. Safe to call from several threads, which take turns at any one run."""

    def __init__(
        self, store: Store, project: Project, clock: Callable[[], int] = now_us, *, activates: bool = True
    ) -> None:
        """Unless it `activates`, it works under the definitions that the ledger has."""
        self.store = store
        self.project = project
        self.clock = clock
        self.tombstones = Tombstones(store)
        self._activates = activates
        self._started_us = clock()
        self._active: dict[str, tuple[Activations, float]] = {}
        self._refreshing: set[RunKey] = set()
        self._turn = threading.Condition()

    @property
    def projects(self) -> list[str]:
        """The projects that this runner has worked in."""
        return list(self._active)

    def activate(self, name: str, *, replace_file: bool = False) -> Activations:
        """Make our definition the project's latest.

        A process without a project file leaves one that came from a file in force, unless `replace_file`:
        a command run from the wrong folder must not move floors and drop cases.
        """
        active = read_activations(self.store, name)
        if active.definition.from_file and not self.project.definition.from_file and not replace_file:
            log.warning("no project file here: keeping the definitions that project %r was last given", name)
        elif self._activates or not active.number:
            active = activate(self.store, name, self.project.definition, self._started_us)
        self._active[name] = active, time.monotonic()
        return active

    def active(self, name: str) -> Activations:
        """The project's definitions, which another process may have changed. Activates ours on first use."""
        if name not in self._active:
            return self.activate(name)
        active, read_at = self._active[name]
        if time.monotonic() - read_at > DEFINITION_TTL_SECONDS:
            before, active = active, read_activations(self.store, name, active)
            if active is not before and (lacked := self._lacked(active)):
                names = ", ".join(each.name for each in lacked)
                log.warning(
                    "project %r now has evaluators that need a restart with its file: %s", name, names
                )
            self._active[name] = active, time.monotonic()
        return active

    def evaluators(self, active: Activations) -> list[Evaluator]:
        """Ours that the ledger knows."""
        return [each for each in self.project.evaluators if (each.name, each.version) in active.versions]

    def has_every_evaluator(self, active: Activations) -> bool:
        return not self._lacked(active)

    def _lacked(self, active: Activations) -> list[EvaluatorVersion]:
        ours = {(each.name, each.version) for each in self.project.evaluators}
        return [each for each in active.definition.evaluators if (each.name, each.version) not in ours]

    def refresh(
        self, keys: Iterable[RunKey], in_hand: Sequence[Written] = (), *, retry_errors: bool = False
    ) -> Tally:
        """`in_hand` are inserts that have returned, whose events need not be read back."""
        tally = Tally()
        for batch in self._batches(keys, in_hand):
            with self._alone_with({RunKey(batch.project, run_id) for run_id in batch.run_ids}):
                active = self.active(batch.project)
                runs = self._open(batch, active, in_hand)
                self._evaluate(runs, active, retry_errors, tally)
                self._publish(batch.project, runs, active, tally)
                del runs  # before the next batch is read
        return tally

    @contextmanager
    def _alone_with(self, keys: set[RunKey]) -> Iterator[None]:
        with self._turn:
            self._turn.wait_for(lambda: self._refreshing.isdisjoint(keys))
            self._refreshing |= keys
        try:
            yield
        finally:
            with self._turn:
                self._refreshing -= keys
                self._turn.notify_all()

    def sheets(self, keys: Iterable[RunKey]) -> Iterator[Sheet]:
        """The runs' sheets as the ledger has them now, with `owed` filled in. Writes nothing."""
        for batch in self._batches(keys, ()):
            active = self.active(batch.project)
            runs = self._open(batch, active, ())
            self._due(runs, active, retry_errors=False)
            for run in runs:
                yield from run.sheets

    def record(self, evaluations: Sequence[Evaluation]) -> Tally:
        """Append evaluations made outside a refresh, as the judge's are, and show them in the views."""
        erased = self.tombstones.current()
        kept = [each for each in evaluations if (each.project, each.run_id) not in erased]
        self._mask(score for each in kept for score in each.scores)
        append_evaluations(self.store, kept)
        return self.refresh({RunKey(each.project, each.run_id) for each in kept})

    def _mask(self, scores: Iterable[Score]) -> None:
        mask = self.project.masker.mask_text
        for score in scores:
            score.explanation = score.explanation and mask(score.explanation)
            score.detail = score.detail and mask(score.detail)

    def _batches(self, keys: Iterable[RunKey], in_hand: Sequence[Written]) -> Iterator[Batch]:
        """As many runs as are good to hold in memory. A run is never split."""
        by_project = defaultdict(list)
        for name, run_id in sorted(set(keys) - self.tombstones.current()):
            by_project[name].append(run_id)
        for name, run_ids in by_project.items():
            most = len(run_ids) if in_hand else RUNS_READ_AT_ONCE
            for start in range(0, len(run_ids), most):
                some = run_ids[start : start + most]
                sizes = read_sizes(self.store, name, some, [written.received_us for written in in_hand])
                for group in _cut_by_bytes(some, sizes):
                    yield Batch(name, group, [run_id for run_id in group if run_id in sizes])

    def _open(self, batch: Batch, active: Activations, in_hand: Sequence[Written]) -> list[OpenRun]:
        name = batch.project
        stored = read_entries(self.store, name, batch.stored, [written.received_us for written in in_hand])
        history = read_evaluations(self.store, name, stored)
        runs = []
        for run_id in batch.run_ids:
            key = RunKey(name, run_id)
            fresh = [entry for written in in_hand for entry in written.runs.get(key, ())]
            if entries := distinct(stored.get(run_id, []) + fresh):
                sheets = open_sheets(fold_run(key, entries, active.definition), active, history)
                runs.append(OpenRun(sheets, len(entries), known=run_id in stored))
        return runs

    def _due(
        self, runs: list[OpenRun], active: Activations, retry_errors: bool
    ) -> list[tuple[Evaluator, list[Sheet]]]:
        """The free evaluators, each with the sheets that it has to score. Notes the paid ones as owed."""
        ready = {
            "run": [run.sheets[0] for run in runs if run.sheets[0].ready],
            "iteration": [sheet for run in runs for sheet in run.sheets[1:] if sheet.ready],
        }
        for lacked in self._lacked(active):
            for sheet in ready[lacked.level]:
                wanted = lacked.name, lacked.version, sheet.digest(lacked)
                scored = {(past.evaluator, past.version, past.digest) for past in sheet.history}
                if not lacked.paid and wanted[2] is not None and wanted not in scored:
                    sheet.lacking.append(lacked)
        free = []
        for evaluator in self.evaluators(active):
            description, due = evaluator.description, []
            candidates = ready[evaluator.level]
            for needed in evaluator.inputs:  # most evaluators find nothing to score, and this tells soonest
                candidates = [sheet for sheet in candidates if sheet.inputs[needed] is not None]
            for sheet in candidates:
                if sheet.digest(description) is not None:
                    attempts = sheet.attempts(evaluator) if sheet.history else ()
                    if not attempts or (
                        retry_errors and not evaluator.paid and all(a.unsettled for a in attempts)
                    ):
                        due.append(sheet)
            if not evaluator.paid:
                free.append((evaluator, due))
                continue
            since_us = active.versions[evaluator.name, evaluator.version].since_us
            for sheet in due:
                # Paid work on old iterations starts only by command. A late event of a predecessor is news.
                if sheet.subject.arrived >= since_us or sheet.was_seen_by(evaluator):
                    sheet.owed.append(evaluator)
        return free

    def _evaluate(self, runs: list[OpenRun], active: Activations, retry_errors: bool, tally: Tally) -> None:
        evaluations = []
        for evaluator, sheets in self._due(runs, active, retry_errors):
            results = call_all(evaluator, [sheet.inputs for sheet in sheets])
            if evaluator.timeout is not None:  # a user's own, whose errors may quote its keys
                self._mask(score for scores in results for score in scores)
            written_us = self.clock()
            evaluations += [
                sheet.add(evaluator, scores, written_us)
                for sheet, scores in zip(sheets, results, strict=True)
            ]
        append_evaluations(self.store, evaluations)
        outcomes = [score.outcome for evaluation in evaluations for score in evaluation.scores]
        tally.scores += outcomes.count("scored")
        tally.errors += outcomes.count("error")

    def _publish(self, name: str, runs: list[OpenRun], active: Activations, tally: Tally) -> None:
        known = [run.sheets[0].subject.run_id for run in runs if run.known]
        standing = subjects.read_standing(self.store, name, known)
        every_evaluator = self.has_every_evaluator(active)
        composites = _composites(active.definition.composites)
        lines = []
        for sheets, events, _ in runs:
            run = sheets[0].subject
            rows = project_run(
                sheets, active.definition, composites, events, active.number if every_evaluator else 0
            )
            evaluations = sum([len(sheet.history) for sheet in sheets])
            before = standing.get(run.run_id, {})
            revision = subjects.revision(active.number, events, evaluations, every_evaluator)
            lines += subjects.changed_lines(rows, revision, before)
            tally.runs += 1
            tally.new_events += events - (before[""].events if before else 0)
            tally.conflicts += run.conflicts
            if any(sheet.owed for sheet in sheets):
                tally.owed.add(RunKey(name, run.run_id))
            if events > LONG_RUN_EVENTS:
                tally.long_runs[RunKey(name, run.run_id)] = events
        subjects.write_lines(self.store, lines)
