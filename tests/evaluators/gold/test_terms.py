import pytest

from tests.support.scores import loop_evaluator, values

QUERY = "Two leaders, after a  NETWORK split; writes were lost."


def term(name, span, level="explicit"):
    return {"term": name, "evidence_span": span, "support_level": level}


def scored(terms, expected, query=QUERY, **settings):
    return values(loop_evaluator("terms_gold", **settings)(terms, expected, query))


def test_one_field_by_each_formula():
    picks = [
        term("split", "network split."),
        term("split", "not in the query"),
        term("loss", "writes were lost", "weak_inference"),
        term("lag", "replicas lag"),
        term("noise", ""),
        term("alien", "two leaders"),
    ]
    grades = {"split": 1, "loss": 1, "stale": 1, "lag": 0.5, "noise": 0}
    scores = scored({"f": picks}, {"f": grades}, vocabulary={"f": list(grades)})
    assert {name[:-2]: value for name, value in scores.items() if name.endswith(".f")} == pytest.approx(
        {
            "precision_soft": 3 / 5,
            "recall_strict": 2 / 3,
            "recall_soft": 3 / 4,
            "grounded_strict_recall": 1 / 3,
            "field_core_success": 0,
            "field_grounded_success": 0,
            "term_count": 5,
            "duplicate_terms": 1,
            "out_of_vocabulary": 1,
            "false_positives": 2,
            "strict_misses": 1,
            "zero_grade_picks": 1,
            "mean_grade": 2.5 / 5,
            "graded_coverage": 2.5 / 3.5,
            "empty_when_gold_exists": 0,
            "blank_spans": 1,
            "absent_spans": 1,
            "ungrounded_rate": 3 / 5,
            "span_found_rate": 3 / 5,
            "weak_rate": 1 / 5,
            "weak_strict_share": 1 / 2,
            "weak_extra_share": 0,
        }
    )


def test_macros_average_the_fields_and_grounded_recall_pools_them():
    terms = {"a": [term("split", "split")], "c": []}
    expected = {"a": {"split": 1}, "b": {"x": 1, "y": 1, "z": 1}}
    scores = scored(terms, expected, fields=["a", "b", "c", "d"])
    assert scores["macro_recall_strict"] == scores["macro_precision_soft"] == 3 / 4
    assert scores["runtime_query_structuring_core_success_rate"] == 3 / 4
    assert scores["grounded_strict_recall"] == 1 / 4
    assert scores["empty_when_gold_exists.b"] == 1


@pytest.mark.parametrize(("extra", "success"), [("known", 1), ("alien", 0)])
def test_only_an_extra_outside_the_vocabulary_costs_core_success(extra, success):
    scores = scored({"f": ["a", extra]}, {"f": {"a": 1}}, vocabulary={"f": ["a", "known"]})
    assert scores["field_core_success.f"] == success


def test_grounding_is_unknown_without_spans_or_a_query():
    expected = {"f": {"a": 1}}
    plain = scored({"f": ["a"]}, expected)
    assert (plain["macro_recall_strict"], plain["grounded_strict_recall"]) == (1, "not_applicable")
    assert scored({"f": [term("a", "a")]}, expected, query=" ")["grounded_strict_recall"] == "error"


def test_without_a_case_there_are_few_scores():
    terms = {"f": [term("a", "two leaders"), term("b", "invented")], "entities": ["db"], "intent": " "}
    assert scored(terms, None) == {
        "term_count.f": 2,
        "term_count.entities": 1,
        "field_present.intent": 0,
        "terms_quote_query": 0.5,
    }
