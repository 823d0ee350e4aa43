"""Any order, batching and repetition of the same events gives the same views."""

import random
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import effect, iteration, run, step, verdict
from tests.support.ledger import Ledger, lines_of

MONTH_END = datetime(2026, 3, 31, 23, 59, 59, 950_000, tzinfo=UTC)
EXPECTED = {"ranked": {"docs": {"a": 1, "b": 0.5}}, "effects": [{"tool": "search", "arguments": {"q": 1}}]}


def story(pick, runs):
    """Runs across a month's end, with gaps, conflicts, verdicts and iterations that never finish."""
    events = []
    for run_id in map(str, range(runs)):
        iterations = []
        for number in range(pick.randint(1, 3)):
            frame = {"hypotheses": [{"id": "h", "text": pick.choice("xy")}], "first_check": pick.choice("pq")}
            parts = [
                step("retrieval", {"ranked": {"docs": pick.sample("abcd", 2)}}),
                step(
                    "final_answer", model="claude-haiku-4-5", usage={"input_tokens": 10, "output_tokens": 2}
                ),
                effect("search", {"q": pick.randint(1, 2)}),
            ]
            own = iteration(
                run_id, f"i{number}", *parts, output=frame, at=MONTH_END + timedelta(seconds=number)
            )
            if pick.random() < 0.25:
                own.pop(pick.randrange(len(own)))
            if pick.random() < 0.25:
                own.append(pick.choice(own) | {"output": "other", "time": "2026-04-02T00:00:00Z"})
            if pick.random() < 0.5:
                own.append(verdict(run_id, f"i{number}", "final_no_root_cause_claim", pick.randint(0, 2)))
            iterations.append(own)
        events += run(run_id, *iterations, at=MONTH_END, expected=EXPECTED, labels={"version": "v1"})
    return events


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), copies=st.integers(1, 3), batches=st.integers(2, 8))
def test_order_batching_and_repeats_change_nothing_before_or_after_merges(
    tmp_path_factory, seed, copies, batches
):
    pick = random.Random(seed)
    events = story(pick, runs=12)
    with Ledger(tmp_path_factory.mktemp("once")) as ledger:
        ledger.load(events)
        expected = ledger.views()
    assert expected["scores"]

    delivered = events * copies + pick.sample(events, 20)
    pick.shuffle(delivered)
    with Ledger(tmp_path_factory.mktemp("messy")) as ledger:
        ledger.store.execute("SYSTEM STOP MERGES")
        for batch in range(batches):
            ledger.load(delivered[batch::batches])
        assert ledger.value("SELECT count() FROM event_log") > len(events)
        assert ledger.views() == expected
        ledger.store.execute("SYSTEM START MERGES")
        for table in ("event_log", "score_log", "subjects"):
            ledger.store.execute(f"OPTIMIZE TABLE {table} FINAL")
        assert ledger.value("SELECT count() FROM event_log") == len(events)
        assert ledger.views() == expected


def test_other_content_under_one_identity_is_kept_and_shown(ledger):
    events = iteration("r", "i", step("plan", "first"))
    ledger.load([*events, events[2] | {"output": "second"}])
    assert ledger.rows("SELECT count(), sum(conflicts) FROM events") == [[4, 1]]
    assert ledger.rows("SELECT count(), countIf(counts) FROM conflicts") == [[2, 1]]
    assert ledger.value("SELECT body FROM conflicts WHERE counts") == ledger.value(
        "SELECT body FROM events WHERE seq = 2"
    )
    assert ledger.rows("SELECT state, conflicts FROM iterations") == [["complete", 1]]


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def test_any_text_and_value_is_stored_byte_for_byte(ledger):
    sent = {}

    @settings(max_examples=150)
    @given(TEXT.filter(bool), JSON)
    def collect(name, value):
        run_id = f"{name}{len(sent)}"
        events = iteration(run_id, name, step(name, value), effect(name, [value]), labels={name: name})
        sent[run_id] = name, [event | {"unknown": value} for event in events]

    collect()
    lines = lines_of([event for _, events in sent.values() for event in events])
    spaced = (
        b'{ "type":\t"run_started", "run_id": "\\u0041\\/", "seq": 0, "time": "2026-03-01T13:00:00+01:00"\r}'
    )
    assert ledger.load(lines + spaced).rejected == 0
    stored = sorted(body.encode() for (body,) in ledger.rows("SELECT body FROM events"))
    assert stored == sorted([*lines.split(b"\n")[:-1], spaced])
    before = ledger.views()
    assert {(row["run_id"], row["tool"]) for row in before["effects"]} == {
        (key, name) for key, (name, _) in sent.items()
    }
    assert ledger.cli("rebuild").code == 0  # which reads them back
    assert ledger.views() == before
