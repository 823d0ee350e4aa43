"""Varied agent runs with random ids, and the floor that ingest is measured against."""

import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import msgspec

MODELS = ("claude-haiku-4-5", "claude-sonnet-4-5", "gpt-4o-mini")
TOOLS = ("query_metrics", "search_logs", "describe_pod", "list_deploys")


class Workload:
    """Events of about 600 bytes. Every iteration has a ranking to score, a model call and a tool call."""

    def __init__(self, seed: int = 1) -> None:
        self.random = random.Random(seed)
        letters = "eeeettaaooiinnsshrdlcumwfgypbvk"
        words = ["".join(self.random.choices(letters, k=self.random.randint(2, 11))) for _ in range(5000)]
        weights = [1 / rank for rank in range(1, len(words) + 1)]
        self._prose = " ".join(self.random.choices(words, weights, k=1_000_000))
        self._time = datetime.now(UTC) - timedelta(hours=1)

    def text(self, size: int) -> str:
        start = self.random.randrange(len(self._prose) - 2 * size)
        return self._prose[start : start + self.random.randint(size // 2, size * 3 // 2)]

    def name(self) -> str:
        return uuid.UUID(int=self.random.getrandbits(128)).hex

    def iteration(self, steps: int = 4) -> list[dict]:
        pick = self.random
        events: list[dict] = [{"type": "iteration_started", "input": self.text(500)}]
        for number in range(steps):
            step = {"step_id": f"s{number}", "stage": ("plan", "retrieval", "tools", "answer")[number % 4]}
            events.append({"type": "step_started", **step, "input": self.text(450)})
            finished = {"type": "step_finished", **step, "output": {"text": self.text(400)}}
            if step["stage"] == "retrieval":
                finished["output"]["ranked"] = {"docs": [f"doc-{n}" for n in pick.sample(range(20), 10)]}
            elif step["stage"] == "tools":
                call = {"tool": pick.choice(TOOLS), "arguments": {"query": self.text(40), "limit": 20}}
                events.append({"type": "effect_committed", **step, **call, "result": self.text(400)})
            else:
                usage = {"input_tokens": pick.randint(500, 9000), "output_tokens": pick.randint(20, 900)}
                finished |= {"model": pick.choice(MODELS), "usage": usage, "stop_reason": "end_turn"}
            events.append(finished)
        return [*events, {"type": "iteration_finished", "output": self.text(500)}]

    def run(self, iterations: int | None = None, steps: int = 4, **started: object) -> list[bytes]:
        """One run's lines, without their line ends."""
        pick = self.random
        run = {"run_id": self.name(), "writer": self.name()[:12]}
        expected = {"ranked": {"docs": {f"doc-{n}": 1 for n in pick.sample(range(20), 3)}}}
        labels = {"version": pick.choice(("v1", "v2")), "region": pick.choice(("eu", "us", "ap"))}
        events = [{"type": "run_started", "seq": 0, "labels": labels, "expected": expected, **started}]
        for _ in range(iterations or pick.randint(1, 5)):
            name = self.name()[:16]
            events += [
                {**event, "iteration_id": name, "seq": seq} for seq, event in enumerate(self.iteration(steps))
            ]
        events.append({"type": "run_finished", "seq": 1})
        lines = []
        for event in events:
            self._time += timedelta(microseconds=pick.randint(100, 3000))
            lines.append(msgspec.json.encode({**event, **run, "time": self._time}))
        return lines

    def runs(self, events: int) -> Iterator[list[bytes]]:
        """Whole runs, until they have this many events."""
        while events > 0:
            lines = self.run()
            events -= len(lines)
            yield lines

    def write(self, path: Path, events: int) -> int:
        """Returns the exact number of events."""
        with path.open("wb") as file:
            return sum(file.write(b"\n".join(lines) + b"\n") and len(lines) for lines in self.runs(events))


def bare_insert(path: Path) -> tuple[float, float]:
    """Seconds for the file's lines to go durably into chDB: the inserts alone, and the whole process."""
    began = time.perf_counter()
    root = Path(__file__).parent.parent
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.workload", str(path)], cwd=root)
    return float(output), time.perf_counter() - began


def _bare_insert(path: str) -> float:
    """Each line whole, in one column beside its identity, which ClickHouse takes from the JSON."""
    import clickhouse_connect

    with tempfile.TemporaryDirectory() as folder, open(path, "rb") as file:
        client = clickhouse_connect.get_client(interface="chdb", path=folder)
        client.command("""
            CREATE TABLE events (
                body String CODEC(ZSTD(1)),
                run_id String MATERIALIZED simpleJSONExtractString(body, 'run_id'),
                iteration_id String MATERIALIZED simpleJSONExtractString(body, 'iteration_id'),
                seq UInt64 MATERIALIZED simpleJSONExtractUInt(body, 'seq')
            ) ENGINE = ReplacingMergeTree ORDER BY (run_id, iteration_id, seq)
            SETTINGS fsync_after_insert = 1, fsync_part_directory = 1""")
        began = time.perf_counter()
        while batch := b"".join(islice(file, 20_000)):
            client.raw_insert("events", ["body"], batch, fmt="LineAsString")
        seconds = time.perf_counter() - began
        client.close()
    return seconds


if __name__ == "__main__":
    print(_bare_insert(sys.argv[1]))
