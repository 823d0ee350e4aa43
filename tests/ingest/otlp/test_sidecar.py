import pytest

from loopledger.ingest.otlp.intake import MAX_SPAN_BYTES
from loopledger.ingest.otlp.requests import Export
from loopledger.ingest.otlp.sidecar import Sidecar
from loopledger.schemas.errors import InputError
from loopledger.schemas.masking import Masker
from tests.support.spans import agent_turn, as_protobuf, span


def test_it_checks_as_the_server_would_comes_back_after_a_kill_and_ends_with_its_pipe():
    body = as_protobuf([*agent_turn(), span(6, 1, attributes={"input.value": "word " * 400_000})])
    export = Export(body, False, False, "shop", Masker(["packed"]), (), MAX_SPAN_BYTES)
    sidecar = Sidecar()
    try:
        with pytest.raises(InputError, match="cut off"):
            sidecar.check(export._replace(body=body[:-1]))
        sidecar._process.kill()
        with pytest.raises(BrokenPipeError):
            sidecar.check(export)
        checked = sidecar.check(export)
        assert checked.count == 6 and checked == export.check()
        sidecar._process.stdin.close()
        assert sidecar._process.wait(60) == 0
    finally:
        sidecar.close()
