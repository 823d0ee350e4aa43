"""The `judge` and `suites` sections of the project file."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from loopledger.config.plugins import unknown
from loopledger.config.section import Section
from loopledger.config.values import Many
from loopledger.evaluators.base import Evaluator, Level
from loopledger.evaluators.inputs import INPUTS
from loopledger.evaluators.judge.panel import Judge, judge_evaluators
from loopledger.evaluators.judge.suite import SCALE, Suite, shipped_rubrics
from loopledger.schemas.errors import UsageError
from loopledger.schemas.events import Kind
from loopledger.schemas.masking import Masker
from loopledger.schemas.scores import Metric


def _dollars(value: Any) -> Any:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _share(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


def _label(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _known_input(name: str) -> str:
    if name not in INPUTS:
        raise ValueError(str(unknown("input", name, INPUTS)))
    return name


def _whole_scale(anchors: dict[int, str]) -> dict[int, str]:
    if sorted(anchors) != list(SCALE):
        raise ValueError("give an anchor for each of 0, 1 and 2")
    return anchors


Dollars = Annotated[float, BeforeValidator(_dollars), Field(ge=0)]
Text = Annotated[str, Field(pattern=r"\S")]
InputName = Annotated[str, AfterValidator(_known_input)]


class Price(Section):
    """Dollars per million tokens."""

    input: Dollars
    output: Dollars


class JudgeSettings(Section):
    enabled: bool = True
    model: Text = "claude-sonnet-5-6"
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = "medium"
    samples: Annotated[int, Field(ge=1, le=15)] = 1
    sample_rate: Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)] = 1
    kinds: Many[Kind] = ()
    labels: dict[str, Annotated[str, BeforeValidator(_label)]] = {}
    daily_budget: Dollars = 10
    price: Price | None = None
    concurrency: Annotated[int, Field(ge=1, le=512)] = 8
    retries: Annotated[int, Field(ge=0, le=10)] = 4
    max_tokens: Annotated[int, Field(ge=1, le=21_333)] = 6000  # the SDK wants streaming for more
    max_input_bytes: Annotated[int, Field(ge=1000)] = 60_000


class SuiteEntry(Section):
    """A suite of the user's own, or the keys to change of a shipped one."""

    enabled: bool = True
    question: Text = ""
    anchors: Annotated[dict[int, Text], AfterValidator(_whole_scale)] = {}
    inputs: Many[InputName] = ()
    context: Many[InputName] = ()
    stage: str = ""
    kinds: Many[Kind] = ()
    level: Level = "iteration"
    isolate: bool = False


def switch(value: Any) -> Any:
    """`true` or `false` in place of a section."""
    return {"enabled": value} if isinstance(value, bool | str) else value


def suite_metrics(entries: Mapping[str, SuiteEntry], known: Mapping[str, Metric]) -> dict[str, Metric]:
    """The metrics that `suites` declares or moves. They also hold for recorded verdicts."""
    metrics = {}
    for name, entry in entries.items():
        given = entry.model_fields_set
        if name in shipped_rubrics():
            if shipped := known.get(name):
                stage = entry.stage if "stage" in given else shipped.stage
                kinds = entry.kinds if "kinds" in given else shipped.kinds
                metrics[name] = Metric(name, stage, "judge", 1, SCALE, kinds, shipped.description)
            continue
        missing = [key for key in ("question", "anchors", "inputs") if not getattr(entry, key)]
        if len(missing) == 3:
            raise unknown("suite", name, shipped_rubrics())
        if missing:
            raise UsageError(f"suites.{name}: give its {' and '.join(missing)}")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
            raise UsageError(f"suites: name {name!r} with at most 64 letters, digits, _ and -")
        if name in known and known[name].layer != "judge":
            raise UsageError(f"suites: {name!r} is the name of another metric; rename the suite")
        metrics[name] = Metric(name, entry.stage, "judge", 1, SCALE, entry.kinds, entry.question.strip())
    return metrics


def suite_evaluators(
    settings: JudgeSettings, entries: Mapping[str, SuiteEntry], metrics: Mapping[str, Metric], masker: Masker
) -> list[Evaluator]:
    """The judge's evaluators: of the suites whose pack is on, and of the user's own."""
    suites = []
    for name in dict.fromkeys([*shipped_rubrics(), *entries]):
        changes = entries[name].model_dump(exclude_unset=True) if name in entries else {}
        entry = SuiteEntry.model_validate(shipped_rubrics().get(name, {}) | changes)
        if entry.enabled and (metric := metrics.get(name)):
            fields = entry.model_dump(exclude={"enabled", "stage", "kinds"})
            suites.append(Suite(name=name, stage=metric.stage, kinds=metric.kinds, **fields))
    judge = Judge(settings.model, settings.effort, settings.samples, settings.max_input_bytes)
    return judge_evaluators(suites, judge, masker, settings.kinds, settings.labels)
