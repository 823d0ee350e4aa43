"""A suite: one question that the judge answers with 0, 1 or 2."""

from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from loopledger.evaluators.base import Level

SCALE = (0, 1, 2)
RUBRICS = Path(__file__).with_name("rubrics")


class Suite(Struct, frozen=True, kw_only=True):
    name: str
    question: str
    anchors: dict[int, str]  # what earns each score
    inputs: tuple[str, ...]  # it applies only where all of these are present
    context: tuple[str, ...] = ()  # shown where present
    stage: str = ""
    kinds: tuple[str, ...] = ()
    level: Level = "iteration"
    isolate: bool = False

    @property
    def rubric(self) -> str:
        anchors = [f"{score}: {self.anchors[score].strip()}" for score in reversed(SCALE)]
        return "\n".join([f"## {self.name}", self.question.strip(), *anchors])


@cache
def shipped_rubrics() -> dict[str, dict[str, Any]]:
    """By suite, in the form of the project file's `suites`."""
    import yaml

    files = [yaml.safe_load(path.read_bytes()) for path in sorted(RUBRICS.glob("*.yaml"))]
    return {name: entry for entries in files for name, entry in entries.items()}
