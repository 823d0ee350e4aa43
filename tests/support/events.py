"""Events as plain dicts, written from the contract and not with the SDK."""

from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


def step(stage, output=None, step_id=None, input=None, parent=None, **finished):
    """The two events of a step, for `iteration`."""
    step_id = step_id or stage
    return [
        {"type": "step_started", "step_id": step_id, "stage": stage, "input": input, "parent": parent},
        {"type": "step_finished", "step_id": step_id, "stage": stage, "output": output, **finished},
    ]


def effect(tool, arguments=None, **fields):
    return [{"type": "effect_committed", "tool": tool, "arguments": arguments or {}, **fields}]


def iteration(run_id, iteration_id, *parts, at=START, output=None, status="ok", project="default", **started):
    """A complete iteration around `step`s and `effect`s, with its events 10 ms apart."""
    events = [
        {"type": "iteration_started", **started},
        *(event for part in parts for event in part),
        {"type": "iteration_finished", "status": status, "output": output},
    ]
    ids = {"project": project, "run_id": run_id, "iteration_id": iteration_id}
    return [
        {**ids, "seq": seq, "time": (at + timedelta(milliseconds=10 * seq)).isoformat(), **event}
        for seq, event in enumerate(events)
    ]


def run(run_id, *iterations, at=START, project="default", **started):
    """A finished run around `iteration`s."""
    ids = {"project": project, "run_id": run_id}
    return [
        {**ids, "type": "run_started", "seq": 0, "time": at.isoformat(), **started},
        *(event for events in iterations for event in events),
        {
            **ids,
            "type": "run_finished",
            "seq": 1,
            "time": (at + timedelta(minutes=1)).isoformat(),
            "iterations": len(iterations),
        },
    ]


def verdict(run_id, iteration_id, metric, value, at=START, **fields):
    return {
        "type": "score_recorded",
        "run_id": run_id,
        "iteration_id": iteration_id,
        "time": at.isoformat(),
        "metric": metric,
        "value": value,
        **fields,
    }
