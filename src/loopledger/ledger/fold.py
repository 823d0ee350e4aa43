"""Folds a run's events into the run and its iterations.

A pure function of the set of events: their order and their repeats change nothing.
"""

from collections import defaultdict
from operator import attrgetter

from msgspec import structs

from loopledger.ledger.steps import fold_steps
from loopledger.ledger.streams import Stream
from loopledger.ledger.writer import Entry
from loopledger.schemas.cases import Expected
from loopledger.schemas.definitions import Definition
from loopledger.schemas.events import (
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
_hash = attrgetter("hash")


def distinct(entries: list[Entry]) -> list[Entry]:
    """One entry per content, with its first arrival, lowest hash first."""
    if len(set(map(_hash, entries))) < len(entries):
        latest_first = sorted(entries, key=attrgetter("received_us"), reverse=True)
        entries = list({entry.hash: entry for entry in latest_first}.values())
    return sorted(entries, key=_hash)


def fold_run(key: RunKey, entries: list[Entry], definition: Definition) -> Run:
    """`entries` come from `distinct`, and are not empty."""
    if withdrawals := [entry.event for entry in entries if type(entry.event) is Withdrawn]:
        gone = {writer for event in withdrawals for writer in (event.writer, *event.writers)}
        entries = [entry for entry in entries if entry.event.writer not in gone]
        if not entries:
            return Run(project=key.project, run_id=key.run_id, time=withdrawals[0].time, state="removed")
    streams: dict[str, Stream] = defaultdict(Stream)
    verdicts: list[tuple[ScoreRecorded, int]] = []
    for entry in entries:
        event = entry.event
        if isinstance(event, ScoreRecorded):
            verdicts.append((event, entry.received_us))
            continue
        stream, identity = streams[event.iteration_id], (event.writer, event.seq)
        if stream.events.setdefault(identity, event) is not event:
            stream.add_rival(identity, event)
        if entry.received_us > stream.arrived:
            stream.arrived = entry.received_us
    verdicts.sort(key=lambda pair: (pair[0].time, pair[0].seq or 0, pair[0].stage or ""))
    for verdict, _ in verdicts:
        if verdict.seq and verdict.iteration_id in streams:
            streams[verdict.iteration_id].numbered_verdicts.append(verdict)

    own = streams.pop("", None) or Stream()
    iterations = [_fold_iteration(key, iteration_id, stream) for iteration_id, stream in streams.items()]
    run = _fold_own_events(key, own, _by_start(iterations), verdicts)
    _inherit(run, definition)
    return run


def _by_start(iterations: list[Iteration]) -> list[Iteration]:
    """Where clocks disagree, an iteration still follows the one that it names as `previous`."""
    iterations.sort(key=attrgetter("time", "iteration_id"))
    if not any(iteration.previous_id for iteration in iterations):
        return iterations
    unplaced = {iteration.iteration_id: iteration for iteration in iterations}
    ordered: list[Iteration] = []
    for iteration in iterations:
        chain, name = [], iteration.iteration_id
        while name in unplaced:
            chain.append(unplaced.pop(name))
            name = chain[-1].previous_id
        ordered += reversed(chain)
    return ordered


def _fold_iteration(key: RunKey, iteration_id: str, stream: Stream) -> Iteration:
    events = stream.in_order()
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
        iteration.state = "complete" if stream.is_whole(finished) else "incomplete"
        iteration.status = finished.status or "ok"
        iteration.output = finished.output
        iteration.error = finished.error
        iteration.assumed = finished.assumed
        elapsed = (finished.time - started.time).total_seconds() * 1000 if started else -1
        # Less than nothing is two clocks. A converter spaces the times that it invents by microseconds.
        if elapsed >= (1 if finished.assumed else 0):
            iteration.duration_ms = elapsed
    return iteration


def _describe(subject: Subject, started: RunStarted | IterationStarted) -> None:
    subject.case_id = started.case_id or subject.case_id
    subject.expected = started.expected or subject.expected
    if started.labels:
        subject.labels.update(started.labels)


def _fold_own_events(
    key: RunKey, own: Stream, iterations: list[Iteration], verdicts: list[tuple[ScoreRecorded, int]]
) -> Run:
    events = own.in_order()
    run = Run(
        project=key.project,
        run_id=key.run_id,
        time=min([*map(_time, events), *map(_time, iterations[:1])] or [verdicts[0][0].time]),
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
    recorded = len(iterations)
    _attach_verdicts(run, verdicts)
    for event in events:
        if type(event) is RunStarted:
            _describe(run, event)
        elif type(event) is RunFinished:
            all_there = (recorded or len(run.iterations)) >= (event.iterations or 0)
            all_complete = all(iteration.state == "complete" for iteration in iterations)
            run.state = "complete" if own.is_whole(event) and all_there and all_complete else "incomplete"
            run.status = event.status or "ok"
    if not run.events:
        run.state, run.assumed = "complete", True
    return run


def _attach_verdicts(run: Run, verdicts: list[tuple[ScoreRecorded, int]]) -> None:
    """A verdict goes to the iteration with its id, else its number, else to a stand-in made for it."""
    if not verdicts:
        return
    recorded = list(run.iterations)
    by_id: dict[str, Subject] = {iteration.iteration_id: iteration for iteration in recorded}
    by_id[""] = run
    for verdict, received_us in verdicts:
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
        subject.verdicts.append(verdict)
        if not subject.events:
            subject.arrived = max(subject.arrived, received_us)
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
