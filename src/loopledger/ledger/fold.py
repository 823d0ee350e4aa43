"""Folds a run's events into the run and its iterations.

A pure function of the set of events: their order and their repeats change nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter

from msgspec import structs

from loopledger.ledger.steps import fold_steps
from loopledger.ledger.writer import Entry
from loopledger.schemas.cases import Expected
from loopledger.schemas.definitions import Definition
from loopledger.schemas.events import (
    Event,
    IterationFinished,
    IterationStarted,
    RunFinished,
    RunKey,
    RunStarted,
    ScoreRecorded,
    Withdrawn,
)
from loopledger.schemas.iterations import Iteration, Run, Subject

_time = attrgetter("time")


class _Stream:
    """The events of one iteration, or the run-level ones: one per identity."""

    __slots__ = ("arrived", "conflicts", "entries")

    def __init__(self) -> None:
        self.entries: dict[tuple[str, int], Entry] = {}
        self.arrived = 0
        self.conflicts = 0

    def in_order(self) -> tuple[list[Event], bool]:
        """The events, and whether every writer's `seq` runs from 0 without a gap."""
        identities = sorted(self.entries)
        events = [self.entries[identity].event for identity in identities]
        if not events or identities[0][0] == identities[-1][0]:
            return events, not events or identities[-1][1] == len(events) - 1
        counts = Counter(writer for writer, _ in identities)
        # Writers interleave by time, yet each keeps its own order even if its clock stepped back.
        latest: dict[str, datetime] = {}
        moments = []
        for event in events:
            latest[event.writer] = max(event.time, latest.get(event.writer, event.time))
            moments.append(latest[event.writer])
        merged = [events[index] for index in sorted(range(len(events)), key=moments.__getitem__)]
        return merged, all(seq < counts[writer] for writer, seq in identities)


def distinct(entries: Iterable[Entry]) -> list[Entry]:
    """One entry per content, with its first arrival, lowest hash first."""
    first: dict[int, Entry] = {}
    for entry in entries:
        if entry.received_us < first.setdefault(entry.hash, entry).received_us:
            first[entry.hash] = entry
    return [first[digest] for digest in sorted(first)]


def fold_run(key: RunKey, entries: list[Entry], definition: Definition) -> Run:
    """`entries` come from `distinct`, and are not empty."""
    if withdrawals := [entry.event for entry in entries if type(entry.event) is Withdrawn]:
        gone = {writer for event in withdrawals for writer in (event.writer, *event.writers)}
        entries = [entry for entry in entries if entry.event.writer not in gone]
        if not entries:
            return Run(project=key.project, run_id=key.run_id, time=withdrawals[0].time, state="removed")
    streams: dict[str, _Stream] = defaultdict(_Stream)
    verdicts: list[Entry] = []
    for entry in entries:
        event = entry.event
        if isinstance(event, ScoreRecorded):
            verdicts.append(entry)
            continue
        stream = streams[event.iteration_id]
        winner = stream.entries.setdefault((event.writer, event.seq), entry)
        if winner is not entry and winner.event != event:
            stream.conflicts += 1
        if entry.received_us > stream.arrived:
            stream.arrived = entry.received_us

    own = streams.pop("", None) or _Stream()
    iterations = [_fold_iteration(key, iteration_id, stream) for iteration_id, stream in streams.items()]
    iterations.sort(key=attrgetter("time", "iteration_id"))
    run = _fold_own_events(key, own, iterations, [entry.event.time for entry in verdicts])
    if verdicts:
        _attach_verdicts(run, sorted(verdicts, key=attrgetter("event.time")))
    _inherit(run, definition)
    return run


def _fold_iteration(key: RunKey, iteration_id: str, stream: _Stream) -> Iteration:
    events, gapless = stream.in_order()
    started = next((event for event in events if type(event) is IterationStarted), None)
    finished = next((event for event in reversed(events) if type(event) is IterationFinished), None)
    steps, effects, cut = fold_steps(events)
    iteration = Iteration(
        project=key.project,
        run_id=key.run_id,
        iteration_id=iteration_id,
        time=started.time if started else min(map(_time, events)),
        steps=steps,
        effects=effects,
        cut=cut,
        events=len(events),
        conflicts=stream.conflicts,
        arrived=stream.arrived,
    )
    if started:
        _describe(iteration, started)
        iteration.kind = started.kind or ""
        iteration.input = started.input
        iteration.previous_id = started.previous or ""
        iteration.through_stage = started.through_stage or ""
    if finished:
        iteration.state = "complete" if gapless else "incomplete"
        iteration.status = finished.status or "ok"
        iteration.output = finished.output
        iteration.error = finished.error
        iteration.assumed = finished.assumed
        # A converter spaces the times that it invents by microseconds, which is no latency.
        if started and (not finished.assumed or _milliseconds(started.time, finished.time) >= 1):
            iteration.duration_ms = _milliseconds(started.time, finished.time)
    return iteration


def _milliseconds(start: datetime, end: datetime) -> float:
    return (end - start).total_seconds() * 1000


def _describe(subject: Subject, started: RunStarted | IterationStarted) -> None:
    subject.case_id = started.case_id or subject.case_id
    subject.expected = started.expected or subject.expected
    if started.labels:
        subject.labels.update(started.labels)


def _fold_own_events(key: RunKey, own: _Stream, iterations: list[Iteration], judged: list[datetime]) -> Run:
    events, gapless = own.in_order()
    run = Run(
        project=key.project,
        run_id=key.run_id,
        time=min([*map(_time, events), *map(_time, iterations[:1])] or judged),
        iterations=iterations,
        steps=[step for iteration in iterations for step in iteration.steps],
        effects=[effect for iteration in iterations for effect in iteration.effects],
        cut=[name for iteration in iterations for name in iteration.cut],
        events=len(events) + sum(iteration.events for iteration in iterations),
        conflicts=own.conflicts + sum(iteration.conflicts for iteration in iterations),
        arrived=max([own.arrived, *(iteration.arrived for iteration in iterations)]),
        assumed=any(iteration.assumed for iteration in iterations),
    )
    if iterations:
        run.input, run.output = iterations[0].input, iterations[-1].output
        run.through_stage = iterations[-1].through_stage
    for event in events:
        if type(event) is RunStarted:
            _describe(run, event)
        elif type(event) is RunFinished:
            whole = len(iterations) >= (event.iterations or 0) and all(
                i.state == "complete" for i in iterations
            )
            run.state = "complete" if gapless and whole else "incomplete"
            run.status = event.status or "ok"
    if not run.events:
        run.state, run.assumed = "complete", True
    return run


def _attach_verdicts(run: Run, verdicts: list[Entry]) -> None:
    """A verdict goes to the iteration with its id, else its number, else to a stand-in made for it."""
    recorded = list(run.iterations)
    by_id: dict[str, Subject] = {iteration.iteration_id: iteration for iteration in recorded}
    by_id[""] = run
    for entry in verdicts:
        verdict = entry.event
        assert isinstance(verdict, ScoreRecorded)
        number = verdict.iteration_number or 0
        name = verdict.iteration_id or (str(number) if number else "")
        subject = by_id.get(name) or (recorded[number - 1] if 0 < number <= len(recorded) else None)
        if subject is None:
            subject = by_id[name] = Iteration(
                project=run.project,
                run_id=run.run_id,
                iteration_id=name,
                time=verdict.time,
                number=number,
                state="complete",
                assumed=True,
            )
            run.iterations.append(subject)
        if verdict not in subject.verdicts[-8:]:  # the same verdict, spelled in other JSON
            subject.verdicts.append(verdict)
        if not subject.events:
            subject.arrived = max(subject.arrived, entry.received_us)
            subject.kind = subject.kind or (verdict.kind if name else "") or ""
            subject.case_id = verdict.case_id or subject.case_id
            subject.labels.update(verdict.labels or {})
    stand_ins = run.iterations[len(recorded) :]
    run.iterations[len(recorded) :] = sorted(stand_ins, key=attrgetter("number", "time", "iteration_id"))


def _inherit(run: Run, definition: Definition) -> None:
    """Number and link the iterations, and hand the run's case, labels and targets down to them."""
    own_case = run.case_id
    run.expected = _overlay(definition.cases.get(own_case), run.expected)
    # The run's expected effects are met by the run as a whole, not by each turn.
    shared = structs.replace(run.expected, effects=None) if run.expected else None
    earlier: dict[str, Iteration] = {}
    latest = None
    for position, iteration in enumerate(run.iterations, 1):
        iteration.number = iteration.number or position
        first = iteration.number == 1 and not iteration.previous_id
        iteration.kind = iteration.kind or ("initial" if first else "continuation")
        iteration.previous = earlier.get(iteration.previous_id) if iteration.previous_id else latest
        case = definition.cases.get(iteration.case_id) if iteration.case_id != own_case else None
        iteration.expected = _overlay(case or shared, iteration.expected)
        iteration.case_id = iteration.case_id or own_case
        iteration.labels = run.labels | iteration.labels
        latest = earlier[iteration.iteration_id] = iteration
    if latest is not None:  # a runtime may describe only its iterations
        opening = run.iterations[0]
        if all(iteration.case_id in ("", opening.case_id) for iteration in run.iterations):
            run.case_id = own_case or opening.case_id
        run.labels = opening.labels | run.labels


def _overlay(case: Expected | None, inline: Expected | None) -> Expected | None:
    if case is None or inline is None:
        return inline or case
    return Expected(
        ranked=case.ranked if inline.ranked is None else (case.ranked or {}) | inline.ranked,
        terms=case.terms if inline.terms is None else (case.terms or {}) | inline.terms,
        effects=case.effects if inline.effects is None else inline.effects,
    )
