"""Pairs an iteration's step events into steps, and prices them."""

from contextlib import suppress
from typing import Any

import msgspec

from loopledger.ingest.lines import check_size
from loopledger.ledger.prices import cost_usd
from loopledger.schemas.events import EffectCommitted, Event, StepFinished, StepStarted
from loopledger.schemas.iterations import Effect, Step


def fold_steps(events: list[Event]) -> tuple[list[Step], list[Effect], list[str]]:
    """The steps, the effects, and the names of what was cut. An id that is used again is a new step."""
    steps: list[Step] = []
    effects: list[Effect] = []
    cut: list[str] = []
    latest: dict[str, Step] = {}
    begun: dict[tuple[str, str], Step] = {}  # by writer too, since two may use one id
    for event in events:
        if type(event) is StepStarted:
            step = latest.get(event.step_id)
            if step is None or step.status == "open" or step.duration_ms is not None:
                step = Step(
                    event.step_id, event.stage, event.time, event.name or "", event.parent, event.input
                )
                steps.append(step)
                latest[event.step_id] = begun[event.writer, event.step_id] = step
            else:  # its end came from another writer, whose clock is behind
                step.name, step.parent = event.name or step.name, event.parent or step.parent
                step.input, step.duration_ms = event.input, 0.0
        elif type(event) is StepFinished:
            step = begun.pop((event.writer, event.step_id), None) or latest.get(event.step_id)
            if step is not None and step.status == "open":
                step.duration_ms = max((event.time - step.time).total_seconds() * 1000, 0.0)
            else:
                step = latest[event.step_id] = Step(event.step_id, event.stage, event.time)
                steps.append(step)
            _finish(step, event)
        elif type(event) is EffectCommitted:
            effects.append(
                Effect(
                    event.tool,
                    _typed(event.arguments),
                    event.result,
                    bool(event.is_error),
                    event.stage or "",
                    event.step_id or "",
                    event.call_id or "",
                    event.time,
                )
            )
        if event.cut:
            owner = getattr(event, "tool", None) or getattr(event, "stage", "iteration")
            cut += [f"{owner}.{name}" for name in event.cut]
    for effect in effects:
        if not effect.stage and effect.step_id in latest:
            effect.stage = latest[effect.step_id].stage
    _count_usage_once(steps, latest)
    return steps, effects, cut


def _typed(arguments: Any) -> Any:
    """OpenAI's SDK gives a call's arguments as JSON text, and runtimes pass that on."""
    if type(arguments) is str and arguments.lstrip().startswith("{"):
        with suppress(ValueError):
            check_size(text := arguments.encode())
            return msgspec.json.decode(text)
    return arguments


def _finish(step: Step, event: StepFinished) -> None:
    step.name = step.name or event.name or ""
    step.parent = step.parent or event.parent
    step.status = event.status or ("error" if event.error else "ok")
    step.output = event.output
    step.error = event.error
    step.model = event.model
    step.served_model = event.served_model
    step.stop_reason = event.stop_reason
    step.usage = event.usage


def _count_usage_once(steps: list[Step], by_id: dict[str, Step]) -> None:
    """Where nested steps both carry usage, the innermost counts."""
    carriers = [step for step in steps if step.usage is not None]
    cleared: set[str] = set()
    for carrier in carriers:
        parent = carrier.parent
        while parent in by_id and parent not in cleared and parent != carrier.step_id:
            cleared.add(parent)
            by_id[parent].usage = None
            parent = by_id[parent].parent
    for step in carriers:
        if step.usage is not None:
            step.cost_usd = cost_usd(step.served_model or step.model, step.usage, step.time)
