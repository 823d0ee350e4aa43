"""The rows that a statistic is taken over: one per iteration and run, with its scores in arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec

from loopledger.evaluators.composites import Composites
from loopledger.evaluators.stages import first_failing_stage, in_order, is_quality, stage_rows
from loopledger.ledger.store import Store, literal
from loopledger.ledger.subjects import SubjectRow
from loopledger.schemas.definitions import Definition, order_stages
from loopledger.schemas.scores import HUMAN, UNKNOWN, StoredScore

ABANDONED = "(state = 'open' AND abandoned_us < toUnixTimestamp64Micro(now64(6)))"
IS_QUALITY = "(layer != 'diagnostic' OR isNotNull(floor))"
EXPLANATION_CHARS = 300
KINDS = ("initial", "continuation", "")
KIND_NUMBER = f"toUInt8(indexOf({literal(list(KINDS))}, kind) - 1)"


@dataclass(frozen=True)
class Subjects:
    where: str
    table: str = "subjects FINAL"

    def select(self, columns: str, where: str = "1") -> str:
        """A subquery. It names the parts of arrays that it needs, so that the others are not read."""
        return (
            f"(SELECT {columns} FROM {self.table} WHERE state != 'removed' AND ({self.where}) AND ({where}))"
        )

    def only(self, keys: Iterable[Sequence[str]]) -> "Subjects":
        """The rows with these run and iteration ids. Explanations are too bulky to read for all rows."""
        tests = [f"run_id = {literal(run)} AND iteration_id = {literal(own)}" for run, own in keys]
        return Subjects(f"({self.where}) AND ({' OR '.join(tests) or 'false'})", self.table)

    def restated(
        self, store: Store, definition: Definition, scores_of: Callable[[SubjectRow], Iterable[StoredScore]]
    ) -> "Subjects":
        """The same rows, as if they had other scores. They pass through Python, so they must be few."""
        composites = Composites(definition.composites)
        columns = ", ".join("[]" if name == "effects" else name for name in SubjectRow.__struct_fields__)
        rows = store.typed(self.select(columns), SubjectRow)
        for row in rows:
            scores = list(scores_of(row))
            quality = list(filter(is_quality, scores))
            owed = [each.stage for each in definition.evaluators if each.name in row.owed]
            row.stages = stage_rows(quality, tuple(stage[0] for stage in row.stages), definition, owed)
            row.first_failing_stage = first_failing_stage(quality, row.stages)
            row.composites = composites.of(row.kind, {score.metric: score.value for score in scores})
            row.hard_fails = sum(score.hard_fail for score in quality)
            row.unscored = len(owed) + sum(score.outcome in UNKNOWN for score in scores)
            row.scores, row.verdicts, row.steps = quality, (), [step for step in row.steps if step[5] != "ok"]
            for score in quality:
                score.explanation, score.detail = score.explanation[:EXPLANATION_CHARS], ""
        types = {name: kind for name, kind, *_ in store.rows("DESCRIBE subjects")}
        structure = ", ".join(f"{name} {types[name]}" for name in SubjectRow.__struct_fields__)
        lines = msgspec.json.Encoder().encode_lines(rows).decode()
        return Subjects("1", f"format(JSONCompactEachRow, {literal(structure)}, {literal(lines)})")

    def by_people(self, store: Store, definition: Definition) -> "Subjects":
        """The rows that people reviewed, with their latest verdicts as the only scores."""

        def reviewed(row: SubjectRow) -> Iterable[StoredScore]:
            row.owed = ()
            given = [score for score in row.verdicts if score.source == HUMAN and score.value is not None]
            return {score.metric: score for score in given}.values()

        where = f"({self.where}) AND has(verdicts.source, {literal(HUMAN)})"
        return Subjects(where, self.table).restated(store, definition, reviewed)

    def stages(self, store: Store, definition: Definition) -> list[str]:
        """The scored stages in order. Those that no file names take their most usual order."""
        rows = self.select("stages.name AS names")
        query = f"SELECT names FROM {rows} GROUP BY names ORDER BY count() DESC, names"
        order, seen = list(definition.stages), set[str]()
        for (names,) in store.rows(query):
            order = order_stages(order, names)
            seen.update(names)
        return in_order(tuple(order), (), frozenset(seen))
