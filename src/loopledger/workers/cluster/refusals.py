"""What a gateway refused, as messages that a writer keeps in `rejected`."""

from collections.abc import Iterator, Sequence

import msgspec

from loopledger.ingest.items import Rejection

PER_MESSAGE = 64  # with the longest reasons and excerpts, still under a broker's limit


class Refusal(msgspec.Struct):
    project: str
    origin: str
    rejections: Sequence[Rejection]


decode = msgspec.json.Decoder(Refusal).decode


def messages(project: str, origin: str, rejections: Sequence[Rejection]) -> Iterator[tuple[None, bytes]]:
    """The caller has masked the rejections."""
    for start in range(0, len(rejections), PER_MESSAGE):
        yield None, msgspec.json.encode(Refusal(project, origin, rejections[start : start + PER_MESSAGE]))
