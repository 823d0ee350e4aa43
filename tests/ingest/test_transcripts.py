import json

import pytest

from tests.support.files import example, json_lines, read_file

LOG = [json.loads(line) for line in example("message-log.jsonl").splitlines()]


def user(text="hi"):
    return {"role": "user", "content": text}


def reply(text="done", **fields):
    return {"role": "assistant", "content": text, **fields}


def calls(*pairs):
    made = [{"id": call_id, "function": {"name": "t", "arguments": text}} for call_id, text in pairs]
    return reply(None, tool_calls=made)


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def chat(*messages, **fields):
    return read_file(json.dumps({"messages": messages, **fields}))


def effects(read):
    return [(effect["arguments"], effect["result"]) for effect in read.of("effect_committed")]


def run_ids(read):
    return [event["run_id"] for event in read.of("run_started")]


def test_a_user_turn_is_an_iteration_with_its_last_reply_as_output():
    read = read_file(example("chat.json"))
    assert [e["input"] for e in read.of("iteration_started")] == [
        "Checkout is slow in Zürich",
        "The pool is full",
    ]
    assert read.of("iteration_finished")[1]["output"] == "Look for a slow query."
    assert effects(read) == [({"service": "checkout"}, "p99 is 2.5 s")]


def test_the_system_prompt_is_kept_in_either_style():
    for read in (chat({"role": "system", "content": "Be brief"}, user()), chat(user(), system="Be brief")):
        assert [(e["stage"], e["output"]) for e in read.of("step_finished")] == [("instructions", "Be brief")]


def test_only_an_answered_call_is_an_effect_even_where_ids_are_reused():
    read = chat(
        user(),
        calls(("a", '{"n": 1}'), ("b", '{"n": 2}')),
        result("b", "two"),
        calls(("a", '{"n": 3}'), ("a", "{broken")),
        result("a", "three"),
        result("a", "four"),
        result("z", "nobody asked"),
    )
    assert effects(read) == [({"n": 2}, "two"), ({"n": 3}, "three"), ("{broken", "four")]
    assert read.of("step_finished")[-1]["output"] == "nobody asked"


def test_items_of_the_responses_api():
    call = {"type": "function_call", "call_id": "c", "name": "t", "arguments": f'{{"id": {2**64 + 1}}}'}
    output = {"type": "function_call_output", "call_id": "c", "output": "ok"}
    read = read_file(json.dumps({"input": [user(), {"type": "reasoning"}, call, output]}))
    assert effects(read) == [({"id": 2**64 + 1}, "ok")]


@pytest.mark.parametrize(
    ("usage", "total", "cached"),
    [
        (
            {"input_tokens": 5, "cache_read_input_tokens": 128_955, "cache_creation_input_tokens": 1253},
            130_213,
            128_955,
        ),
        ({"prompt_tokens": 17_903, "prompt_tokens_details": {"cached_tokens": 17_817}}, 17_903, 17_817),
        ({"input_tokens": 17_903, "input_tokens_details": {"cached_tokens": 17_817}}, 17_903, 17_817),
    ],
)
def test_cached_tokens_count_once(usage, total, cached):
    counted = chat(user(), reply(usage=usage)).of("step_finished")[0]["usage"]
    assert (counted["input_tokens"], counted["cache_read_tokens"]) == (total, cached)


def test_an_id_from_content_tells_runs_and_cohorts_apart():
    texts = ["use 1.0, then stop", "use 1, then stop"]
    assert len({run_ids(chat(user(text)))[0] for text in texts}) == 2
    text = json.dumps([user()])
    assert run_ids(read_file(text, labels={"version": "a"})) != run_ids(read_file(text))


def test_it_does_not_depend_on_layout():
    spelled = [
        json.dumps([user(), reply(score=1.0)]),
        json.dumps([user(), reply(score=1)], indent=2, sort_keys=True),
        json_lines([user(), reply(score=1)]),
        json.dumps({"messages": [user(), reply(score=1)]}),
    ]
    assert len({run_ids(read_file(text))[0] for text in spelled}) == 1


def test_each_array_of_messages_is_a_run():
    conversations = [[user("a"), reply()], [user("b"), reply()]]
    assert len(set(run_ids(read_file(json_lines(conversations))))) == 2
    assert len(set(run_ids(read_file(json.dumps(conversations))))) == 2


def test_sessions_may_interleave_and_repeat_lines():
    other = [line | {"sessionId": "007"} for line in LOG]
    mixed = [line for pair in zip(LOG, other, LOG, strict=True) for line in pair]
    summary = {"type": "summary", "summary": "Disks"}
    assert read_file(json_lines([summary, *mixed])) == read_file(json_lines(LOG + other))
    assert run_ids(read_file(json_lines(mixed))) == ["s-1", "007"]


def test_a_subagents_file_does_not_collide_with_its_parent():
    read = read_file(json_lines(line | {"isSidechain": True, "agentId": "x"} for line in LOG))
    assert run_ids(read) == ["s-1/x"]


def test_an_interruption_cancels_the_turn_and_opens_none():
    read = chat(user(), calls(("a", "{}")), user("[Request interrupted by user]"))
    assert [event["status"] for event in read.of("iteration_finished")] == ["cancelled"]


def test_a_bad_conversation_is_named_and_the_others_kept():
    lines = [{"messages": [user("a")]}, {"messages": [user(), {"role": "wizard"}]}, {"x": 1}, [user("b")]]
    read = read_file(json_lines(lines))
    assert len(run_ids(read)) == 2
    assert read.faults[0].startswith("line 2: message 2: the role 'wizard'")
    assert read.faults[1].startswith("line 3: not an event")


def test_equal_trials_without_a_number_stay_separate_runs():
    trial = {"task_id": 1, "reward": 1.0, "traj": [user(), reply()]}
    assert len(set(run_ids(read_file(json.dumps([trial, trial]))))) == 2


def test_a_trial_that_crashed_is_an_error():
    trial = {"task_id": 1, "trial": 0, "reward": 0.0, "traj": [], "info": {"error": "rate limit"}}
    read = read_file(json.dumps([trial]))
    assert read.of("run_finished")[0]["status"] == "error"
    assert read.of("score_recorded")[0]["explanation"] == "rate limit"
