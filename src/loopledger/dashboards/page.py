"""The page as one HTML file: live, asking `serve` for its data, or as a report that carries it."""

import base64
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, zip_longest
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from loopledger.analysis.cohort import Cohort
from loopledger.dashboards.choices import overview
from loopledger.dashboards.panels import BOARDS, COLUMNS, PANELS
from loopledger.dashboards.runs import run_for_page
from loopledger.dashboards.scope import Focus, scope_of
from loopledger.ledger.store import Store
from loopledger.schemas.errors import InputError

RUNS_IN_A_REPORT = 20

_STATIC = Path(__file__).with_name("static")
_STYLES = ("vendor/uPlot.min.css", "page.css")
_SCRIPTS = (
    "vendor/uPlot.iife.min.js",
    "text.js",
    "state.js",
    "tables.js",
    "charts.js",
    "compare.js",
    "run.js",
    "main.js",
)

Rows = list[dict[str, Any]]


def live_page() -> str:
    return _html(None)


def html_report(store: Store, cohort: Cohort, compare: tuple[Cohort, Cohort] | None = None) -> str:
    """Every panel, and some of the failing runs. Without `compare`, the two newest versions are compared."""
    from loopledger.analysis.locate import locate  # scipy would slow the start of every server

    seen = overview(store, cohort)
    if compare is None and seen.versions:
        old, new = (cohort.narrowed(dict([label.split("=", 1)])) for label in seen.versions)
        compare = old, new
    location = locate(store, *compare) if compare else None
    scope = scope_of(cohort, timedelta(milliseconds=seen.step_ms))
    panels = {
        name: store.records(scope.sql(panel.sql)) for name, panel in PANELS.items() if not panel.grafana_only
    }
    failing = {
        f"{column}={value}": store.records(
            scope_of(cohort, focus=Focus(**{column: value})).sql(PANELS["failing"].sql)
        )
        for column, value in _failing_names(panels.values())
    }
    # A few runs from the top of each list, before many from one.
    tops = chain.from_iterable(zip_longest(panels["failing"], *failing.values()))
    run_ids = [each.run_id for each in location.worst] if location else []
    run_ids += [row["run_id"] for row in tops if row]
    runs = {}
    for run_id in list(dict.fromkeys(run_ids))[:RUNS_IN_A_REPORT]:
        with suppress(InputError):  # erased meanwhile
            runs[run_id] = run_for_page(store, cohort.project, run_id)
    seen.projects, seen.labels = [], []  # it has no filters, and is passed on
    return _html(
        {
            "cohort": str(cohort),
            "made": datetime.now(UTC),
            "overview": seen,
            "location": location,
            "panels": panels,
            "failing": failing,
            "runs": runs,
        }
    )


def _failing_names(panels: Iterable[Rows]) -> list[tuple[str, str]]:
    """The stages, suites and causes that have failures, each with its column."""
    rows = [row for rows in panels for row in rows if row.get("hard_fail_rate") or row.get("failures")]
    return sorted({(name, row[name]) for row in rows for name in ("stage", "metric", "cause") if name in row})


def _html(report: dict[str, Any] | None) -> str:
    style, script = (
        "\n".join((_STATIC / name).read_text("utf-8") for name in names) for names in (_STYLES, _SCRIPTS)
    )
    data = msgspec.json.encode({"boards": BOARDS, "columns": COLUMNS, "report": report}).decode()
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        f"connect-src '{'none' if report else 'self'}'; base-uri 'none'; form-action 'none'"
    )
    return Template((_STATIC / "page.html").read_text("utf-8")).substitute(
        policy=policy,
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),  # so that no recorded text can end its element
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
