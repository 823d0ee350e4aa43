import asyncio
import inspect
import pickle
from datetime import datetime, timedelta

import pydantic
import pytest

import loopledger


@loopledger.step("answer")
async def decorated(name: str):
    for number in range(5):
        with loopledger.step("token"):
            await asyncio.sleep(0.01)
        yield f"{name}{number}"


async def with_block(name, iteration):
    with iteration.step("answer"):
        for number in range(5):
            with iteration.step("token"):
                await asyncio.sleep(0.01)
            yield f"{name}{number}"


@pytest.mark.parametrize("stream", [lambda name, _: decorated(name), with_block])
def test_streams_of_two_runs_are_consumed_in_turn_by_another_task(recorder, recorded, caplog, stream):
    async def converse(name, streams, consumed):
        with recorder.run(name) as run, run.iteration() as iteration:
            streams.put_nowait(stream(name, iteration))
            await consumed.wait()

    async def consume(streams, consumed):
        both = [await streams.get(), await streams.get()]
        items = [await anext(each) for each in both * 2]
        await asyncio.gather(*(each.aclose() for each in both))  # each in a task of its own
        consumed.set()
        assert (items, loopledger.current_iteration()) == (["a0", "b0", "a1", "b1"], None)

    async def main():
        shared = asyncio.Queue(), asyncio.Event()
        await asyncio.gather(consume(*shared), converse("a", *shared), converse("b", *shared))

    asyncio.run(main())
    for name in "ab":
        start, *tokens = [event for event in recorded("step_started") if event["run_id"] == name]
        end = [event for event in recorded("step_finished") if event["run_id"] == name][-1]
        assert [token["parent"] for token in tokens] == [start["step_id"]] * 2
        assert (end["step_id"], end["status"]) == (start["step_id"], "cancelled")
        took = datetime.fromisoformat(end["time"]) - datetime.fromisoformat(start["time"])
        assert took >= timedelta(milliseconds=20)
    assert caplog.text == ""


def test_a_stream_that_is_dropped_ends_as_cancelled(recorder, recorded, caplog):
    async def main():
        return await anext(recorder.iteration(decorated)("a"))

    assert asyncio.run(main()) == "a0"
    assert [event["status"] for event in recorded("step_finished")] == ["ok", "cancelled"]
    assert recorded("iteration_finished")[0]["status"] == "cancelled"
    assert caplog.text == ""


def test_a_generator_keeps_send_throw_and_return_and_does_not_adopt_its_consumers_steps(recorder, recorded):
    @loopledger.step("answer")
    def echo():
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        return "done"

    generator = echo()  # made before the iteration that consumes it
    with recorder.iteration():
        assert [next(generator), generator.send("b"), generator.throw(KeyError())] == ["a", "b", "c"]
        with loopledger.step("render"), pytest.raises(StopIteration, match="done"):
            next(generator)
    assert [event.get("parent") for event in recorded("step_started")] == [None, None]
    assert recorded("step_finished")[0]["output"] == "done"


def test_streamed_text_is_joined(recorder, recorded):
    class Model(pydantic.BaseModel):
        word: str

        @loopledger.step("answer")
        def stream(self, times):
            yield from [self.word] * times

    with recorder.iteration():
        assert list(Model(word="ha").stream(2)) == ["ha", "ha"]
    assert recorded("step_started")[0]["input"] == {"times": 2}
    assert recorded("step_finished")[0]["output"] == "haha"
    assert inspect.isgeneratorfunction(Model(word="").stream)


def test_frameworks_still_see_the_function_for_what_it_is():
    assert inspect.isasyncgenfunction(decorated)
    assert inspect.iscoroutinefunction(loopledger.tool(asyncio.sleep))
    assert (decorated.__name__, str(inspect.signature(decorated))) == ("decorated", "(name: str)")
    assert pickle.loads(pickle.dumps(decorated)) is decorated
