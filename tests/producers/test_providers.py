import json
from types import SimpleNamespace

import pytest
from anthropic.types import Message

ANTHROPIC = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "served",
    "stop_reason": "tool_use",
    "content": [
        {"type": "thinking", "thinking": "hm", "signature": ""},
        {"type": "text", "text": "Hello"},
        {"type": "tool_use", "id": "t", "name": "look", "input": {}},
    ],
    "usage": {
        "input_tokens": 5,
        "cache_read_input_tokens": 128_955,
        "cache_creation_input_tokens": 1253,
        "output_tokens": 9,
    },
}
ANTHROPIC_USAGE = {
    "input_tokens": 130_213,
    "cache_read_tokens": 128_955,
    "cache_write_tokens": 1253,
    "output_tokens": 9,
}
CHAT = {
    "model": "served",
    "choices": [{"finish_reason": "length", "message": {"content": "Hello", "refusal": None}}],
    "usage": {
        "prompt_tokens": 17_903,
        "completion_tokens": 9,
        "prompt_tokens_details": {"cached_tokens": 17_817},
    },
}
RESPONSE = {
    "model": "served",
    "status": "incomplete",
    "incomplete_details": {"reason": "max_output_tokens"},
    "output": [
        {"type": "reasoning"},
        {"type": "message", "content": [{"type": "output_text", "text": "Hello"}]},
    ],
    "usage": {"input_tokens": 17_903, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 17_817}},
}
OPENAI_USAGE = {"input_tokens": 17_903, "cache_read_tokens": 17_817, "output_tokens": 9}


def as_object(value):
    return json.loads(json.dumps(value), object_hook=lambda fields: SimpleNamespace(**fields))


@pytest.mark.parametrize(
    ("response", "stop_reason", "usage"),
    [
        (Message.model_validate(ANTHROPIC), "tool_use", ANTHROPIC_USAGE),
        (ANTHROPIC, "tool_use", ANTHROPIC_USAGE),
        (CHAT, "length", OPENAI_USAGE),
        (as_object(CHAT), "length", OPENAI_USAGE),
        (as_object(RESPONSE), "max_output_tokens", OPENAI_USAGE),
    ],
)
def test_a_response_gives_model_usage_stop_reason_and_text(recorder, recorded, response, stop_reason, usage):
    with recorder.iteration() as iteration, iteration.step("answer", model="asked") as step:
        assert step.record(response) is response
    [event] = recorded("step_finished")
    assert (event["model"], event["served_model"], event["output"]) == ("asked", "served", "Hello")
    assert (event["stop_reason"], event["usage"]) == (stop_reason, usage)


def test_the_usage_of_several_calls_adds_up(recorder, recorded):
    with recorder.iteration() as iteration, iteration.step("answer") as step:
        step.record(ANTHROPIC)
        step.record(ANTHROPIC)
    assert recorded("step_finished")[0]["usage"] == {name: 2 * n for name, n in ANTHROPIC_USAGE.items()}


def test_a_stream_in_place_of_a_response_is_logged_and_left_unread(recorder, caplog):
    with recorder.iteration() as iteration, iteration.step("answer") as step:
        assert list(step.record(iter([CHAT]))) == [CHAT]
    assert "Record a stream's final message" in caplog.text
