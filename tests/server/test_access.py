import base64
from contextlib import contextmanager
from functools import partial

import pytest

from loopledger.schemas.errors import UsageError
from loopledger.server.access import Access
from loopledger.server.running import running_server
from tests.support.events import iteration
from tests.support.ledger import lines_of
from tests.support.processes import request

UNNAMED = lines_of([{k: v for k, v in event.items() if k != "project"} for event in iteration("r", "i")])


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@contextmanager
def server(ledger, *allowed_hosts):
    access = Access.from_environment("127.0.0.1", "default", allowed_hosts)
    with running_server(ledger.store, ledger.runner.project, access=access) as running:
        yield partial(request, int(running.url.rpartition(":")[2]))


def test_an_address_beyond_loopback_needs_a_token(monkeypatch):
    for host, allowed in (("0.0.0.0", ()), ("", ()), ("::", ()), ("127.0.0.1", ("ledger.example",))):
        with pytest.raises(UsageError, match="needs a token"):
            Access.from_environment(host, "default", allowed)
    monkeypatch.setenv("LOOPLEDGER_TOKEN", "made-up")
    access = Access.from_environment("0.0.0.0", "support")
    assert access.ingest_tokens == {"made-up": "support"}
    assert "made-up" not in repr(access)


def test_an_ingest_token_writes_to_its_project_and_reads_nothing(ledger, monkeypatch):
    monkeypatch.setenv("LOOPLEDGER_TOKENS", "support=one, sales=two")
    with server(ledger) as send:
        for headers in ({}, bearer("three"), bearer(""), bearer("é"), {"Authorization": "Basic !"}):
            assert send("POST", "/v1/events", UNNAMED, headers).status == 401
        assert send("POST", "/v1/traces", b"", {"Content-Type": "application/x-protobuf"}).status == 401
        assert send("POST", "/v1/events", UNNAMED, bearer("two")).json["accepted"] == 2
        foreign = lines_of(iteration("r", "i", project="support"))
        assert send("POST", "/v1/events", foreign, bearer("two")).json["accepted"] == 0
        assert send("GET", "/", None, bearer("two")).status == 403
        assert send("GET", "/healthz").status == 200
    assert ledger.rows("SELECT DISTINCT project FROM events") == [["sales"]]


def test_the_read_token_opens_the_page_and_writes_nothing(ledger, monkeypatch):
    monkeypatch.setenv("LOOPLEDGER_TOKEN", "writes")
    monkeypatch.setenv("LOOPLEDGER_READ_TOKEN", "reads")
    with server(ledger, "ledger.example") as send:
        assert send("GET", "/", None, bearer("writes")).status == 401
        browser = {
            "Authorization": "Basic " + base64.b64encode(b"anyone:reads").decode(),
            "Host": "ledger.example",
        }
        assert send("GET", "/", None, browser).status == 200
        assert send("POST", "/v1/events", UNNAMED, bearer("reads")).status == 401


def test_on_loopback_a_foreign_host_or_origin_is_refused(ledger):
    with server(ledger) as send:
        for headers in (
            {"Host": "other.example"},
            {"Host": "localhost.other.example"},
            {"Host": "["},
            {"Origin": "http://other.example"},
            {"Origin": "null"},
            {"Host": "localhost:1", "Origin": "http://localhost:2"},
        ):
            assert send("POST", "/v1/events", UNNAMED, headers).status in (400, 403), headers
            assert send("GET", "/", None, headers).status in (400, 403), headers
        assert ledger.value("SELECT count() FROM events") == 0
        own = {"Host": "localhost:1", "Origin": "http://localhost:1"}
        assert send("POST", "/v1/events", UNNAMED, own).status == 200
