"""Runs the real commands, and reads their time and memory."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

LOOPLEDGER = [sys.executable, "-m", "loopledger"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float  # at least the peak of the process that started it


def measured(*arguments: object) -> Cost:
    began = time.perf_counter()
    with subprocess.Popen([*LOOPLEDGER, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


@contextmanager
def serve(data: Path) -> Iterator[tuple[str, int]]:
    """Gives its URL and process id."""
    command = [*LOOPLEDGER, "serve", "--data", str(data), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1], process.pid
        finally:
            process.terminate()


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
