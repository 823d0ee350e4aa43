import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopledger.ingest.items import Rejection
from loopledger.ingest.records import RecordReader

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


class Trickle(io.StringIO):
    """Ends its first read at `cut`, as a chunk may end anywhere."""

    def __init__(self, text, cut):
        super().__init__(text)
        self.cut = cut

    def read(self, size):
        size, self.cut = self.cut or size, None
        return super().read(size)


def outcomes(text):
    return [
        item.place if isinstance(item, Rejection) else item.value for item in RecordReader(io.StringIO(text))
    ]


@settings(max_examples=60)
@given(st.lists(VALUES, min_size=1, max_size=4), st.sampled_from([None, 0, 2]), st.booleans())
def test_it_agrees_with_json_wherever_a_chunk_ends(values, indent, as_array):
    records = [{"pad": "x" * 200, "value": value} for value in values]
    documents = [records] if as_array else records
    text = "\n".join(json.dumps(document, indent=indent) for document in documents)
    for cut in range(1, len(text), 3):
        assert [record.value for record in RecordReader(Trickle(text, cut))] == records


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a":1}\n{"a":[2,\n{"a":3}\n{"a":4}', [{"a": 1}, "line 2", {"a": 3}, {"a": 4}]),
        ('[\n  {"a":1},\n  {"a":},\n  {"a":3}\n]', [{"a": 1}, "line 3, item 2", {"a": 3}]),
        ('[{"a":1},{"a":2}', [{"a": 1}, {"a": 2}, "line 1"]),
        ('[{"a":1},{"a":"cut', [{"a": 1}, "line 1, item 2"]),
        ('[{"a":}]\n[{"a":2}]', ["line 1, item 1", {"a": 2}]),
        ('{"a":' + "9" * 5000 + '}\n{"a":2}', ["line 1", {"a": 2}]),
        ('{"a":"\udcfc"}\n{"a":2}', ["line 1", {"a": 2}]),
    ],
    ids=["cut line", "bad item", "open array", "cut item", "array a line", "endless number", "not UTF-8"],
)
def test_reading_goes_on_after_a_fault(text, expected):
    assert outcomes(text) == expected


def test_what_python_writes_is_read_exactly_or_by_one_rule():
    written = json.dumps({"k\udc00": "x\ud83d", "emoji": "😀", "nan": float("nan"), "big": 2**64 + 1})
    assert outcomes(written) == [{"k\ufffd": "x\ufffd", "emoji": "😀", "nan": None, "big": 2**64 + 1}]
