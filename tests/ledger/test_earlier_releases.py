import gzip
import json
import tarfile

import pytest

from tests.support.data import ROOT
from tests.support.events import iteration
from tests.support.ledger import lines_of

RELEASES = sorted(path.parent for path in ROOT.glob("tests/fixtures/ledger/*/views.json.gz"))


def assert_whole(ledger, release):
    for view, rows in json.loads(gzip.decompress((release / "views.json.gz").read_bytes())).items():
        now = ledger.records(f"SELECT `{'`, `'.join(rows[0])}` FROM {view}")
        assert sorted(now, key=str) == sorted(rows, key=str), view


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("form", ["folder", "backup"])
def test_a_ledger_of_an_earlier_release_opens_whole(ledger, release, form):
    if form == "folder":
        with tarfile.open(release / "data.tar.xz") as archive:
            archive.extractall(filter="data")
    else:
        assert ledger.cli("restore", release / "backup.zip").code == 0
    assert_whole(ledger, release)
    assert ledger.cli("rebuild").code == 0
    assert_whole(ledger, release)

    result = ledger.cli(
        "import", "-", "--json", input=lines_of(iteration("erased", "i") + iteration("new", "i"))
    )
    assert (result.json["erased"], result.json["new_events"]) == (2, 2)
