"""The bring-up ladder that a project file's stages and gates make."""

import hashlib
from collections.abc import Sequence

from loopledger.config.file import Stage
from loopledger.evaluators.base import Evaluator
from loopledger.schemas.ladder import Level
from loopledger.schemas.scores import Metric

# At 95% confidence, these bound the failure rate below 46%, 26% and 10%.
PASSES_REQUIRED = {"low": 5, "medium": 10, "high": 30}


def is_gate(evaluator: Evaluator) -> bool:
    """It can put out a red gate."""
    sources: list[Evaluator | Metric] = [evaluator, *evaluator.metrics]
    return any(each.layer == "gate" and each.floor is not None for each in sources)


def metric_names(gate: Evaluator) -> list[str]:
    return [metric.name for metric in gate.metrics] or [gate.name]


def levels(stages: Sequence[Stage], evaluators: Sequence[Evaluator]) -> tuple[Level, ...]:
    """A gate of no listed stage is about the whole workflow, so it joins at the top."""
    names = [stage.name for stage in stages]
    gates = sorted(filter(is_gate, evaluators), key=lambda gate: gate.name)
    ladder: list[Level] = []
    digest = hashlib.sha256()
    per_run = False
    for stage in stages:
        is_top = stage is stages[-1]
        added = [gate for gate in gates if gate.stage == stage.name or (is_top and gate.stage not in names)]
        digest.update(repr((stage.name, [gate.description for gate in added])).encode())
        # A pack's gates apply only where their inputs are recorded, so no level waits for them.
        own = [gate for gate in added if gate.layer == "gate" and gate.floor is not None]
        per_run = per_run or any(gate.level == "run" for gate in own)
        ladder.append(
            Level(
                stage.name,
                stage.blast_radius,
                PASSES_REQUIRED[stage.blast_radius],
                tuple(dict.fromkeys(name for gate in own for name in metric_names(gate))),
                per_run,
                digest.hexdigest()[:12],
            )
        )
    return tuple(ladder)
