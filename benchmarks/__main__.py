"""`python -m benchmarks [NAME...]` runs each benchmark in a process of its own."""

import os
import platform
import subprocess
import sys

USUAL = ("sdk", "ingest", "engine", "gates", "judge", "otlp", "cluster", "million")
LONG = ("growth", "soak", "power")  # only by name: each takes ten minutes or more

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
failed = []
for name in sys.argv[1:] or USUAL:
    if name not in USUAL + LONG:
        sys.exit(f"there is no benchmark {name!r}; choose from {', '.join(USUAL + LONG)}")
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
