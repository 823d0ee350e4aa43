import pytest

from tests.support.boards import fill
from tests.support.ledger import Ledger


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Shared by a module's tests, which only read it."""
    with Ledger(tmp_path_factory.mktemp("boards")) as ledger:
        fill(ledger)
        yield ledger
