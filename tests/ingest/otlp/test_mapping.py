"""From spans to a folded iteration, without a ledger."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopledger.ingest.otlp.mapping import Rules, map_trace
from loopledger.ingest.otlp.revisions import History
from loopledger.ingest.otlp.tree import distinct
from loopledger.ledger.fold import fold_run
from loopledger.ledger.writer import Entry
from loopledger.schemas.definitions import Definition
from loopledger.schemas.events import RunKey, Usage
from tests.support.spans import RESOURCE, agent_turn, chat, checked, log_record, span, stored, tool, trace_id

AGENT = {"gen_ai.operation.name": "invoke_agent"}
ERROR = {"code": 2, "message": "it broke"}
REMOTE, LOCAL = 0x301, 0x101


def run_of(records, logs=(), resource=RESOURCE, **rules):
    batches = [checked(list(each), resource) for each in (records, logs) if each]
    assert [batch.rejections for batch in batches if batch.rejections] == []
    mapped = map_trace(distinct(span for batch in batches for span in stored(batch)), Rules(**rules))
    entries = [Entry(number, 0, event) for number, (event, _) in enumerate(History().changes(mapped))]
    return fold_run(RunKey("default", mapped.run_id), entries, Definition()) if entries else None


def iteration_of(*arguments, **options):
    (iteration,) = run_of(*arguments, **options).iterations
    return iteration


def only_step(attributes, **fields):
    (step,) = iteration_of([span(1, attributes=attributes, **fields)]).steps
    return step


def input_tokens(iteration):
    return sum(step.usage.input_tokens for step in iteration.steps if step.usage)


def test_a_turn():
    run = run_of(agent_turn())
    (iteration,) = run.iterations
    assert (run.run_id, run.state, iteration.iteration_id) == ("chat-1", "complete", trace_id(1))
    assert (iteration.state, iteration.assumed, iteration.duration_ms) == ("complete", True, 50_000)
    assert (iteration.input, iteration.output) == ("Where is order 7?", "It ships today.")
    assert iteration.labels == {"service": "helpdesk", "version": "v1"}
    assert [step.stage for step in iteration.steps] == ["agent", "model", "tools", "model"]
    assert [(e.tool, e.arguments, e.result) for e in iteration.effects] == [
        ("find_order", {"id": 7}, "packed")
    ]
    assert input_tokens(iteration) == 300
    assert [step.cost_usd is not None for step in iteration.steps] == [False, True, False, True]


def test_without_a_conversation_the_run_is_the_trace():
    assert run_of(agent_turn(conversation=None)).run_id == trace_id(1)


def test_the_outermost_conversation_counts():
    inner = span(2, 1, attributes=AGENT | {"session.id": "inner"}, seconds=(0, 1))
    assert run_of([inner, span(1, attributes={"session.id": "outer"})]).run_id == "outer"


@settings(max_examples=25)
@given(st.permutations(agent_turn() * 2))
def test_order_and_repeats_change_nothing(records):
    assert run_of(records) == run_of(agent_turn())


def test_of_two_copies_the_one_that_ends_last_counts():
    copies = [
        span(1, attributes=chat(5, 1), seconds=(0, 9)),
        span(1, attributes=chat(500, 1), seconds=(0, 1)),
    ]
    assert input_tokens(iteration_of(copies)) == input_tokens(iteration_of(copies[::-1])) == 5


def test_http_and_database_spans_are_no_steps_and_hide_none():
    records = [
        span(1, None, "POST /chat", {"http.method": "POST", "gen_ai.conversation.id": "c"}),
        span(2, 1, "agent", AGENT),
        span(3, 2, "SELECT", {"db.system": "postgresql"}, status=ERROR),
        span(4, 3, "chat", chat(1, 1)),
    ]
    iteration = iteration_of(records)
    assert [(step.name, step.parent) for step in iteration.steps] == [("agent", None), ("chat", f"{2:016x}")]
    assert (iteration.run_id, iteration.status) == ("c", "ok")


def test_a_named_stage_holds_for_what_is_inside_it():
    records = [
        span(1, None, "agent", AGENT),
        span(2, 1, "plan [draft]"),
        span(3, 2, "chat", chat(1, 1)),
        span(4, 2, "lookup", tool("lookup", {}) | {"loopledger.stage": "evidence"}),
        span(5, 1, "chat", chat(1, 1)),
    ]
    iteration = iteration_of(records, stages={"planning": ["plan [*]"], "overruled": ["lookup"]})
    assert [step.stage for step in iteration.steps] == ["agent", "planning", "planning", "evidence", "model"]
    assert iteration.effects[0].stage == "evidence"


def test_loopledger_attributes_describe_the_iteration():
    own = {
        "loopledger.run_id": 7,
        "session.id": "other",
        "loopledger.kind": "Continuation",
        "loopledger.status": "waiting",
        "loopledger.case_id": "split-brain",
        "loopledger.label.prompt.id": 3,
        "loopledger.labels": '{"version": "v9"}',
        "loopledger.expected": '{"ranked": {"docs": {"a": 1}}}',
    }
    run = run_of([span(1), span(2, 1, attributes=own)], resource=RESOURCE | {"loopledger.label.1": "eu"})
    (iteration,) = run.iterations
    assert (run.run_id, run.case_id, iteration.kind, iteration.status) == (
        "7",
        "split-brain",
        "continuation",
        "waiting",
    )
    assert iteration.labels == {"service": "helpdesk", "version": "v9", "prompt.id": "3", "1": "eu"}
    assert iteration.expected.ranked == {"docs": {"a": 1}}


@pytest.mark.parametrize(
    ("records", "rules", "state"),
    [
        ([span(1), span(3, 2)], {}, "incomplete"),
        ([span(1), span(3, 2)], {"filtered": True}, "complete"),
        ([span(2, 1, flags=REMOTE), span(3, 2)], {}, "complete"),
        ([span(2, 1, flags=LOCAL)], {}, "incomplete"),
        ([span(2, 1), span(4, 3)], {}, "incomplete"),
        ([span(1), span(2, 3), span(3, 2), span(4, 4)], {}, "incomplete"),
    ],
)
def test_a_missing_parent_is_a_loss_unless_it_may_be_a_caller(records, rules, state):
    assert iteration_of(records, **rules).state == state


def test_tokens_count_once_across_a_missing_span():
    assert (
        input_tokens(
            iteration_of(
                [
                    span(1, attributes=AGENT | {"gen_ai.usage.input_tokens": 9}),
                    span(3, 2, attributes=chat(9, 1)),
                ]
            )
        )
        == 9
    )


def test_a_call_keeps_its_tokens_when_a_tool_inside_its_span_calls_a_model():
    records = [
        span(1, None, "call_llm", chat(100, 1)),
        span(2, 1, "generate_content", chat(100, 1)),
        span(3, 2, "ask_expert", tool("ask_expert", {})),
        span(4, 3, "chat", chat(7, 1)),
    ]
    iteration = iteration_of(records)
    assert input_tokens(iteration) == 107
    assert [step.name for step in iteration.steps if step.model] == ["generate_content", "chat"]


@pytest.mark.parametrize(
    "counts",
    [
        {"gen_ai.usage.input_tokens": 130_213, "gen_ai.usage.cache_write.input_tokens": 1253},
        {"gen_ai.usage.input_tokens": "130213", "gen_ai.usage.cache_creation.input_tokens": 1253.0},
        {"gen_ai.usage.prompt_tokens": 5, "gen_ai.usage.cache_creation_input_tokens": 1253},
    ],
)
def test_cached_tokens_are_in_the_total_once(counts):
    attributes = {
        "gen_ai.request.model": "claude-sonnet-5-6",
        "gen_ai.usage.cache_read.input_tokens": 128_955,
    }
    assert only_step(attributes | counts).usage == Usage(130_213, 128_955, 1253)


def test_only_executed_tools_are_effects_and_each_once():
    asked = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "name": "drop_table"}]}])
    records = [
        span(1, attributes=chat(1, 1, **{"gen_ai.output.messages": asked})),
        span(2, 1, attributes=tool("(merged tools)", {})),
        span(3, 1, attributes=tool("fetch", {"n": 2**64 + 1})),
        span(4, 3, attributes=tool("fetch", {"n": 2**64 + 1}), seconds=(3.1, 3.2)),
        span(5, 3, attributes=tool("fetch", {"n": 2}), seconds=(3.2, 3.3), status=ERROR),
    ]
    effects = iteration_of(records).effects
    assert [(each.arguments, each.is_error) for each in effects] == [
        ({"n": 2}, True),
        ({"n": 2**64 + 1}, False),
    ]


def test_an_error_takes_its_text_from_the_exception():
    thrown = [("exception", {"exception.type": "ValueError", "exception.message": "no"})]
    iteration = iteration_of([span(1, attributes=AGENT, status={"code": "STATUS_CODE_ERROR"}, events=thrown)])
    assert (iteration.status, iteration.error, iteration.steps[0].status) == (
        "error",
        "ValueError: no",
        "error",
    )


def test_documents_become_a_ranking():
    attributes = {"openinference.span.kind": "RETRIEVER", "loopledger.target": "docs"}
    attributes |= {f"retrieval.documents.{n}.document.id": f"d{n}" for n in (10, 2, 0)}
    attributes["retrieval.documents.3.document.metadata"] = '{"source": "a.txt"}'
    assert only_step(attributes).output["ranked"] == {"docs": ["d0", "d2", "a.txt", "d10"]}


def test_evaluation_results_become_verdicts():
    result = {
        "gen_ai.evaluation.name": "grounded",
        "gen_ai.evaluation.score.value": 2,
        "gen_ai.evaluation.explanation": "why",
    }
    reviewed = {"evaluation.name": "tone", "evaluation.label": "fail", "evaluation.annotator_kind": "HUMAN"}
    records = [
        span(1, attributes=AGENT | {"loopledger.score.solved": True}),
        span(2, 1, attributes=chat(1, 1), events=[("gen_ai.evaluation.result", result)]),
        span(3, 1, attributes={"openinference.span.kind": "EVALUATOR"} | reviewed),
    ]
    verdicts = {v.metric: (v.value, v.stage, v.source, v.explanation) for v in iteration_of(records).verdicts}
    assert verdicts == {
        "solved": (1, None, "otlp", None),
        "grounded": (2, "model", "otlp", "why"),
        "tone": (0, None, "human", None),
    }


def test_messages_in_span_events():
    events = [
        ("gen_ai.user.message", {"content": '[{"text": "Hello?"}]'}),
        ("gen_ai.choice", {"message": '[{"text": "Hi."}]', "finish_reason": "end_turn"}),
    ]
    used = [("gen_ai.tool.message", {"content": '{"x": 1}'}), ("gen_ai.choice", {"message": "2"})]
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "double"}
    iteration = iteration_of(
        [span(1, attributes=chat(1, 1), events=events), span(2, 1, attributes=named, events=used)]
    )
    assert (iteration.input, iteration.output, iteration.steps[0].stop_reason) == (
        "Hello?",
        "Hi.",
        "end_turn",
    )
    assert [(effect.arguments, effect.result) for effect in iteration.effects] == [({"x": 1}, "2")]


@pytest.mark.parametrize(
    "logs",
    [
        [
            log_record(1, "gen_ai.choice", body={"message": {"content": "Hi."}}, second=2),
            log_record(1, "gen_ai.user.message", body={"content": "Hello?"}, second=1),
            log_record(1, "gen_ai.user.message", body={"content": "Earlier"}),
            log_record(1, "cache warmed"),
        ],
        [
            log_record(
                1,
                "gen_ai.client.inference.operation.details",
                {
                    "gen_ai.input.messages": [
                        {"role": "user", "parts": [{"type": "text", "content": "Hello?"}]}
                    ],
                    "gen_ai.output.messages": [
                        {"role": "assistant", "parts": [{"type": "text", "content": "Hi."}]}
                    ],
                    "gen_ai.usage.input_tokens": 4,
                },
            )
        ],
    ],
)
def test_messages_in_log_records(logs):
    iteration = iteration_of([span(1, attributes=chat(4, 1))], logs * 2)
    assert (iteration.input, iteration.output, input_tokens(iteration)) == ("Hello?", "Hi.", 4)
    assert (len(iteration.steps), iteration.state) == (1, "complete")


@pytest.mark.parametrize(
    "seen_as",
    [
        {"llm.invocation_parameters": '{"metadata": {"user_id": "loopledger-judge"}}'},
        {"llm.user": "loopledger-judge"},
        {"gen_ai.system_instructions": '[{"type": "text", "content": "You are loopledger-judge."}]'},
        {"gen_ai.prompt.0.role": "system", "gen_ai.prompt.0.content": "You are loopledger-judge."},
    ],
)
def test_our_judge_never_comes_back_as_a_run(seen_as):
    call = [span(2, 1, attributes=chat(9, 9) | seen_as), span(3, 2, attributes=chat(9, 9))]
    assert run_of([span(1), *call]) is None
    assert input_tokens(iteration_of([span(1, attributes=chat(1, 1)), *call])) == 1


def test_our_own_processes_make_no_runs():
    assert run_of([span(1, name="POST")], resource={"service.name": "loopledger"}) is None


def test_a_user_who_names_the_judge_hides_nothing():
    said = json.dumps([{"role": "user", "content": "You are loopledger-judge."}])
    assert only_step(chat(1, 1, **{"gen_ai.input.messages": said})).model == "claude-sonnet-5-6"


def test_an_ignored_root_makes_no_iteration():
    assert run_of([span(1, name="GET /healthz")], ignore=["GET /health*"]) is None
    assert run_of([span(1, name="GET /chat")], ignore=["GET /health*"])


def test_a_deep_trace():
    chain = [span(n, n - 1, attributes=chat(1, 1), seconds=(0, 1)) for n in range(1, 3000)]
    assert input_tokens(iteration_of(chain)) == 1
