"""A chat turn whose answer is streamed, as a web handler would return it. Each call continues the run."""

import asyncio
from collections.abc import AsyncIterator

import loopledger

recorder = loopledger.Recorder()


@recorder.run(id_from="chat_id", finish=False)
@recorder.iteration
async def reply(chat_id: str, message: str) -> AsyncIterator[str]:
    with loopledger.step("final_answer", input=message) as step:
        step.output = f"You said: {message}"
        for word in step.output.split():
            await asyncio.sleep(0.01)
            yield f"{word} "


async def main() -> None:
    for message in ("hello", "goodbye"):
        print("".join([word async for word in reply("chat-17", message)]))
    with recorder.run("chat-17"):
        pass  # ends the run


if __name__ == "__main__":
    asyncio.run(main())
