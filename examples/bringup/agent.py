"""An incident investigator in four stages. Scripted choices stand in for its model calls.

Name bugs to switch them on: python agent.py narrow-window loudest-suspect broad-discovery
"""

import sys
from contextlib import contextmanager

import loopledger

RUNBOOK = "Query the suspect's logs. Do not call list_all_logs."
SIGNALS = [
    {"service": "checkout", "moved_at": "2026-03-01T11:55:00Z", "spike": 9.0},
    {"service": "payments-db", "moved_at": "2026-03-01T11:42:00Z", "spike": 2.5},
]

recorder = loopledger.Recorder()


@loopledger.tool
def query_metrics(start, end):
    return [signal for signal in SIGNALS if start <= signal["moved_at"] <= end]


@loopledger.tool
def submit_ranking(suspects):
    return suspects[0]


@loopledger.tool
def query_logs(service):
    return [f"{service}: connection pool exhausted"]


@loopledger.tool
def list_all_logs():
    return ["checkout: timeout", "payments-db: connection pool exhausted", "search: ok"]


@loopledger.tool
def post_finding(suspect, evidence):
    return f"Likely cause: {suspect}. Evidence: {evidence[0]}"


@contextmanager
def model_step(stage, prompt):
    with loopledger.step(stage, input=prompt, model="claude-sonnet-4-5") as step:
        step.usage = {"input_tokens": 2000, "output_tokens": 200}  # a real agent: step.record(response)
        yield


def investigate(alert, bugs=()):
    with recorder.run(case_id="checkout-errors") as run, run.iteration(input=alert) as iteration:
        with model_step("time_window", alert):
            start = "2026-03-01T11:50:00Z" if "narrow-window" in bugs else "2026-03-01T11:00:00Z"
            signals = query_metrics(start, "2026-03-01T12:00:00Z")
        with model_step("rank_suspects", signals):
            signals.sort(key=lambda s: -s["spike"] if "loudest-suspect" in bugs else s["moved_at"])
            suspect = submit_ranking([signal["service"] for signal in signals])
        with model_step("corroborate", RUNBOOK):
            evidence = list_all_logs() if "broad-discovery" in bugs else query_logs(suspect)
        with model_step("synthesis", evidence):
            iteration.output = post_finding(suspect, evidence)
    return iteration.output  # None where bringup ended the iteration early


if __name__ == "__main__":
    if finding := investigate("Checkout errors are above 5%", sys.argv[1:]):
        print(finding)
