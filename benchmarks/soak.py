"""Ten minutes of steady traffic into `serve`: its memory, the ledger's parts, and the lag."""

import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from benchmarks.processes import resident_mb, serve
from benchmarks.workload import Workload
from loopledger.ledger.connect import open_folder

EVENTS_PER_SECOND = 3000
REQUESTS_PER_SECOND = 20


def main(minutes: str = "10") -> None:
    workload, sent = Workload(), 0
    with (
        tempfile.TemporaryDirectory() as name,
        serve(data := Path(name, "data")) as (url, pid),
        open_folder(data) as store,
    ):
        began = time.monotonic()
        for minute in range(1, int(minutes) + 1):
            while (elapsed := time.monotonic() - began) < 60 * minute:
                lines = [
                    line for run in workload.runs(int(elapsed * EVENTS_PER_SECOND) - sent) for line in run
                ]
                urllib.request.urlopen(f"{url}/v1/events", b"\n".join(lines)).close()
                sent += len(lines)
                time.sleep(max(began + elapsed + 1 / REQUESTS_PER_SECOND - time.monotonic(), 0))
            active, on_disk = store.rows("SELECT countIf(active), count() FROM system.parts")[0]
            folded = store.value("SELECT sum(events) FROM subjects FINAL WHERE iteration_id = ''")
            print(
                f"minute {minute}: {sent:,} events, {sent - folded:,} not yet scored, "
                f"{resident_mb(pid):.0f} MB, {active} active parts of {on_disk}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
