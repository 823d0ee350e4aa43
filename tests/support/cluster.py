"""The cluster's processes, and a stream of events whose every count and score is known."""

import os
import re
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support import events
from tests.support.ledger import LOOPLEDGER, lines_of
from tests.support.processes import Serve, eventually

PATIENCE = 150  # seconds, for a loaded machine

SECRET = "sk-ant-api03-" + "Zq8xW3vN" * 11 + "AA"

PROJECT_FILE = "evaluators: [checks.py]\notlp: {settle_after: 1s}\n"
CHECKS = '''
import pathlib, time
from loopledger.evaluators import evaluator

HERE = pathlib.Path(__file__).parent

@evaluator(timeout=None)
def answer(output):
    """Blocks for as long as the file `hold` exists, and says so with the file `held`."""
    while (HERE / "hold").exists():
        (HERE / "held").touch()
        time.sleep(0.05)
    return output["answer"]
'''
PAID_CHECK = '''
@evaluator(paid=True, labels={"paid": "yes"}, timeout=None)
def opinion(output):
    """Notes each call in the file `bill`, and then blocks for as long as the file `hold-paid` exists."""
    with (HERE / "bill").open("a") as bill:
        print(output["answer"], file=bill)
    while (HERE / "hold-paid").exists():
        time.sleep(0.05)
    return 2
'''


def until(condition):
    """`eventually`, for conditions that cost a query: it asks less often, and waits longer."""
    return eventually(lambda: condition() or time.sleep(0.15), PATIENCE)


def write_project(folder, paid=False):
    Path(folder, "checks.py").write_text(CHECKS + PAID_CHECK * paid)
    Path(folder, "loopledger.yaml").write_text(PROJECT_FILE)
    return Path(folder, "loopledger.yaml")


def record_runs(recorder, numbers):
    """What `Stream` holds, through the SDK, with a credential in every iteration."""
    for number in numbers:
        with recorder.run(f"run-{number}") as run:
            for turn in (1, 2):
                with run.iteration(input=f"my key is {SECRET}") as iteration:
                    for stage in ("plan", "act", "reply"):
                        with iteration.step(stage) as step:
                            step.output = {"headers": {"Authorization": f"Bearer {SECRET}"}}
                    for page in (1, 2):
                        iteration.effect("look_up", {"page": page, "key": SECRET})
                    iteration.output = {"answer": 2 * number + turn}


class Member(Serve):
    """Any long-running command, with `/healthz` on `port`. It sees none of the developer's settings."""

    def __init__(self, arguments, port, env=None):
        super().__init__(port=port)
        self._command = [*LOOPLEDGER, *map(str, arguments)]
        own = {
            name: value for name, value in os.environ.items() if not re.match("LOOPLEDGER_|ANTHROPIC_", name)
        }
        self._env = own | (env or {})

    def wait_until_healthy(self):
        until(lambda: self._answers().status == 200)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(each.value for each in samples if (each.name, each.labels) == (name, labels))


class Stream:
    """Runs of two iterations and 22 events each: 22,000 events by default."""

    def __init__(self, runs=1000, project="default", **started):
        self.project, self._started = project, started
        self.runs = {f"run-{number}": self._run(number) for number in range(runs)}

    def _run(self, number):
        run_id = f"run-{number}"
        steps = [events.step(stage, {"text": f"{stage} of {number}"}) for stage in ("plan", "act", "reply")]
        effects = [events.effect("look_up", {"page": page}) for page in (1, 2)]
        iterations = [
            events.iteration(
                run_id,
                f"turn-{turn}",
                *steps,
                *effects,
                output={"answer": 2 * number + turn},
                project=self.project,
            )
            for turn in (1, 2)
        ]
        return events.run(run_id, *iterations, project=self.project, **self._started)

    def messages(self):
        """Three a run, cut inside its iterations, with all first parts before any second one."""
        return [
            (run_id.encode(), lines_of(run[start:end]))
            for start, end in ((0, 8), (8, 16), (16, None))
            for run_id, run in self.runs.items()
        ]

    def assert_counted_and_scored_once(self, store):
        count, ours = len(self.runs), f"project = '{self.project}'"
        complete = f"SELECT count() FROM runs WHERE {ours} AND state = 'complete'"
        until(lambda: store.value(complete) == count)
        for view, each in {"events": 22, "runs": 1, "iterations": 2, "steps": 6, "effects": 4}.items():
            assert store.value(f"SELECT count() FROM {view} WHERE {ours}") == each * count, view
        assert store.value(f"SELECT count() FROM conflicts WHERE {ours}") == 0
        expected = sorted([f"run-{n}", turn, 2 * n + turn] for n in range(count) for turn in (1, 2))
        for view in ("scores", "score_history"):
            query = f"SELECT run_id, number, value FROM {view} WHERE {ours} AND metric = 'answer'"
            assert sorted(store.rows(query)) == expected, view
