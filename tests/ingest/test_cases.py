import json

import msgspec
import pytest

from loopledger.ingest.cases import read_cases
from loopledger.schemas.errors import InputError
from tests.support.files import EXAMPLES, example, json_lines

CASES = read_cases(EXAMPLES / "cases.yaml")
PLAIN = msgspec.to_builtins(CASES)
BY_ID = {case["case_id"]: {key: case[key] for key in case.keys() - {"case_id"}} for case in PLAIN}


@pytest.fixture
def cases(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return read_cases(tmp_path / name)

    return read


def test_the_example():
    assert [case.case_id for case in CASES] == ["slow-checkout", "007"]
    assert PLAIN[0]["expected"] == {
        "ranked": {"theory": {"pool-size": 1, "slow-query": 0.5}},
        "terms": {"symptoms": {"latency": 1}},
        "effects": [{"tool": "query_metrics", "arguments": {"service": "checkout"}}],
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("array.json", json.dumps(PLAIN, indent=1)),
        ("under-cases.json", json.dumps({"cases": PLAIN})),
        ("by-id.json", json.dumps(BY_ID)),
        ("lines.jsonl", json_lines(PLAIN)),
        ("semicolons.csv", "Cases\n" + example("cases.csv").replace(",", ";").replace("0.5", "0,5")),
        ("remarks.csv", example("cases.csv").replace("case_id", "Case ID").replace("ments\n", "ments,by\n")),
    ],
    ids=lambda value: value[:16],
)
def test_every_form_gives_the_same_cases(cases, name, text):
    assert cases(name, text) == CASES


def test_yaml_changes_no_id(cases):
    (case,) = cases(
        "c.yaml",
        "case_id: 1.10\nexpected:\n  ranked: {t: [007, no, 1:30, 2026-03-01, 1e3, 2.50]}\n"
        "  effects: [{tool: pay, arguments: {amount: 2.50}}]\n",
    )
    assert case.case_id == "1.10"
    assert list(case.expected.ranked["t"]) == ["007", "no", "1:30", "2026-03-01", "1e3", "2.50"]
    assert msgspec.json.encode(case.expected.effects[0].arguments) == b'{"amount":2.5}'


def test_yaml_anchors_and_merges(cases):
    first, second = cases("c.yaml", "- &a {case_id: a, expected: {effects: [t]}}\n- {<<: *a, case_id: b}\n")
    assert (second.case_id, second.expected) == ("b", first.expected)


def test_qrels(cases):
    read = cases("qrels.test", "301 0 D1 2\n301 0 D2 -1\n\n007\tQ0\tD1\t1\n")
    assert {case.case_id: case.expected.ranked["documents"] for case in read} == {
        "301": {"D1": 2, "D2": 0},
        "007": {"D1": 1},
    }


def test_strict_and_soft_lists(cases):
    written = {
        "case_id": "a",
        "expected_candidate_cards": {"cards": {"strict_ids": ["x"], "soft_ids": ["x", "y"]}},
        "expected_query_structuring": {"symptoms": {"graded_relevance": [{"term": "lag", "score": 0.5}]}},
    }
    expected = cases("c.json", json.dumps(written))[0].expected
    assert expected.ranked == {"candidate_cards": {"x": 1, "y": 0.5}}
    assert expected.terms == {"symptoms": {"lag": 0.5}}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.yaml", "- {case_id: a}\n- {case_id: a}", "item 2: case 'a' is also at item 1"),
        ("c.yaml", "case_id: a\nexpectd: {}", "did you mean expected"),
        ("c.yaml", "case_id: a\nranked: {}", "ranked belongs under expected"),
        ("c.yaml", "case_id: a\nexpected: {ranked: {t: {x: -1}}}", "0 or more"),
        ("c.yaml", "case_id: a\ninput: x\ninput: y", "line 3: the key 'input' appears twice"),
        ("c.yaml", "cases:\n\t- case_id: a", "line 2: .*in place of the tab"),
        ("c.yaml", "case_id: a\n---\ncase_id: b", "line 2: a second document"),
        ("c.yaml", "case_id: !!python/object:os.system a", "line 1: the tag"),
        ("c.jsonl", '{"case_id": "a"}\n{"case_id": }\n', "line 2: not JSON"),
        ("c.csv", "case_id,id,grade\na,x,1\na,x,2", "line 3: 'x' has another grade"),
        ("c.csv", "case_id,id,grades\na,x,0", "'grades' is not one of"),
        ("c.csv", "case_id,relevant\na,x", "'relevant' is not one of"),
        ("c.csv", "case_id,target,id\na,docs,x\nb,Docs,y", "'Docs' is also spelled 'docs'"),
        ("c.csv", "case_id,id\n", "holds no cases"),
        ("qrels", "1 0 D1 1\n1 0 D2", "line 2: a qrels line"),
    ],
)
def test_a_fault_names_its_place_and_cause(cases, name, text, cause):
    with pytest.raises(InputError, match=cause):
        cases(name, text)
