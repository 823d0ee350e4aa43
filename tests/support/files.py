"""Files through the readers and the line check, with no ledger."""

import io
import json
from typing import NamedTuple

import msgspec

from loopledger.ingest.files import read
from loopledger.ingest.items import Draft, Lines, ReadOptions, Rejection
from loopledger.ingest.lines import LineChecker
from tests.support.data import ROOT
from tests.support.events import START

EXAMPLES = ROOT / "examples" / "import"


class Read(NamedTuple):
    events: list
    rejections: list

    def of(self, type):
        return [event for event in self.events if event["type"] == type]

    @property
    def faults(self):
        return [f"{rejection.place}: {rejection.reason}" for rejection in self.rejections]


def example(name):
    return (EXAMPLES / name).read_text("utf-8")


def json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def read_file(content, format=None, **options):
    """`content` is bytes or text. The events come back as dicts."""
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    result = Read([], [])
    for item in read(stream, "file", ReadOptions(**options), format):
        if isinstance(item, Rejection):
            result.rejections.append(item)
            continue
        if isinstance(item, Draft):
            item = Lines(msgspec.json.Encoder().encode_lines(item.build(START)), 1)
        checked = LineChecker().check(*item)
        result.events.extend(msgspec.to_builtins(checked.events))
        result.rejections.extend(checked.rejections)
    return result
