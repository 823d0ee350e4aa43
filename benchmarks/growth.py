"""Time per event and peak memory at a usual size and at ten times that. It needs 10 GB of disk."""

import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from benchmarks.processes import measured
from benchmarks.workload import Workload

Runs = Iterable[list[bytes]]


def _cases(workload: Workload, folder: Path, cases: int) -> Runs:
    ranked = [{"docs": {f"doc-{n}": 1 for n in workload.random.sample(range(20), 3)}} for _ in range(cases)]
    entries = [{"case_id": str(n), "expected": {"ranked": each}} for n, each in enumerate(ranked)]
    (folder / "cases.json").write_bytes(msgspec.json.encode(entries))
    (folder / "loopledger.yaml").write_text("cases: cases.json")
    return (workload.run(2, case_id=str(n % cases), expected=None) for n in range(10_000))


# Where a size is of one run or iteration, the whole is kept equal, so that start-up weighs the same.
SHAPES: dict[str, tuple[int, Callable[[Workload, Path, int], Runs]]] = {
    "iterations in a run": (
        100,
        lambda workload, _, size: (workload.run(size) for _ in range(20_000 // size)),
    ),
    "steps in an iteration": (
        1000,
        lambda workload, _, size: (workload.run(1, size) for _ in range(100_000 // size)),
    ),
    "open iterations": (10_000, lambda workload, _, size: (workload.run(1)[:6] for _ in range(size))),
    "cases": (1000, _cases),
    "events in a file": (310_000, lambda workload, _, size: workload.runs(size)),
}


def imported(folder: Path, runs: Runs) -> tuple[float, float]:
    """Microseconds an event, and peak megabytes."""
    path = folder / "events.jsonl"
    with path.open("wb") as file:
        events = sum(file.write(b"\n".join(lines) + b"\n") and len(lines) for lines in runs)
    config = folder / "loopledger.yaml"
    cost = measured(
        "import", path, "--data", folder / "data", *(["--config", config] if config.exists() else [])
    )
    return 1e6 * cost.seconds / events, cost.peak_mb


def show(name: str, usual: int, small: tuple[float, float], large: tuple[float, float]) -> None:
    print(
        f"{usual:,} -> {10 * usual:,} {name}: {small[0]:.0f} -> {large[0]:.0f} µs an event, "
        f"{large[0] / small[0]:.2f} times (target 1.5); {small[1]:.0f} -> {large[1]:.0f} MB (target 2,000)",
        flush=True,
    )


def main(*only: str) -> None:
    workload = Workload()
    for name, (usual, runs) in SHAPES.items():
        if not only or name in only:
            results = []
            for size in (usual, 10 * usual):
                with tempfile.TemporaryDirectory() as folder:
                    results.append(imported(Path(folder), runs(workload, Path(folder), size)))
            show(name, usual, *results)
    if not only or "ledger" in only:
        with tempfile.TemporaryDirectory() as folder:
            results = [imported(Path(folder), workload.runs(1_000_000)) for _ in range(11)]
            show("events in the ledger, importing a million more", 1_000_000, results[1], results[10])


if __name__ == "__main__":
    main(*sys.argv[1:])
