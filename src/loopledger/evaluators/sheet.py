"""One subject's score sheet: what was evaluated, what is due, and which scores are current."""

from collections.abc import Iterable, Mapping
from math import isfinite

import msgspec
from xxhash import xxh3_64_intdigest

from loopledger.evaluators.base import Evaluator, why_not
from loopledger.evaluators.inputs import USUAL_STAGES, Inputs
from loopledger.ledger.definitions import Activations
from loopledger.schemas.definitions import Definition, EvaluatorVersion
from loopledger.schemas.events import ScoreRecorded
from loopledger.schemas.iterations import Run, Subject
from loopledger.schemas.scores import HUMAN, Evaluation, Score, StoredScore


class Sheet:
    __slots__ = ("_active", "_digests", "history", "inputs", "lacking", "owed", "subject")

    def __init__(self, subject: Subject, active: Activations, history: list[Evaluation]) -> None:
        self.subject = subject
        self.inputs = Inputs(subject, active.definition.sources)
        self.history = history  # in the order written
        self.owed: list[Evaluator] = []  # paid evaluators that have yet to score it
        self.lacking: list[EvaluatorVersion] = []  # free ones likewise, whose code this process has not
        self._active = active
        self._digests: dict[tuple[str, str], int | None] = {}

    @property
    def ready(self) -> bool:
        """Nothing is scored half-arrived, nor known from verdicts alone."""
        return self.subject.state == "complete" and self.subject.events > 0

    def digest(self, evaluator: EvaluatorVersion) -> int | None:
        """Of the present inputs; None if the evaluator does not apply."""
        key = evaluator.name, evaluator.version
        if key not in self._digests:
            if why_not(evaluator, self.inputs, self._active.definition.stage_order):
                return None
            encoded = map(self.inputs.encoded, evaluator.inputs + evaluator.optional_inputs)
            self._digests[key] = xxh3_64_intdigest(b"\n".join(encoded))
        return self._digests[key]

    def attempts(self, evaluator: Evaluator) -> list[Evaluation]:
        """What this version gave for the present inputs."""
        wanted = evaluator.name, evaluator.version, self.digest(evaluator.description)
        return [past for past in self.history if (past.evaluator, past.version, past.digest) == wanted]

    def was_seen_by(self, evaluator: Evaluator) -> bool:
        """This version evaluated it before, whatever the inputs were then."""
        return any(
            (past.evaluator, past.version) == (evaluator.name, evaluator.version) for past in self.history
        )

    def add(self, evaluator: Evaluator, scores: Iterable[Score], written_us: int) -> Evaluation:
        """Enter the result of a call on the present inputs, and return its row for the log."""
        name, version = evaluator.name, evaluator.version
        stage, layer, floor = evaluator.stage, evaluator.layer, evaluator.floor
        stored = [
            StoredScore(
                score.metric,
                score.value,
                score.explanation,
                score.outcome,
                score.stage or stage,
                score.layer or layer,
                floor if score.floor is None else score.floor,
                score.detail,
                name,
                name,
                version,
            )
            for score in scores
        ]
        _place(stored, self._active.definition)
        subject, digest = self.subject, self.digest(evaluator.description)
        assert digest is not None
        evaluation = Evaluation(
            subject.project, subject.run_id, subject.iteration_id, name, version, digest, written_us, stored
        )
        self.history.append(evaluation)
        return evaluation

    def current(self) -> tuple[list[StoredScore], list[StoredScore]]:
        """The current score of each metric, and the recorded verdicts that are not current.

        Per evaluator: the most recently activated version that saw the present inputs, then the fewest
        errors and skips, then the first written. Per metric: a value beats none, an evaluator beats a
        recorded verdict, and a later verdict beats an earlier one.
        """
        recorded = [_recorded(verdict, self._active.definition) for verdict in self.subject.verdicts]
        candidates = [score for score in recorded if score.source != HUMAN]
        for evaluation in self._best_evaluations():
            candidates += evaluation.scores
        current = {score.metric: score for score in candidates}
        if len(current) < len(candidates):
            current |= {score.metric: score for score in candidates if score.value is not None}
        if own_stages := self.own_stages():
            for score in candidates:
                score.stage = own_stages.get(score.stage, score.stage)
        return list(current.values()), [score for score in recorded if current.get(score.metric) is not score]

    def own_stages(self) -> dict[str, str]:
        """The agent's own name for a shipped stage that it lacks, such as `search` for `retrieval`."""
        steps, renamed = self.subject.steps, {}
        for usual, name in USUAL_STAGES.items():
            if self.inputs[name] is not None and not any(step.stage == usual for step in steps):
                source = self._active.definition.sources.get(name)
                makers = [s.stage for s in steps if type(s.output) is dict and s.output.get(name) is not None]
                if stage := source.stage if source else makers[-1]:
                    renamed[usual] = stage
        return renamed

    def _best_evaluations(self) -> list[Evaluation]:
        best: dict[str, tuple[int, Evaluation]] = {}
        for evaluation in self.history if self.ready else ():
            activated = self._active.versions.get((evaluation.evaluator, evaluation.version))
            if activated is None or evaluation.digest != self.digest(activated.evaluator):
                continue
            # A check that was deleted counts no more. The judge's scores outlast its being switched off.
            if not activated.evaluator.paid and evaluation.evaluator not in self._active.definition.names:
                continue
            number, rival = best.setdefault(evaluation.evaluator, (activated.number, evaluation))
            if rival is not evaluation and (activated.number, -evaluation.unsettled) > (
                number,
                -rival.unsettled,
            ):
                best[evaluation.evaluator] = activated.number, evaluation
        return [best[name][1] for name in sorted(best, key=lambda name: (best[name][0], name))]


def open_sheets(
    run: Run, active: Activations, history: Mapping[tuple[str, str], list[Evaluation]]
) -> list[Sheet]:
    """The run's sheet, then its iterations'. Scores from the log take the stages and floors in force."""
    sheets = []
    for subject in (run, *run.iterations):
        past = history.get((run.run_id, subject.iteration_id), [])
        for evaluation in past:
            _place(evaluation.scores, active.definition)
        sheets.append(Sheet(subject, active, past))
    return sheets


def _place(scores: Iterable[StoredScore], definition: Definition) -> None:
    """Gives each its metric's stage, layer and floor. A value that cannot be right becomes an error."""
    declared = definition.metric
    for score in scores:
        if (value := score.value) is not None:
            if type(value) is not float:
                score.value = value = float(value)
            if not isfinite(value):
                _void(score, f"the evaluator returned {value}")
        if (metric := declared(score.metric)) is not None:
            score.stage = metric.stage or score.stage
            score.layer = metric.layer or score.layer
            score.floor = metric.floor
            if metric.scale and score.value is not None and value not in metric.scale:
                _void(score, f"{value:g} is off the metric's scale")


def _void(score: StoredScore, reason: str) -> None:
    score.value, score.outcome, score.explanation = None, "error", reason


def _recorded(verdict: ScoreRecorded, definition: Definition) -> StoredScore:
    source = verdict.source or "recorded"
    known = verdict.value is not None
    score = StoredScore(
        verdict.metric,
        verdict.value,
        verdict.explanation or verdict.label or ("" if known else "recorded without a value"),
        "scored" if known else "skipped",
        verdict.stage or "",
        verdict.layer or "judge",
        verdict.floor,
        msgspec.json.encode({"label": verdict.label}).decode() if verdict.label else "",
        HUMAN if source.lower() == HUMAN else source,
    )
    metric = definition.metric(score.metric)
    _place([score], definition)
    if score.floor is None:
        score.floor = verdict.floor
    if metric and metric.name != score.metric:  # `precision.answer` only looks like one of ours
        score.stage = verdict.stage or score.stage
    return score
