"""A project: its file, resolved into evaluators and the definition that the ledger keeps."""

from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from msgspec import structs

from loopledger.config.file import ProjectFile, read_project_file
from loopledger.config.judge import suite_evaluators, suite_metrics
from loopledger.config.ladder import levels
from loopledger.config.plugins import shipped_packs, unknown, user_pack
from loopledger.evaluators.base import Evaluator, Pack
from loopledger.evaluators.composites import parse_condition
from loopledger.ingest.cases import read_cases
from loopledger.ingest.lines import LineChecker
from loopledger.schemas.cases import Expected
from loopledger.schemas.definitions import Definition, Source, order_stages
from loopledger.schemas.errors import UsageError, did_you_mean
from loopledger.schemas.masking import Masker
from loopledger.schemas.scores import Composite, Metric

MOVABLE_INPUTS = dict.fromkeys(("ranked", "terms", "card", "pack", "observation", "decision", "frame"))


@dataclass(frozen=True)
class Project:
    file: ProjectFile
    evaluators: tuple[Evaluator, ...]
    definition: Definition
    masker: Masker

    def checker(self, project: str, *, only_project: bool = False) -> LineChecker:
        """What every line passes on its way in. `project` is for the events that name none."""
        return LineChecker(self.masker, self.definition.metric, project, only_project)


def load_project(path: Path | None, *, judge: bool = False) -> Project:
    """With no file, every free evaluator whose inputs are present runs. `judge` turns the judge on."""
    if path is None:
        return build_project(ProjectFile(), judge=judge)
    return build_project(read_project_file(path), path.resolve().parent, judge=judge)


def build_project(
    file: ProjectFile, folder: Path | None = None, *, judge: bool = False, extra: tuple[Pack, ...] = ()
) -> Project:
    """`folder` is where the file's paths start from; None if there is no file."""
    root = folder or Path.cwd()
    gates = [each for name, gate in file.gates.items() for each in gate.evaluators(name)]
    packs = [
        *shipped_packs(file.packs),
        *(user_pack(reference, root) for reference in file.evaluators),
        Pack(name="gates", evaluators=tuple(gates)),
        *extra,
    ]
    metrics, masker = _metrics(file, packs), Masker(file.masking.patterns, file.masking.fields)
    evaluators = tuple(each for pack in packs for each in pack.evaluators)
    if judge or file.judge.enabled:
        evaluators += tuple(suite_evaluators(file.judge, file.suites, metrics, masker))
    for name, count in Counter(each.name for each in evaluators).items():
        if count > 1:
            raise UsageError(f"two evaluators are called {name!r}; rename one")
    for name in file.sources.keys() - MOVABLE_INPUTS.keys():
        raise unknown("key in sources:", name, MOVABLE_INPUTS)

    stages = _stages(file, packs)
    _check_composites(file, metrics.keys() | {each.name for each in evaluators})
    composites = {composite.name: composite for pack in packs for composite in pack.composites}
    composites |= {name: Composite(name, **entry.model_dump()) for name, entry in file.composites.items()}
    definition = Definition(
        evaluators=tuple(each.description for each in evaluators),
        stages=tuple(stages),
        metrics=metrics,
        composites=tuple(composites.values()),
        cases=_cases([root / name for name in file.cases]),
        sources={name: Source(entry.path, entry.stage) for name, entry in file.sources.items()},
        abandon_after_seconds=file.abandon_after.total_seconds(),
        from_file=folder is not None,
        ladder=levels(file.stages, evaluators),
    )
    return Project(file, evaluators, definition, masker)


def _check_composites(file: ProjectFile, declared: set[str]) -> None:
    """A recorded metric need not be declared, so only a near miss of a declared one counts as a mistake."""
    for name, entry in file.composites.items():
        for metric in parse_condition(entry.when)[0] if entry.when else entry.mean:
            family = metric.partition(".")[0]
            if declared.isdisjoint((metric, family)) and get_close_matches(family, declared, 1, 0.85):
                raise UsageError(
                    f"unknown metric in composites.{name}: {metric!r}; {did_you_mean(family, declared)} "
                    "If it is one of your own, declare it under `metrics`"
                )


def _stages(file: ProjectFile, packs: list[Pack]) -> list[str]:
    stages = list(dict.fromkeys(stage.name for stage in file.stages))
    for pack in reversed(packs):
        # A pack that shares no stage with the file is not upstream of it.
        stages = order_stages(stages, pack.stages) if {*stages} & {*pack.stages} else [*stages, *pack.stages]
    for name, gate in file.gates.items():
        # A gate of a misspelt stage would see no calls, and `never_call` would be green for ever.
        if file.stages and gate.stage and gate.stage not in stages:
            raise unknown(f"stage in gates.{name}:", gate.stage, dict.fromkeys(stages))
    return stages


def _metrics(file: ProjectFile, packs: list[Pack]) -> dict[str, Metric]:
    metrics = {metric.name: metric for pack in packs for metric in pack.metrics}
    evaluators = {each.name: each for pack in packs for each in pack.evaluators}
    for each in evaluators.values():
        for metric in each.metrics:
            metrics[metric.name] = structs.replace(
                metric, stage=metric.stage or each.stage, layer=metric.layer or each.layer
            )
    metrics |= suite_metrics(file.suites, metrics)
    for name, entry in file.metrics.items():
        known = Definition(metrics=metrics).metric(name)
        if known is None:
            known = Metric(name, floor=evaluators[name].floor if name in evaluators else None)
        metrics[name] = structs.replace(known, name=name, **entry.model_dump(exclude_unset=True))
    return metrics


def _cases(paths: list[Path]) -> dict[str, Expected]:
    cases: dict[str, Expected] = {}
    for path in paths:
        for case in read_cases(path):
            if case.case_id in cases:
                raise UsageError(f"{path}: case {case.case_id!r} is also in an earlier file")
            cases[case.case_id] = case.expected or Expected()
    return cases
