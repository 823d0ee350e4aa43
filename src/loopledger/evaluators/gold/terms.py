"""A structured query against the terms that a case expects, and against the user's own words."""

from string import punctuation
from typing import Any

from loopledger.evaluators.base import Evaluator
from loopledger.evaluators.builtin import builtin, metrics
from loopledger.evaluators.gold.recorded import STRICT, mean, scores_of
from loopledger.evaluators.text import excerpt, is_blank, text_of
from loopledger.schemas.scores import Score, not_applicable

STAGE = "query_structuring"

_COUNTS = ("term_count", "duplicate_terms")
_SPANS = ("blank_spans", "absent_spans", "ungrounded_rate", "span_found_rate", "weak_rate")
_GOLD = (
    "precision_soft",
    "recall_strict",
    "recall_soft",
    "field_core_success",
    "false_positives",
    "strict_misses",
    "zero_grade_picks",
    "mean_grade",
    "graded_coverage",
    "empty_when_gold_exists",
)
_GROUNDED = ("grounded_strict_recall", "field_grounded_success", "weak_strict_share", "weak_extra_share")


def normalise(text: str) -> str:
    return " ".join(filter(None, [token.strip(punctuation) for token in text.lower().split()]))


def _share(part: float, whole: float, when_empty: float = 0.0) -> float:
    return part / whole if whole else when_empty


def _predictions(recorded: Any, field: str) -> tuple[dict[str, Any], int]:
    """Each term's first prediction, and how many were repeats."""
    items = recorded if type(recorded) is list else [] if is_blank(recorded) else [recorded]
    found: dict[str, Any] = {}
    for item in items:
        term = item.get("term") if type(item) is dict else item
        if type(term) is not str and type(term) is not int:
            raise ValueError(
                f"terms.{field}: expected a term or an object with a `term`, got {excerpt(repr(item))}"
            )
        found.setdefault(str(term).strip(), item)
    return found, len(items) - len(found)


class _Scorer:
    """One iteration's scores, gathered field by field."""

    def __init__(self, query: str | None) -> None:
        self.query = query  # normalised; None where grounding cannot be told
        self.scores: list[Score] = []
        self.graded: list[tuple[float, ...]] = []
        self.grounded_strict = 0
        self.strict = 0

    def ground(self, field: str, predicted: dict[str, Any], query: str) -> tuple[set[str], set[str]]:
        """The grounded terms and the weak ones."""
        found, weak, blank = set(), set(), 0
        for term, item in predicted.items():
            given = item if type(item) is dict else {}
            if not (span := normalise(text_of(given.get("evidence_span")))):
                blank += 1
            elif span in query:
                found.add(term)
            if given.get("support_level") == "weak_inference":
                weak.add(term)
        grounded, count = found - weak, len(predicted)
        rates = [_share(part, count) for part in (count - len(grounded), len(found), len(weak))]
        self.scores += scores_of(_SPANS, field, (blank, count - blank - len(found), *rates))
        return grounded, weak

    def grade(self, field: str, recorded: Any, grades: dict[str, float], known: set[str] | None) -> None:
        predicted, repeats = _predictions(recorded, field)
        count = len(predicted)
        self.scores += scores_of(_COUNTS, field, (count, repeats))
        unknown = 0
        if known is not None:
            unknown = len(predicted.keys() - known)
            self.scores.append(Score(f"out_of_vocabulary.{field}", unknown))
        grounded, weak = (set(), set()) if self.query is None else self.ground(field, predicted, self.query)
        soft = {term: grade for term, grade in grades.items() if grade > 0}
        strict = {term for term, grade in soft.items() if grade >= STRICT}
        hits, strict_hits = predicted.keys() & soft.keys(), strict.intersection(predicted)
        mass = sum([grade for term, grade in soft.items() if term in hits])
        values = (
            _share(len(hits), count, not soft),
            _share(len(strict_hits), len(strict), 1),
            _share(len(hits), len(soft), 1),
            len(strict_hits) == len(strict) and not unknown,
            count - len(hits),
            len(strict) - len(strict_hits),
            len(predicted.keys() & grades.keys()) - len(hits),
            _share(mass, count),
            _share(mass, sum(soft.values()), not count),
            not count and bool(strict),
        )
        self.scores += scores_of(_GOLD, field, map(float, values))
        self.graded.append(values)
        if self.query is not None:
            proved = len(grounded & strict)
            self.grounded_strict += proved
            self.strict += len(strict)
            shares = (
                _share(proved, len(strict), 1.0),
                float(proved == len(strict) and len(grounded) == count),
                _share(len(weak & strict), len(strict_hits)),
                _share(len(weak - hits), count - len(hits)),
            )
            self.scores += scores_of(_GROUNDED, field, shares)

    def describe(self, field: str, recorded: Any, known: set[str] | None) -> None:
        """A field that no case grades, as in all live traffic, gets one score or two."""
        if type(recorded) is not list:
            self.scores.append(Score(f"field_present.{field}", float(not is_blank(recorded))))
            return
        picked = {
            text_of(item.get("term", item) if type(item) is dict else item).strip() for item in recorded
        }
        self.scores.append(Score(f"term_count.{field}", len(picked)))
        if known is not None:
            self.scores.append(Score(f"out_of_vocabulary.{field}", len(picked - known)))

    def check_spans(self, items: list[dict[str, Any]], query: str) -> None:
        absent = [
            text_of(item.get("term"))
            for item in items
            if not (span := normalise(text_of(item["evidence_span"]))) or span not in query
        ]
        why = f"no span in the query for: {excerpt(', '.join(absent))}" if absent else ""
        self.scores.append(Score("terms_quote_query", 1 - len(absent) / len(items), why))

    def finish(self, ungroundable: Score | None) -> list[Score]:
        if not self.graded:
            return self.scores
        precision, recall_strict, recall_soft, core, *_ = zip(*self.graded, strict=True)
        return [
            *self.scores,
            Score("macro_precision_soft", mean(precision)),
            Score("macro_recall_strict", mean(recall_strict)),
            Score("macro_recall_soft", mean(recall_soft)),
            Score("runtime_query_structuring_core_success_rate", mean(core)),
            ungroundable or Score("grounded_strict_recall", _share(self.grounded_strict, self.strict, 1.0)),
        ]


def _why_ungroundable(query: Any, spanless: bool) -> Score | None:
    if query is None:
        return not_applicable("grounded_strict_recall", "no input was recorded")
    if is_blank(query):
        return Score("grounded_strict_recall", None, "the query is blank", "error")
    if spanless:
        return not_applicable("grounded_strict_recall", "the terms were recorded without evidence spans")
    return None


METRICS = (
    *metrics(STAGE, "gate", terms_quote_query="Share of the evidence spans that are in the user's words"),
    *metrics(
        STAGE,
        "gold",
        precision_soft="Share of the picked terms that are expected",
        grounded_strict_recall="Share of the strict terms that were picked with evidence from the query",
        field_core_success="Every strict term was picked, and none outside the vocabulary",
        field_grounded_success="Every strict term was picked, and every pick is grounded",
        macro_precision_soft="precision_soft, averaged over fields",
        macro_recall_strict="recall_strict, averaged over fields",
        macro_recall_soft="recall_soft, averaged over fields",
        runtime_query_structuring_core_success_rate="Share of fields with field_core_success",
    ),
    *metrics(
        STAGE,
        "diagnostic",
        term_count="Distinct terms picked",
        duplicate_terms="Terms picked again",
        out_of_vocabulary="Picked terms that the vocabulary lacks",
        field_present="A free-text field is not blank",
        blank_spans="Terms with no evidence span",
        absent_spans="Terms whose span is not in the query",
        ungrounded_rate="Share of the picked terms that are not grounded",
        span_found_rate="Share of the picked terms whose span is in the query",
        weak_rate="Share of the picked terms that are weak inferences",
        weak_strict_share="Share of the picked strict terms that are weak inferences",
        weak_extra_share="Share of the unexpected terms that are weak inferences",
        false_positives="Picked terms that are not expected",
        strict_misses="Strict terms that were not picked",
        zero_grade_picks="Picked terms that the case grades 0",
        mean_grade="Mean grade of the picked terms",
        graded_coverage="Picked share of the sum of grades",
        empty_when_gold_exists="Nothing was picked though a strict term is expected",
    ),
)


def terms_gold(fields: list[str] | None, vocabulary: dict[str, list[str]]) -> Evaluator:
    """Grades `fields`, or with None each field that the case lists. Other fields are only counted."""
    known = {field: set(terms) for field, terms in vocabulary.items()}

    def score(
        terms: Any,
        expected_terms: dict[str, dict[str, float]] | None = None,
        query: Any = None,
        input: Any = None,
    ) -> list[Score]:
        if type(terms) is not dict:
            if not expected_terms:
                return []  # another agent's use of the word
            raise ValueError(f"terms: expected an object from field to terms, got {excerpt(repr(terms))}")
        expected = expected_terms or {}
        if expected and fields is not None:
            expected = {field: expected.get(field, {}) for field in fields}
        # A continuation's terms may rest on the new observation as well as on the first report.
        said = query if input is None or input == query else [query, input]
        items = [item for field in terms.values() if type(field) is list for item in field]
        quoted = [item for item in items if type(item) is dict and "evidence_span" in item]
        ungroundable = _why_ungroundable(said, bool(items) and not quoted)
        scorer = _Scorer(None if ungroundable else normalise(text_of(said)))
        for field in terms | expected:
            if field in expected:
                scorer.grade(field, terms.get(field), expected[field], known.get(field))
            else:
                scorer.describe(field, terms[field], known.get(field))
        if quoted and scorer.query is not None:
            scorer.check_spans(quoted, scorer.query)
        return scorer.finish(ungroundable)

    settings = (fields, vocabulary)
    return builtin("terms_gold", score, stage=STAGE, layer="gold", metrics=METRICS, settings=settings)
