import json

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from tests.support.data import shared
from tests.support.events import iteration, step
from tests.support.scores import loop_evaluator, stored, values


def scored(ranking, grades, k=None):
    return values(loop_evaluator("retrieval_gold", k=k)({"t": ranking}, {"t": grades}))


def trec_names(cutoffs, target):
    names = {"recip_rank": "rr_strict", "ndcg": "ndcg"}
    for k in cutoffs:
        names |= {f"P_{k}": f"precision_at_{k}", f"recall_{k}": f"recall_at_{k}"}
        names[f"ndcg_cut_{k}"] = f"ndcg_at_{k}"
    return {theirs: f"{ours}.{target}" for theirs, ours in names.items()}


def test_the_published_trec_values(ledger):
    published = json.loads(shared("trec/expected.json").read_text())["published"]
    cutoffs = [5, 10, 20, 100, 1000]
    qrels = json.dumps(str(shared("trec/qrels.test")))
    ledger.configure(f"{{cases: {qrels}, packs: {{diagnostic-loop: {{k: {cutoffs}}}}}}}")
    results = {}
    for line in shared("trec/results.test").read_text().splitlines():
        topic, _, document, _, score, _ = line.split()
        results.setdefault(topic, []).append((float(score), document))
    events = []
    for topic, hits in results.items():
        ranked = {"documents": [document for _, document in sorted(hits, reverse=True)]}
        events += iteration(topic, "1", step("retrieval", {"ranked": ranked}), case_id=topic)
    ledger.load(events)

    found = stored(ledger) | {"all": dict(ledger.rows("SELECT metric, avg(value) FROM scores GROUP BY 1"))}
    names = trec_names(cutoffs, "documents")
    for topic, measures in published.items():
        assert {name: found[topic][names[name]] for name in measures} == pytest.approx(measures, abs=5e-5)


IDS = st.sampled_from([f"d{n}" for n in range(15)])


@given(
    st.lists(IDS, unique=True, min_size=1),
    st.dictionaries(IDS, st.integers(0, 4)).filter(lambda grades: any(grades.values())),
    st.integers(1, 20),
)
def test_equal_to_pytrec_eval(ranking, grades, k):
    measures = {"ndcg", "recip_rank", "set_P", "set_recall", f"P.{k}", f"recall.{k}", f"ndcg_cut.{k}"}
    run = {"q": {document: float(-rank) for rank, document in enumerate(ranking)}}
    theirs = pytrec_eval.RelevanceEvaluator({"q": grades}, measures).evaluate(run)["q"]
    ours = scored(ranking, grades, [k]) | scored(ranking, grades)
    names = trec_names([k], "t") | {"set_P": "precision.t", "set_recall": "recall_strict.t"}
    assert {name: ours[names[name]] for name in theirs} == pytest.approx(theirs)


def test_a_short_ranking_does_not_inflate_ndcg():
    assert scored(["a"], dict.fromkeys("abcde", 1), k=5)["ndcg.t"] == pytest.approx(0.3392, abs=5e-5)


def test_a_repeated_id_counts_once():
    scores = scored(["a", "a"], {"a": 1, "b": 1}, k=2)
    assert (scores["recall_strict.t"], scores["ndcg.t"]) == pytest.approx((0.5, 0.6131), abs=5e-5)


def test_the_cut_comes_before_repeats_are_dropped():
    scores = scored(["x", "x", "a", "b"], {"a": 1, "b": 1}, k=3)
    assert (scores["rr_strict.t"], scores["recall_strict.t"]) == (0.5, 0.5)


@pytest.mark.parametrize("grades", [{}, {"a": 0}])
def test_nothing_expected_is_not_applicable(grades):
    scores = scored(["a"], grades)
    assert scores.pop("retrieved.t") == 1
    assert scores["ndcg.t"] == "not_applicable"
    assert set(scores.values()) == {"not_applicable"}


def test_strict_and_soft_over_two_targets():
    ranked = {"a": [{"id": "soft", "score": 0.9}, {"id": 7, "score": 0.2}], "b": []}
    expected = {"a": {"soft": 0.5, "7": 1, "other": 0.5}, "b": {"x": 1}, "unranked": {"x": 1}}
    scores = values(loop_evaluator("retrieval_gold", k=4)(ranked, expected))
    wanted = {
        "rr_soft.a": 1,
        "rr_strict.a": 0.5,
        "recall_soft.a": 2 / 3,
        "precision.a": 1 / 4,
        "top_score.a": 0.9,
        "min_score.a": 0.2,
        "found_expected.a": 1,
        "found_expected.b": 0,
        "ndcg.b": 0,
        "ndcg.unranked": "not_applicable",
        "runtime_retrieval_mean_ndcg": scores["ndcg.a"] / 2,
        "runtime_retrieval_all_strict_recall_success_rate": 0.5,
        "runtime_retrieval_zero_hit_rate": 0.5,
        "runtime_retrieval_penalised_first_strict_rank": (2 + 5) / 2,
    }
    assert {name: scores[name] for name in wanted} == wanted
    assert "first_strict_rank.b" not in scores


def test_an_unreadable_id_is_named_only_where_it_must_be_graded():
    score = loop_evaluator("retrieval_gold")
    assert values(score({"t": [{"title": "A"}]})) == {"retrieved.t": 1}
    with pytest.raises(ValueError, match=r"ranked\.t: expected an id"):
        score({"t": [{"title": "A"}]}, {"t": {"a": 1}})
