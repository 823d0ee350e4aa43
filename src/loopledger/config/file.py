"""The keys of the project file, loopledger.yaml."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from loopledger.config.gates import Gate
from loopledger.config.judge import JudgeSettings, SuiteEntry, switch
from loopledger.config.monitor import Monitor
from loopledger.config.otlp import Otlp
from loopledger.config.section import Section
from loopledger.config.values import Duration, Many
from loopledger.evaluators.composites import parse_condition
from loopledger.ingest.text import load_yaml
from loopledger.schemas.errors import InputError, UsageError
from loopledger.schemas.events import Kind
from loopledger.schemas.scores import Layer


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


class Stage(Section):
    name: str
    blast_radius: Annotated[str, Field(pattern="^(low|medium|high)$")] = "low"


class MetricEntry(Section):
    """Declares a metric, or changes the keys that it gives of one that a pack declares."""

    stage: str = ""
    layer: Layer | None = None
    floor: float | None = None
    scale: tuple[float, ...] = ()
    kinds: Many[Kind] = ()
    description: str = ""


class CompositeEntry(Section):
    mean: Many[str] = ()
    when: str = ""
    kinds: Many[Kind] = ()
    stage: str = ""
    description: str = ""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.mean) == bool(self.when):
            raise ValueError("give either `mean` or `when`")
        if self.when:
            parse_condition(self.when)
        return self


class SourceEntry(Section):
    stage: str | None = None
    path: str = ""


class Masking(Section):
    patterns: Many[Annotated[str, AfterValidator(_compiles)]] = ()
    fields: Many[str] = ()


def _by_name(packs: Any) -> Any:
    return dict.fromkeys(map(str, packs), True) if isinstance(packs, list) else packs


def _named(stage: Any) -> Any:
    return stage if isinstance(stage, dict) else {"name": stage}


class ProjectFile(Section):
    packs: Annotated[dict[str, dict[str, Any] | bool | None], BeforeValidator(_by_name)] = {}
    stages: Many[Annotated[Stage, BeforeValidator(_named)]] = ()
    cases: Many[str] = ()
    evaluators: Many[str] = ()
    metrics: dict[str, MetricEntry] = {}
    composites: dict[str, CompositeEntry] = {}
    gates: dict[str, Gate] = {}
    judge: Annotated[JudgeSettings, BeforeValidator(switch)] = JudgeSettings(enabled=False)
    suites: dict[str, Annotated[SuiteEntry, BeforeValidator(switch)]] = {}
    sources: dict[str, SourceEntry] = {}
    monitor: Monitor = Monitor()
    otlp: Otlp = Otlp()
    masking: Masking = Masking()
    abandon_after: Duration = timedelta(hours=1)
    retention: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_headings(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {
                key: value for key, value in data.items() if value is not None or key not in cls.model_fields
            }
        return data


def read_project_file(path: Path) -> ProjectFile:
    try:
        return ProjectFile.model_validate(load_yaml(path))
    except InputError as error:
        raise UsageError(str(error)) from None
    except ValidationError as error:
        problems = [
            ": ".join(
                filter(
                    None, [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")]
                )
            )
            for problem in error.errors()
        ]
        raise UsageError("\n".join(f"{path}: {problem}" for problem in problems)) from None
