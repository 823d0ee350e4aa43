"""The engine's overhead with a trivial evaluator of a user's own, beside pydantic-evals."""

import subprocess
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks import peers
from benchmarks.workload import Workload
from loopledger.config.project import load_project
from loopledger.ingest.items import Lines, ReadOptions
from loopledger.ledger.connect import open_folder
from loopledger.workers.importer import Importer
from loopledger.workers.runner import Runner

OURS = """
from loopledger.evaluators import evaluator

@evaluator
def is_short(output):
    return len(output) < 500
"""
THEIRS = """
import json, sys, time
from dataclasses import dataclass
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

@dataclass
class IsShort(Evaluator):
    def evaluate(self, ctx):
        return len(ctx.output) < 500

async def task(text):
    return text

texts = json.load(sys.stdin)
began = time.perf_counter()
cases = [Case(name=str(n), inputs=text) for n, text in enumerate(texts)]
report = Dataset(name="trivial", cases=cases, evaluators=[IsShort()]).evaluate_sync(task, progress=False)
print(time.perf_counter() - began)
assert len(report.cases) == len(texts)
"""


def ours(texts: list[str], workload: Workload) -> float:
    """From lines in memory to events and scores on disk; the peer keeps its results in memory."""
    lines = []
    for text in texts:
        ids = {"run_id": workload.name(), "iteration_id": "i", "time": "2027-01-01T00:00:00Z"}
        lines += [
            {"type": "iteration_started", "seq": 0, "input": text, **ids},
            {"type": "iteration_finished", "seq": 1, "output": text, **ids},
        ]
    chunks = [
        msgspec.json.Encoder().encode_lines(lines[at : at + 10_000]) for at in range(0, len(lines), 10_000)
    ]
    with tempfile.TemporaryDirectory() as name, open_folder(Path(name, "data")) as store:
        Path(name, "checks.py").write_text(OURS)
        Path(name, "loopledger.yaml").write_text("evaluators: checks.py")
        importer = Importer(Runner(store, load_project(Path(name, "loopledger.yaml"))), ReadOptions(), print)
        began = time.perf_counter()
        importer.load("cases", [Lines(chunk, 1) for chunk in chunks])
        importer.finish()
        seconds = time.perf_counter() - began
        assert store.value("SELECT count(value) FROM scores WHERE metric = 'is_short'") == len(texts)
    return seconds


def main() -> None:
    from loopledger.cli.tuning import tune_for_batches

    tune_for_batches()  # as the commands do
    python, workload = peers.python("pydantic-evals"), Workload()
    for cases in (500, 20_000):
        texts = [workload.text(500) for _ in range(cases)]
        their_seconds = min(
            float(subprocess.check_output([python, "-c", THEIRS], input=msgspec.json.encode(texts)))
            for _ in range(3)
        )
        our_seconds = min(ours(texts, workload) for _ in range(3))
        print(
            f"{cases:,} cases: {cases / our_seconds:,.0f} a second, "
            f"pydantic-evals {cases / their_seconds:,.0f}; "
            f"{their_seconds / our_seconds:.1f} times (target 2)"
        )


if __name__ == "__main__":
    main()
