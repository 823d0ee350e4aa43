"""Peers are installed by name, each set in an environment of its own, since their pins differ from ours."""

import hashlib
import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).parent.parent / ".venv" / "peers"


def python(*requirements: str) -> str:
    """The interpreter of an environment that has these."""
    folder = HOME / hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    interpreter = str(folder / "bin" / "python")
    if not (folder / "installed").exists():
        print(f"Installing {', '.join(requirements)}...", flush=True)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, str(folder)], check=True)
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", interpreter, *requirements], check=True
        )
        (folder / "installed").touch()
    return interpreter
