import subprocess

import pytest

from tests.support.events import iteration, step
from tests.support.ledger import Ledger
from tests.support.processes import Serve, eventually


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_refuses_work_and_loses_nothing_acknowledged(small_disk):
    def post(name):
        return server.post(iteration(name, "i", step("plan", "text " * 5000)))

    with Ledger(small_disk) as ledger, Serve("--data", ledger.data) as server:
        assert post("before").status == 200
        with (
            pytest.raises(OSError, match="No space"),
            open(small_disk / "filler", "wb", buffering=0) as filler,
        ):
            while filler.write(bytes(2**16)):
                pass
        replies = {f"during-{n}": post(f"during-{n}") for n in range(5)}
        assert {reply.status for reply in replies.values()} <= {200, 503}
        assert replies["during-4"].headers["Retry-After"]

        (small_disk / "filler").unlink()
        eventually(lambda: post("after").status == 200)
        server.kill()
        server.start()
        acknowledged = {"before", "after"} | {name for name, reply in replies.items() if reply.status == 200}
        scored = "SELECT run_id FROM scores WHERE metric = 'latency_ms'"
        eventually(lambda: acknowledged <= {run_id for (run_id,) in ledger.rows(scored)})
