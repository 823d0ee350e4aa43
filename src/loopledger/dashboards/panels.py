"""The dashboards and their panels, as the files in boards/ define them for Grafana and the page alike."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

FOLDER = Path(__file__).with_name("boards")

# `heatmap` and `lines` take the columns bucket, position, series and one measure. `stats` takes one row.
Shape = Literal["finding", "stats", "heatmap", "lines", "table"]
Unit = Literal["text", "prose", "code", "time", "count", "percent", "share", "score", "seconds", "usd"]


class Column(Struct, frozen=True, forbid_unknown_fields=True):
    """A column's name means the same in every panel."""

    title: str
    unit: Unit = "text"
    estimate: bool = False  # it comes with NAME_low and NAME_high
    tone: Literal["", "bad", "middling", "good"] = ""  # what more of it is
    opens: Literal["", "run", "stage", "metric", "cause"] = ""  # what a click on it leads to


class Panel(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    description: str
    shape: Shape
    columns: tuple[str, ...]  # those shown; of a chart, its measure
    sql: str  # with the placeholders of `Scope.sql`
    empty: str  # said in place of no data
    wide: bool = False
    optional: bool = False  # the page leaves it out while it has no data
    grafana_only: bool = False


class Board(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    description: str
    panels: tuple[Panel, ...]


COLUMNS = msgspec.yaml.decode((FOLDER / "columns.yaml").read_bytes(), type=dict[str, Column])
BOARDS = tuple(
    msgspec.yaml.decode((FOLDER / f"{name}.yaml").read_bytes(), type=Board)
    for name in ("quality", "continuation", "suites", "pipeline")
)
PANELS = {panel.name: panel for board in BOARDS for panel in board.panels}
