"""Draws a run as a tree."""

from collections import defaultdict
from datetime import UTC
from typing import Any

import msgspec
from rich.text import Text
from rich.tree import Tree

from loopledger.analysis.show import Node, ShownScore
from loopledger.cli.text import one_line
from loopledger.schemas.iterations import Effect, Step
from loopledger.schemas.scores import HUMAN

DEEPEST = 12  # steps nested deeper are drawn at this depth


class RunTree:
    """`full` keeps long values whole, and adds the steps' inputs and outputs and every diagnostic."""

    def __init__(self, run: Node, *, full: bool) -> None:
        self._full = full
        labels = [f"{key}={value}" for key, value in run.labels.items()]
        verdict = {True: "passed", False: "failed", None: ""}[run.passed]
        started = f"{run.time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        case = run.case_id and f"case {run.case_id}"
        self.tree = Tree(self._title(f"run {run.run_id}", run.state, verdict, started, case, *labels))
        for iteration in run.iterations:
            self._iteration(iteration)
        self._scores(self.tree, run)

    def _text(self, value: Any, width: int = 100) -> str:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return one_line(text, len(text) + 1 if self._full else width)

    def _title(self, name: str, *facts: str, style: str = "bold") -> Text:
        return Text.assemble((one_line(name, 300), style), *(f"  {one_line(fact)}" for fact in facts if fact))

    def _field(self, parent: Tree, name: str, value: Any, style: str = "") -> None:
        if value not in (None, ""):
            parent.add(Text.assemble((f"{name}: ", "dim"), (self._text(value, 200 if style else 100), style)))

    def _iteration(self, node: Node) -> None:
        status = node.status if node.status != "ok" else ""
        facts = (node.kind, node.state, status, _duration(node.duration_ms), f"id {node.iteration_id}")
        branch = self.tree.add(self._title(f"iteration {node.number}", *facts))
        self._field(branch, "input", node.input)
        branches: dict[str | None, tuple[Tree, int]] = {}
        for step in node.steps:
            parent, depth = branches.get(step.parent, (branch, 0))
            added = self._step(parent, step)
            branches[step.step_id] = (added, depth + 1) if depth < DEEPEST else (parent, depth)
        for effect in node.effects:
            branches.get(effect.step_id, (branch, 0))[0].add(self._effect(effect))
        self._field(branch, "output", node.output)
        self._field(branch, "error", node.error, "red")
        self._field(branch, "shortened by the SDK", ", ".join(node.cut))
        self._field(branch, "conflicting events", node.conflicts or None)
        self._scores(branch, node)

    def _step(self, parent: Tree, step: Step) -> Tree:
        usage = step.usage
        facts = (
            step.name if step.name != step.stage else "",
            step.status if step.status != "ok" else "",
            _duration(step.duration_ms),
            step.served_model or step.model or "",
            f"{usage.input_tokens or 0:,} in, {usage.output_tokens or 0:,} out" if usage else "",
            "" if step.cost_usd is None else f"${step.cost_usd:.4f}",
        )
        branch = parent.add(self._title(f"step {step.stage}", *facts, style=""))
        self._field(branch, "error", step.error, "red")
        if self._full:
            self._field(branch, "input", step.input)
            self._field(branch, "output", step.output)
        return branch

    def _effect(self, effect: Effect) -> Text:
        result = "" if effect.result is None else f" → {self._text(effect.result, 60)}"
        call = f"effect {one_line(effect.tool)} {self._text(effect.arguments)}"
        return Text.assemble(call, (" ERROR" * effect.is_error, "red"), (result, "dim"))

    def _scores(self, parent: Tree, node: Node) -> None:
        quiet = [
            s for s in node.scores if s.layer == "diagnostic" and s.floor is None and s.outcome != "error"
        ]
        for score in node.scores:
            if self._full or score not in quiet:
                parent.add(self._score(score))
        if not self._full:
            general = [f"{s.metric} {s.value:.6g}" for s in quiet if s.value is not None and not s.stage]
            self._field(parent, "diagnostics", ", ".join(general), "dim")
        self._field(parent, "triage", node.triage and f"{node.triage}: {node.triage_evidence}", "yellow")
        by_reason = defaultdict(list)
        for evaluator, reason in node.not_scored.items():
            by_reason[reason].append(evaluator)
        reasons = [
            why if names == ["*"] else f"{', '.join(names)} ({why})" for why, names in by_reason.items()
        ]
        if reasons:
            parent.add(Text("not scored: " + one_line("; ".join(reasons), 5000), "dim"))

    def _score(self, score: ShownScore) -> Text:
        value = score.outcome.replace("_", " ") if score.value is None else f"{score.value:.4g}"
        return Text.assemble(
            (f"{one_line(score.stage)}: " if score.stage else "", "dim"),
            f"{one_line(score.metric)} {value}",
            (" HARD FAIL" * score.hard_fail, "bold red"),
            " (human)" * (score.source == HUMAN),
            (f"  {self._text(score.explanation, 300)}" if score.explanation else "", "dim"),
        )


def _duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    return f"{milliseconds / 1000:.1f} s" if milliseconds >= 1000 else f"{milliseconds:.3g} ms"
