import asyncio
import json
import random
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from loopledger.config.monitor import Monitor
from loopledger.schemas.errors import LoopledgerError
from loopledger.server.running import running_server
from loopledger.workers.monitor import Watch, latest_finding
from loopledger.workers.webhook import Webhook
from tests.support.events import START
from tests.support.processes import eventually
from tests.support.simulation import HEALTHY, World, fill, verdicts

HOUR = timedelta(hours=1)
BROKEN = World("frame_update", more_hard_fails=0.3)


def watch(ledger, hours, watches=1):
    """Replays a day of healthy traffic and then `hours`, a world each. Gives (hours since then, finding)."""
    ledger.runner.active("default")
    traffic = [("v", world, 200, START + n * HOUR, START + (n + 1) * HOUR) for n, world in enumerate(hours)]
    fill(ledger.store, "default", 1, [("v", HEALTHY, 1500, START - 24 * HOUR, START), *traffic])
    monitors = [Watch(ledger.store, Monitor(windows=["2h", "8h"])) for _ in range(watches)]
    moments = [START + n * HOUR / 2 + timedelta(minutes=2) for n in range(2 * len(hours) + 1)]
    return [((each.time - START) / HOUR, each) for now in moments for m in monitors for each in m.look(now)]


def test_a_loss_is_found_once_and_so_is_its_recovery(ledger):
    (found, loss), (mended, recovery) = watch(ledger, [HEALTHY] * 2 + [BROKEN] * 4 + [HEALTHY] * 6, watches=2)
    assert (loss.state, loss.stage, loss.metric) == (
        "degraded",
        "frame_update",
        "continuation_next_check_progression",
    )
    assert 2 < found <= 3.5
    assert (recovery.state, recovery.stage) == ("recovered", "frame_update")
    assert 6 < mended <= 8.5
    assert ledger.rows("SELECT state FROM findings ORDER BY time") == [["degraded"], ["recovered"]]
    assert json.loads(loss.body)["worst"] == []


def test_steady_traffic_gives_no_finding(ledger):
    assert watch(ledger, [HEALTHY] * 12) == []


def test_a_second_loss_at_an_earlier_stage_is_news(ledger):
    earlier = World("query_structuring", more_hard_fails=0.5)
    findings = watch(ledger, [BROKEN] * 2 + [earlier] * 2)
    assert [(each.state, each.stage) for _, each in findings] == [
        ("degraded", "frame_update"),
        ("degraded", "query_structuring"),
    ]


@contextmanager
def receiver(monkeypatch, statuses):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(statuses.pop(0))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(
            "LOOPLEDGER_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hooks/made-up-secret"
        )
        yield received
        server.shutdown()


def test_the_server_appends_a_finding_and_posts_it_and_a_failed_post_is_sent_again(ledger, monkeypatch):
    pick, now = random.Random(1), datetime.now(UTC)
    healthy = verdicts(pick, HEALTHY, "v1", 300, now - 30 * HOUR)
    ledger.load(healthy + verdicts(pick, BROKEN, "v2", 300, now - timedelta(minutes=10)), "<!everyone>")
    with receiver(monkeypatch, [200, 500, 200]) as received:
        with running_server(ledger.store, ledger.runner.project):
            eventually(lambda: received)
        assert received[0]["text"].startswith("&lt;!everyone&gt;: Quality was lost at frame_update")

        webhook = Webhook()
        with pytest.raises(LoopledgerError, match="HTTP 500") as failure:
            asyncio.run(webhook.send([latest_finding(ledger.store, "<!everyone>")]))
        assert "made-up-secret" not in str(failure.value)
        for _ in range(2):
            asyncio.run(webhook.send([]))
        assert received == received[:1] * 3
