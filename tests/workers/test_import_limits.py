import pytest

from loopledger.ingest.items import Draft, ReadOptions, Rejection
from loopledger.schemas.errors import InputError
from loopledger.workers import importer


def test_large_drafts_are_built_before_more_are_read(ledger):
    order = []

    def drafts():
        for name in "ab":
            order.append(f"read {name}")
            yield Draft(
                name, name, lambda _, name=name: order.append(f"built {name}") or [], importer.BATCH_BYTES
            )

    importer.Importer(ledger.runner, ReadOptions(), print).load("file", drafts())
    assert order == ["read a", "built a", "read b", "built b"]


def test_a_file_of_little_but_bad_lines_is_stopped(ledger, monkeypatch):
    monkeypatch.setattr(importer, "MAX_REJECTIONS", 5000)
    bad = (Rejection(f"line {number}", "not JSON", "") for number in range(30_000))
    with pytest.raises(InputError, match="over 5,000 parts were rejected"):
        importer.Importer(ledger.runner, ReadOptions(), lambda *_: None).load("file", bad)
    assert ledger.value("SELECT count() FROM rejected") == 10_000
