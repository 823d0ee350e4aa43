"""What becomes of each kind of answer from the API."""

import asyncio
import json

import anthropic
import pytest
from aiohttp import web

from loopledger.evaluators.packs.diagnostic_loop import SUITES
from loopledger.workers import sweep
from loopledger.workers.judging import asker, throttle
from tests.support.anthropic import KEY, Failure, MockAnthropic, Verdicts, record_of
from tests.support.events import run
from tests.support.judge import chats, diagnosis, outcomes, running, until, work_off
from tests.support.processes import free_port


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(asker, "FIRST_BACKOFF_SECONDS", 0.01)


def by_run(api, *answers):
    api.answer = lambda params: answers[int(record_of(params).split("Ask r")[1].split('"')[0])]


def test_thirteen_suites_take_three_calls_an_iteration(ledger, api):
    ledger.configure("judge: true")
    ledger.load(diagnosis("a") + diagnosis("b"))
    api.answer = lambda _: Verdicts(by_suite={"continuation_next_check_progression": 0})
    work_off(ledger.runner)

    assert ledger.rows("SELECT DISTINCT count() FROM judge_calls GROUP BY run_id, iteration_id") == [[3]]
    judged = ledger.rows(
        "SELECT DISTINCT metric, stage FROM scores WHERE layer = 'judge' AND outcome = 'scored'"
    )
    assert sorted(judged) == sorted([suite.name, suite.stage] for suite in SUITES)
    assert ledger.rows("SELECT DISTINCT metric, explanation FROM scores WHERE hard_fail") == [
        ["continuation_next_check_progression", "Worth 0."]
    ]
    assert ledger.rows(
        "SELECT DISTINCT name, value FROM composites WHERE name LIKE 'usable%' ORDER BY name"
    ) == [
        ["usable_continuation_response_rate", 0],
        ["usable_first_response_rate", 1],
    ]
    assert sweep.owing(ledger.runner) == []

    calls = ledger.records("SELECT * FROM judge_calls")
    assert any(call["cache_read_tokens"] for call in calls)
    for call in calls:
        read, written = call["cache_read_tokens"], call["cache_write_tokens"]
        uncached = call["input_tokens"] - read - written
        assert uncached > 0
        assert call["cost_usd"] == pytest.approx((uncached * 2 + read * 0.1 + written * 2.5 + 500 * 10) / 1e6)


def test_a_bad_verdict_is_an_error_with_its_raw_reply_and_never_a_score(ledger, api):
    ledger.configure("judge: {retries: 1}")
    ledger.load(chats(15))
    bad = [
        (Verdicts(text="Looks fine to me: 2"), "not a JSON object", "Looks fine to me"),
        (Verdicts(text='{"claims_supported": {"evid', stop_reason="max_tokens"), "cut off", '{"evid'),
        (Verdicts(7), "score 7 is not 0, 1 or 2", '"score": 7'),
        (Verdicts(text="I will not.", stop_reason="refusal"), "refused", "I will not."),
        (Verdicts(model="claude-haiku-5-5"), "claude-haiku-5-5 answered in place", '"score": 2'),
        (Verdicts(stop_reason="schema_enforcement_failed"), "schema_enforcement_failed", '"score": 2'),
        (Failure(400, message="prompt is too long"), "400: prompt is too long", "prompt is too long"),
        (Failure(500), "answered 500", "It failed."),
        (web.Response(text="<html>Sign in</html>", content_type="text/html"), "not a message", "Sign in"),
    ]
    by_run(api, *[Verdicts()] * 6, *[answer for answer, _, _ in bad])
    work_off(ledger.runner)

    assert ledger.rows("SELECT avg(value), count(value) FROM scores WHERE metric = 'claims_supported'") == [
        [2, 6]
    ]
    errors = "SELECT run_id, explanation, detail FROM scores WHERE outcome = 'error'"
    found = {run_id: (why, json.loads(detail)["reply"]) for run_id, why, detail in ledger.rows(errors)}
    for number, (_, why, raw) in enumerate(bad, 6):
        assert why in found[f"r{number}"][0]
        assert raw in found[f"r{number}"][1]
    # Only the 500 is tried again. A reply that is no good was still paid for.
    assert ledger.rows("SELECT count(), countIf(cost_usd > 0) FROM judge_calls WHERE outcome = 'error'") == [
        [10, 6]
    ]
    assert ledger.value("SELECT countIf(hard_fail) FROM scores") == 0


def test_an_alias_may_be_served_as_its_dated_model(ledger, api):
    ledger.configure("judge: {model: claude-haiku-4-5, effort: null}")
    ledger.load(chats(1))
    api.script = [Verdicts(model="claude-haiku-4-5-20251001")]
    work_off(ledger.runner)
    assert outcomes(ledger) == {"scored": 1}
    assert "effort" not in api.requests[0]["output_config"]


def test_a_retry_waits_as_long_as_it_is_told_to(ledger, api):
    ledger.configure("judge: true")
    ledger.load(chats(1))
    api.script = [Failure(529, "overloaded_error", headers={"retry-after": "0.4"})]
    work_off(ledger.runner)
    assert api.times[1] - api.times[0] >= 0.4
    assert outcomes(ledger) == {"scored": 1}
    assert ledger.rows("SELECT outcome, cost_usd > 0 FROM judge_calls ORDER BY time") == [
        ["error", 0],
        ["ok", 1],
    ]


def test_an_api_that_is_down_gives_errors_after_bounded_retries(ledger, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{free_port()}")
    ledger.configure("judge: {retries: 2}")
    ledger.load(run("r0", chats(1)))
    work_off(ledger.runner)
    assert outcomes(ledger) == {"error": 1}
    assert ledger.rows("SELECT state, passed FROM runs") == [["complete", None]]
    assert ledger.rows("SELECT count(), sum(cost_usd) FROM judge_calls") == [[3, 0]]


def test_concurrency_comes_down_to_what_the_api_serves(ledger, api):
    ledger.configure("judge: {concurrency: 32, retries: 6}")
    ledger.load(chats(60))
    api.latency, api.capacity = 0.03, 4
    work_off(ledger.runner)
    assert outcomes(ledger) == {"scored": 60}
    assert 0 < api.throttled < 70  # at a steady 32, each round of 4 would bring 28 more


def test_a_spent_allowance_or_a_long_wait_pauses_the_lane(ledger, api):
    ledger.configure("judge: true")
    ledger.load(chats(1))
    api.script = [
        Failure(429, "rate_limit_error", code="enforced_spend_limit_reached"),
        Failure(400, message="You have reached your specified API usage limits."),
        Failure(429, "rate_limit_error", headers={"retry-after": "3600"}),
    ]
    for message in ("allowance is spent", "allowance is spent", "a wait of 3,600 s"):
        assert message in work_off(ledger.runner).paused
    assert outcomes(ledger) == {}


def test_a_pause_is_told_once_and_loses_no_work(ledger, api, caplog, monkeypatch):
    monkeypatch.setattr(throttle, "PROBE_SECONDS", 0.2)
    ledger.configure("judge: {concurrency: 4}")
    ledger.load(chats(10))
    api.answer = lambda _: Failure(401, "authentication_error", f"bad key {KEY}")

    async def scenario():
        async with running(ledger.runner) as lane:
            lane.wake(sweep.owing(ledger.runner))
            await until(lambda: lane.paused)
            assert "refused the key" in lane.paused
            assert outcomes(ledger) == {}
            assert len(sweep.owing(ledger.runner)) == 10
            api.answer = lambda _: Verdicts()
            await until(lambda: not lane.backlog)
            assert lane.paused is None

    asyncio.run(scenario())
    assert outcomes(ledger) == {"scored": 10}
    assert caplog.text.count("paused") == 1
    assert KEY not in caplog.text + str(ledger.rows("SELECT * FROM judge_calls"))


def test_the_mock_refuses_what_the_real_api_refuses():
    good = {"model": "claude-sonnet-5-6", "max_tokens": 9, "messages": [{"role": "user", "content": "x"}]}

    def schema(**score):
        body = {"type": "object", "properties": {"score": score}, "additionalProperties": False}
        return {"output_config": {"format": {"type": "json_schema", "schema": body}}}

    refused = [
        {"extra_body": {"temperature": 0}},
        {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        {"messages": [*good["messages"], {"role": "assistant", "content": "{"}]},
        schema(type="integer", minimum=0),
        schema(oneOf=[{"type": "integer"}]),
        schema(type="object"),
    ]
    with MockAnthropic() as mock, anthropic.Anthropic(base_url=mock.url, api_key=KEY) as client:
        for change in refused:
            with pytest.raises(anthropic.BadRequestError):
                client.messages.create(**good | change)
        for ids in (["run:1"], ["a" * 65], ["a", "a"]):
            with pytest.raises(anthropic.BadRequestError, match="custom_id"):
                client.messages.batches.create(requests=[{"custom_id": each, "params": good} for each in ids])
