"""Each form of gate, as typed in the project file."""

import pytest

from loopledger.config.file import read_project_file
from loopledger.config.project import load_project
from loopledger.evaluators import Effect
from loopledger.schemas.cases import ExpectedEffect
from loopledger.schemas.errors import UsageError


@pytest.fixture
def project_file(tmp_path):
    def write(entry):
        path = tmp_path / "loopledger.yaml"
        path.write_text(f"gates:\n  g: {{{entry}}}\n")
        return path

    return write


@pytest.fixture
def gate(project_file):
    return lambda entry: read_project_file(project_file(entry)).gates["g"].evaluator("g")


def calls(tools, kind=Effect):
    return [kind(tool, {}) for tool in tools.split()]


@pytest.mark.parametrize(
    ("entry", "green", "red"),
    [
        ("must_call: a", ["a", "b a"], ["", "b", "ab"]),
        ("must_call: [a, b]", ["b a"], ["a", "b"]),
        ("must_call: {tool: [a, b]}", ["a", "b"], ["c"]),
        ("must_call: a.b", ["a.b"], ["axb"]),
        ("never_call: [a, drop_*]", ["", "b drop"], ["a", "b drop_table"]),
        ("count: {tool: a, min: 1, max: 2}", ["a", "a b a"], ["b", "a a a"]),
        ("count: {exactly: 2}", ["a b"], ["a", "a b c"]),
        ("order: [a, b, c]", ["a b c", "x a a b a c b"], ["a b", "b a b c", "a c b c"]),
        ("order: [a, b, a]", ["a b a"], ["a a b"]),
        ("distinct_tools: {min: 2}", ["a b"], ["a a"]),
        ("distinct_tools: {among: q*, max: 1}", ["q1 q1 b"], ["q1 q2"]),
        ("must_call: a, never_call: b", ["a"], ["a b", ""]),
        ("tools: [a], count: {max: 1}", ["a b b"], ["a a"]),
    ],
)
def test_rule(gate, entry, green, red):
    check = gate(entry)
    assert [check(calls(tools)).value for tools in green + red] == [1] * len(green) + [0] * len(red)


@pytest.mark.parametrize(
    ("condition", "green", "red"),
    [
        ("checkout", ["checkout"], ["Checkout", None, ["checkout"]]),
        ("1", [1, 1.0], [True, "1"]),
        ("true", [True], [1, "true"]),
        ("0.50", [0.5, "0.50"], [0.51]),
        ("007", ["007"], [7]),
        ("2026-03-01", ["2026-03-01"], ["2026-03-02"]),
        (str(2**64), [2**64], [2**64 + 1, 2**64 - 1]),
        ("{equals: null}", [None], [0, ""]),
        ("{equals: {a: [1.50, true]}}", [{"a": [1.5, True]}], [{"a": [1.5, 1]}, {"a": [1.5, True], "b": 1}]),
        ("{one_of: [a, 2]}", ["a", 2], ["b", "2"]),
        ("{min: 0.50, max: 2}", [0.5, 2], [0.4, 3, "1", True, None]),
        (f"{{max: {2**64}}}", [2**64], [2**64 + 1]),
        ("{pattern: '^a+b'}", ["aabc"], ["cab", 1]),
        ("{present: true}", [0, False, "x"], [None, ""]),
        ("{present: false}", [None, ""], [0]),
    ],
)
def test_condition_on_an_argument(gate, condition, green, red):
    check = gate(f"must_call: {{tool: q, arguments: {{x: {condition}}}}}")
    found = [check([Effect("q", {"x": value})]).value for value in green + red]
    assert found == [1] * len(green) + [0] * len(red)


def test_a_name_with_dots_reaches_into_the_arguments(gate):
    check = gate("must_call: {arguments: {a.0.b: 1}}")
    shapes = [{"a": [{"b": 1}]}, {"a.0.b": 1}, {"a": []}, {"a": "text"}, None, "text"]
    assert [check([Effect("q", shape)]).value for shape in shapes] == [1, 1, 0, 0, 0, 0]


def test_one_call_must_meet_all_the_conditions(gate):
    check = gate("must_call: {tool: q, arguments: {x: 1, y: 2}}")
    assert check([Effect("q", {"x": 1}), Effect("q", {"y": 2})]).value == 0


def test_every_call_names_the_offenders(gate):
    check = gate("every_call: {tool: q, arguments: {limit: {max: 9}}}")
    assert check([]).value == check([Effect("q", {"limit": 1}), Effect("other")]).value == 1
    red = check([Effect("q", {"limit": 1}), Effect("q", {"limit": 10})])
    assert red.explanation == 'expected every call to q to have limit at most 9; called q({"limit":10})'


@pytest.mark.parametrize(
    ("start", "end", "value"),
    [
        ("2026-03-01T11:00:00Z", "2026-03-01T12:00:00Z", 1),
        ("2026-03-01 11:42", "2026-03-01 11:43", 1),
        ("2026-03-01T12:00:00+01:00", "2026-03-01T13:00:00+01:00", 1),
        (1772362800, "1772366400000", 1),
        ("2026-03-01T11:50:00Z", "2026-03-01T12:00:00Z", 0),
        ("2026-03-01T11:00:00+01:00", "2026-03-01T12:00:00+01:00", 0),
        ("2026-03-01T12:00:00Z", "2026-03-01T11:00:00Z", 0),
        ("now-1h", "now", 0),
        (0, 1772366400, 0),
        (None, "2026-03-01T12:00:00Z", 0),
    ],
)
def test_window(gate, start, end, value):
    check = gate("must_call: {tool: q, window: {start: from, end: to, covers: 2026-03-01T11:42:00Z}}")
    assert check([Effect("q", {"from": start, "to": end})]).value == value


def test_a_window_without_a_moment_need_only_be_concrete(gate):
    check = gate("must_call: {window: {}}")
    assert check([Effect("q", {"start": "2020-01-01", "end": "2020-01-02"})]).value == 1
    assert check([Effect("q", {"start": "yesterday", "end": "2020-01-02"})]).value == 0


@pytest.mark.parametrize(
    ("match", "green"),
    [
        ("strict", {"a b"}),
        ("in_order", {"a b", "a x b", "a b b"}),
        ("any_order", {"a b", "b a", "a x b", "a b b"}),
        ("subset", {"", "a", "a b", "b a"}),
        ("[any_order, subset]", {"a b", "b a"}),
    ],
)
def test_matching_expected_calls(gate, match, green):
    check = gate(f"match_expected: {match}")
    tried = ["", "a", "a b", "b a", "a x b", "a b b"]
    assert {tools for tools in tried if check(calls(tools), calls("a b", ExpectedEffect)).value} == green


def test_matching_on_chosen_tools_and_successful_calls(gate):
    check = gate("match_expected: strict, tools: book, successful_only: true")
    expected = [ExpectedEffect("search"), ExpectedEffect("book", {"id": 2})]
    failed, booked = Effect("book", {"id": 1}, is_error=True), Effect("book", {"id": 2})
    assert check([failed, Effect("think"), booked], expected).value == 1
    assert check([failed], expected).explanation == 'expected book({"id":2}); called nothing'


def test_a_stage_sees_its_own_effects_unless_widened(gate):
    effects = [Effect("a", stage="first")]
    assert gate("stage: second, must_call: a")(effects).value == 0
    assert gate("stage: second, per: iteration, must_call: a")(effects).value == 1


def test_the_version_follows_the_rules_and_not_the_description(gate):
    entries = ["must_call: a", "must_call: b", "never_call: a", "must_call: a, successful_only: true"]
    assert len({gate(entry).version for entry in entries}) == len(entries)
    assert gate("must_call: [a], description: Asks").version == gate("must_call: a").version


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("must_cal: a", "gates.g: unknown key 'must_cal'; did you mean 'must_call'"),
        ("stage: s", "give a rule"),
        ("must_call: null", "must_call"),
        ("order: a", "two or more"),
        ("count: {tool: a}", "give `min`, `max` or both"),
        ("count: {min: 3, max: 1}", "above `max`"),
        ("every_call: {tool: a}", "give the `arguments`"),
        ("must_call: {arguments: {x: [a, b]}}", "one_of"),
        ("must_call: {arguments: {x: null}}", "give a value"),
        ("must_call: {arguments: {x: {patern: a}}}", "did you mean 'pattern'"),
        ("must_call: {arguments: {x: {pattern: '('}}}", "regular expression"),
        ("must_call: {window: {covers: noon}}", "'noon' is not a moment"),
        ("match_expected: exact", "'strict', 'in_order', 'any_order' or 'subset'"),
        ("per: stage, must_call: a", "gate g: `per: stage` needs a `stage`"),
        ("per: run, kinds: initial, must_call: a", "a run has no kind"),
    ],
)
def test_a_mistake_is_named(project_file, entry, message):
    with pytest.raises(UsageError, match=message):
        load_project(project_file(entry))
