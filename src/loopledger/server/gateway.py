"""`serve --kafka`: checks and masks what arrives, and answers once Kafka has it. It keeps nothing itself."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from loopledger.config.project import Project
from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import EXCERPT_BYTES, Checked, LineChecker
from loopledger.producers.kafka import KafkaAddress, KafkaSender, Refused, pack
from loopledger.server import events, traces
from loopledger.server.access import Access
from loopledger.server.backend import KafkaBackend
from loopledger.server.listening import in_background, listening
from loopledger.server.running import base_app, url_of
from loopledger.workers.chores import repeat
from loopledger.workers.cluster import refusals, topics
from loopledger.workers.cluster.lag import Contact
from loopledger.workers.cluster.waiting import insist, quiet_retries

SEND_SECONDS = 8  # an OTLP exporter waits for 10, and should hear the 503
LOOK_SECONDS = 10
PATIENCE_SECONDS = 45


@asynccontextmanager
async def gateway(
    kafka: str, project: Project, default_project: str, port: int, access: Access
) -> AsyncIterator[str]:
    """Gives its URL. It listens once Kafka has the topics."""
    address = KafkaAddress.parse(kafka)
    sender = KafkaSender(address, SEND_SECONDS)
    contact = Contact("Kafka", PATIENCE_SECONDS)

    async def look() -> None:
        await topics.create_topics(address, topics.INPUT)
        contact.heard()

    async def intake(checker: LineChecker, body: bytes) -> Checked:
        checked, messages = await asyncio.to_thread(_check_and_pack, checker, body)
        if messages:
            await sender.send(address.topic(topics.EVENTS), messages)
        if checked.rejections:
            refused = refusals.messages(checker.project, events.ORIGIN, checked.rejections)
            await sender.send(address.topic(topics.REJECTED), refused)
        return checked

    backend = KafkaBackend(project, default_project, address=address, sender=sender)
    backend.checks.append(lambda: contact.problem)
    app = base_app(backend, access)
    events.setup(app, backend, intake)
    traces.setup(app, backend)
    quiet_retries()
    await insist("kafka", look)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(sender.close)
        await stack.enter_async_context(in_background(repeat("kafka", look, LOOK_SECONDS)))
        yield url_of(access.host, await stack.enter_async_context(listening(app, access.host, port)))


def _check_and_pack(checker: LineChecker, body: bytes) -> tuple[Checked, list[tuple[bytes | None, bytes]]]:
    checked = checker.check(body)
    messages, too_long = pack(b"\n".join(checked.bodies))
    if too_long:
        _reject(checked, too_long, body)
    return checked, messages


def _reject(checked: Checked, too_long: list[Refused], body: bytes) -> None:
    """`too_long` counts the good lines alone; the answer counts the request's."""
    rejections = {rejection.place: rejection for rejection in checked.rejections}
    lines = body.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    places = [f"line {number}" for number, line in enumerate(lines, 1) if line.strip()]
    good = [place for place in places if place not in rejections]
    for number, reason in reversed(too_long):
        del checked.events[number - 1]
        excerpt = checked.bodies.pop(number - 1)[:EXCERPT_BYTES].decode(errors="replace")
        rejections[good[number - 1]] = Rejection(good[number - 1], reason, excerpt)
    checked.rejections = [rejections[place] for place in places if place in rejections]
