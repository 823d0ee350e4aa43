"""The mapper on a real ledger, with a clock of the test's own."""

import json
import random
from datetime import timedelta

import pytest

from loopledger.config.project import load_project
from loopledger.ledger import spans as span_store
from loopledger.ledger.erasure import erase, expire
from loopledger.ledger.store import now_us
from loopledger.ledger.writer import Writer
from loopledger.schemas.errors import LedgerUnavailable
from loopledger.schemas.masking import Masker
from loopledger.workers import sweep, traces
from loopledger.workers.runner import Runner
from tests.support.ledger import views_of
from tests.support.spans import agent_turn, as_json, chat, checked, log_record, span, trace_id

SETTLED, TIMED_OUT = 3, 301


class Stream:
    """Spans come, time passes, and a mapper that has just started does what is due."""

    def __init__(self, ledger):
        self.ledger, self.now = ledger, now_us()

    @property
    def runner(self):
        return Runner(self.ledger.store, load_project(self.ledger.config), lambda: self.now)

    def send(self, records):
        self.now += 1
        span_store.store_spans(self.ledger.store, [checked(records)], self.now)

    def wait(self, seconds):
        self.now += seconds * 10**6
        runner = self.runner
        mapper = traces.Mapper(runner)
        for batch in traces.batches(mapper.due()):
            written = mapper.settle(batch).written
            runner.refresh({key for each in written for key in each.runs}, written)
        mapper.clear()


@pytest.fixture
def stream(ledger):
    return Stream(ledger)


def iterations(ledger):
    return ledger.rows("SELECT run_id, state FROM iterations ORDER BY time")


def everything(ledger, project="default"):
    """The project's rows, without the columns that depend on its name."""
    views = views_of(ledger.store) | {"spans": ledger.records("SELECT * FROM spans ORDER BY ALL")}
    return {
        view: [
            {key: row[key] for key in row if key not in ("project", "body", "writer")}
            for row in rows
            if row["project"] == project
        ]
        for view, rows in views.items()
    }


def same_rows(one, other):
    return {view: sorted(map(repr, rows)) for view, rows in one.items()} == {
        view: sorted(map(repr, rows)) for view, rows in other.items()
    }


def imported(ledger, records, *options):
    (ledger.folder / "spans.json").write_bytes(as_json(records))
    return ledger.cli("import", "spans.json", *options)


def tables_with(ledger, text):
    tables = ledger.rows(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%Tree'"
    )
    return [
        name for (name,) in tables if text.encode() in ledger.store.execute(f"SELECT * FROM {name}", "TSVRaw")
    ]


def test_a_trace_waits_for_its_root_and_then_for_silence(ledger, stream):
    root, *children = agent_turn()
    stream.send(children)
    stream.wait(200)
    stream.send([root])
    stream.wait(1)
    assert iterations(ledger) == []
    stream.wait(SETTLED)
    assert iterations(ledger) == [["chat-1", "complete"]]
    assert ledger.rows("SELECT run_id, state FROM runs") == [["chat-1", "complete"]]
    assert tables_with(ledger, "Where is order 7?") == ["event_log"]


def test_a_root_after_the_time_out_moves_the_trace_to_its_conversation(ledger, stream):
    root, *children = agent_turn()
    stream.send(children)
    stream.wait(TIMED_OUT)
    assert ledger.rows("SELECT run_id FROM runs") == [[trace_id(1)]]
    stream.send([root])
    stream.wait(SETTLED)
    for view, rows in everything(ledger).items():
        assert {row["run_id"] for row in rows} <= {"chat-1"}, view
    assert ledger.rows("SELECT sum(input_tokens), count() FROM steps") == [[300, 4]]
    assert sweep.unfolded(stream.runner) == []


def test_a_missing_middle_span_leaves_it_unscored_until_it_comes(ledger, stream):
    a, b, c = span(1), span(2, 1, attributes={"input.value": "b"}), span(3, 2, attributes=chat(8446, 1))
    stream.send([c, a])
    stream.wait(TIMED_OUT)
    assert (iterations(ledger), ledger.value("SELECT count() FROM scores")) == (
        [[trace_id(1), "incomplete"]],
        0,
    )
    stream.send([b])
    stream.wait(SETTLED)
    assert iterations(ledger) == [[trace_id(1), "complete"]]
    assert ledger.rows("SELECT value FROM score_history WHERE metric = 'input_tokens'") == [[8446]]


def test_late_and_repeated_spans_give_the_views_of_one_import(ledger, stream):
    ledger.configure("otlp: {stages: {lookup: execute_tool *}}")
    pick = random.Random(5)
    turns = [agent_turn(trace, f"chat-{trace % 4}") for trace in range(1, 13)]
    for turn in turns:
        turn.append(
            span(
                6,
                4,
                attributes=chat(7, 1, **{"session.id": "inner", "loopledger.score.fine": 1}),
                trace=int(turn[0]["traceId"], 16),
            )
        )
    records = [each for turn in turns for each in turn]
    arrivals = records + pick.sample(records, 28)
    pick.shuffle(arrivals)
    for start in range(0, len(arrivals), 25):
        stream.send(arrivals[start : start + 25])
        stream.wait(TIMED_OUT)
    assert ledger.value("SELECT count() FROM event_log WHERE type = 'withdrawn'") > 10
    assert imported(ledger, records, "--project", "whole").code == 0
    assert len(everything(ledger)["iterations"]) == 12
    assert same_rows(everything(ledger), everything(ledger, "whole"))
    assert ledger.value("SELECT count() FROM conflicts") == 0


def test_a_late_leaf_appends_only_its_own_events(ledger, stream):
    stream.send(agent_turn())
    stream.wait(SETTLED)
    before = ledger.value("SELECT count() FROM event_log")
    stream.send([span(6, 3, attributes={"loopledger.stage": "audit"}), *agent_turn()])
    stream.wait(SETTLED)
    assert ledger.value("SELECT count() FROM event_log") == before + 2


def test_log_records_that_come_one_by_one_add_up(ledger, stream):
    stream.send([span(1, attributes=chat(1, 1))])
    for second, text in enumerate(["first", "second"]):
        stream.send([log_record(1, "gen_ai.user.message", body={"content": text}, second=second)])
        stream.wait(SETTLED)
    ((body,),) = ledger.rows("SELECT body FROM events WHERE type = 'step_started'")
    assert [message["content"] for message in json.loads(body)["input"]] == ["first", "second"]


def test_importing_again_applies_changed_stages_and_changed_back(ledger):
    for stage in ("one", "two", "one"):
        ledger.configure(f"otlp: {{stages: {{{stage}: chat}}}}")
        assert imported(ledger, agent_turn(), "--label", "version=v7").code == 0
        assert (
            ledger.rows("SELECT stage, labels['version'] FROM steps WHERE name = 'chat'")
            == [[stage, "v7"]] * 2
        )


def test_a_verdict_off_its_scale_is_rejected_and_the_trace_kept(ledger):
    ledger.configure("metrics: {tone: {scale: [0, 1, 2]}}")
    output = imported(ledger, [span(1, attributes={"loopledger.score.tone": 7})])
    assert output.code == 1 and "off the scale of tone" in output.err
    assert ledger.value("SELECT count() FROM rejected") == len(iterations(ledger)) == 1


@pytest.mark.parametrize(
    ("owner", "dying"), [(span_store, "log_traces"), (Writer, "append"), (span_store, "clear_waiting")]
)
def test_a_mapper_that_dies_at_any_point_loses_and_doubles_nothing(ledger, stream, monkeypatch, owner, dying):
    def die(*_):
        raise LedgerUnavailable("gone")

    root, *children = agent_turn()
    stream.send(children)
    with monkeypatch.context() as patch, pytest.raises(LedgerUnavailable):
        patch.setattr(owner, dying, die)
        stream.wait(TIMED_OUT)
    stream.send([root])
    stream.wait(SETTLED)
    assert iterations(ledger) == [["chat-1", "complete"]]
    assert ledger.rows("SELECT arguments, result FROM effects") == [['{"id":7}', "packed"]]


def test_two_mappers_that_saw_different_spans_agree_in_the_end(ledger, stream, monkeypatch):
    root, *children = agent_turn()
    stream.send(children)
    log_traces = span_store.log_traces

    def overtaken(*arguments):
        monkeypatch.setattr(span_store, "log_traces", log_traces)
        stream.send([root])
        stream.wait(SETTLED)
        store, project, rows = arguments  # and its clock is ahead
        log_traces(store, project, [row._replace(mapped_us=stream.now + 10**9) for row in rows])

    monkeypatch.setattr(span_store, "log_traces", overtaken)
    stream.wait(TIMED_OUT)
    assert iterations(ledger) == [["chat-1", "complete"]]
    assert ledger.rows("SELECT DISTINCT run_id FROM spans") == [["chat-1"]]


def test_clearing_keeps_the_spans_that_came_with_the_mapped_ones(ledger, stream):
    stream.send(agent_turn(1) + agent_turn(2)[1:])
    stream.wait(SETTLED)
    assert ledger.rows("SELECT trace_id FROM span_inbox") == [[trace_id(2)]]


def test_a_late_span_does_not_wait_for_a_root_that_is_mapped_and_not_cleared(stream):
    mapper = traces.Mapper(stream.runner)
    stream.send(agent_turn())
    mapper.settle(mapper.due(hurry=True))
    assert mapper.due(hurry=True) == []
    stream.send([span(6, 1)])
    assert len(mapper.due(hurry=True)) == 1


def test_a_trace_past_the_limit_is_rejected(ledger, stream, monkeypatch):
    monkeypatch.setattr(traces, "MAX_TRACE_BYTES", 1000)
    stream.send([*agent_turn(1), span(1, trace=2)])
    stream.wait(SETTLED)
    assert ledger.rows("SELECT place FROM rejected") == [[f"trace {trace_id(1)}"]]
    assert (len(iterations(ledger)), ledger.value("SELECT count() FROM span_inbox")) == (1, 0)


def test_values_from_kafka_are_checked(ledger, stream):
    (piece,) = checked(agent_turn()).pieces.values()
    assert span_store.store_values(ledger.store, [b"\n".join(piece.lines) + b"\n", b"\xff{"], Masker()) == 5
    stream.wait(60)
    assert (iterations(ledger), ledger.value("SELECT count() FROM rejected")) == ([["chat-1", "complete"]], 1)


def test_erasure_takes_a_runs_spans_wherever_they_are_or_come(ledger, stream):
    moved, waiting, unnamed = agent_turn(1), agent_turn(2), agent_turn(3)
    borrowed = [*agent_turn(4), span(6, 1, attributes={"session.id": "other"}, trace=4)]
    kept = span(1, attributes={"session.id": "other", "input.value": "stays"}, trace=5)
    stream.send([*moved[1:], *unnamed[1:], *borrowed[1:], kept])
    stream.wait(TIMED_OUT)
    stream.send([moved[0], borrowed[0]])
    stream.wait(SETTLED)
    stream.send(waiting)
    erase(ledger.store, "default", ["chat-1"])
    assert ledger.value("SELECT count() FROM span_inbox") == 0
    stream.send([*moved[1:], *waiting[1:], unnamed[0], *agent_turn(6)])
    stream.wait(SETTLED)
    assert tables_with(ledger, "find_order") == tables_with(ledger, "Where is order") == []
    stream.send([span(1, attributes={"session.id": "other"}, trace=7)])
    stream.wait(SETTLED)
    assert iterations(ledger) == [["other", "complete"]] * 2


def test_retention_takes_old_spans_and_bars_nothing(ledger, stream):
    stream.send(agent_turn(1))
    stream.wait(SETTLED)
    stream.send(agent_turn(2))
    assert expire(ledger.store, "default", timedelta(days=1), stream.now + 2 * 86400 * 10**6) == 1
    assert tables_with(ledger, trace_id(1)) == []
    stream.send(agent_turn(1))
    stream.wait(SETTLED)
    assert len(iterations(ledger)) == 2
