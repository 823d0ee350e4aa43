"""A scripted incident investigator, run once as it should be and once with each of three bugs.

Writes the events to runs.jsonl in the working directory. It calls no model and needs no server.
"""

from pathlib import Path

import loopledger

RUNBOOK = "Query the alerting service around the onset. Do not call list_all_metrics."
SIGNALS = [
    {"service": "payments-db", "rose_at": "11:42", "factor": 3},
    {"service": "checkout", "rose_at": "11:55", "factor": 9},
]


def investigate(iteration: loopledger.Iteration, bug: str) -> None:
    with iteration.step("time_window", input=RUNBOOK) as step:
        start = "2026-03-01T11:50:00Z" if bug == "narrow-window" else "2026-03-01T11:00:00Z"
        query = {"service": "checkout", "start": start, "end": "2026-03-01T12:00:00Z"}
        step.effect("query_metrics", query, result=SIGNALS)

    with iteration.step("suspect", input=RUNBOOK) as step:
        if bug == "largest-spike":
            suspects = sorted(SIGNALS, key=lambda signal: -signal["factor"])
        else:
            suspects = sorted(SIGNALS, key=lambda signal: signal["rose_at"])
        step.effect("rank_suspects", {"suspects": suspects}, result="recorded")
        top = suspects[0]["service"]

    with iteration.step("corroboration", input=RUNBOOK) as step:
        if bug == "broad-discovery":
            step.effect("list_all_metrics", {}, result=["cpu", "connections", "latency"])
        else:
            step.effect("query_logs", {"service": top, "limit": 100}, result=["pool exhausted"])

    iteration.output = f"The likely cause is in {top}."


def main() -> None:
    recorder = loopledger.MemoryRecorder()
    for bug in ("healthy", "narrow-window", "largest-spike", "broad-discovery"):
        with recorder.run(bug) as run, run.iteration(input="Checkout is slow") as iteration:
            investigate(iteration, bug)
    Path("runs.jsonl").write_bytes(b"".join(recorder.lines))


if __name__ == "__main__":
    main()
