import random
from datetime import timedelta

from loopledger.ledger.erasure import expire, finish_erasures
from loopledger.ledger.store import now_us
from loopledger.server.running import running_server
from tests.support.events import effect, iteration, run, step, verdict
from tests.support.ledger import lines_of
from tests.support.processes import eventually

# No pair of bytes repeats, which leaves the compressors nothing to shorten.
SECRET = "".join(random.Random(1).sample([chr(code) for code in range(0x23, 0x7F) if code != 0x5C], 60))
DAY_US = 86_400 * 10**6


def story(name, text):
    steps = step("plan", text, error=text), effect("search", {"q": text}, result=text)
    return [
        *run(name, iteration(name, "i", *steps, input=text)),
        verdict(name, "i", "helpful", 0, explanation=text),
    ]


def files_with_secret(ledger):
    return [
        path for path in ledger.data.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]


def tables_with(ledger, text):
    query = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"
    return {name for (name,) in ledger.rows(query) if text in str(ledger.rows(f"SELECT * FROM {name}"))}


def test_erase_takes_a_runs_bytes_off_the_disk_and_leaves_the_rest(ledger):
    ledger.load(story("kept", "other"))
    ledger.load([event | {"project": "b"} for event in story("private-run", "other")])
    before = ledger.views()
    ledger.load([*story("private-run", SECRET), {"run_id": "private-run", "type": SECRET}])
    assert files_with_secret(ledger)

    assert ledger.cli("erase", "private-run").code == 0
    assert files_with_secret(ledger) == []
    assert tables_with(ledger, SECRET[:20]) == set()
    assert ledger.views() == before


def test_erase_takes_refused_lines_that_name_the_run_and_its_project(ledger):
    ledger.load([{"run_id": "r", "project": project, "type": "?"} for project in ("shop", "other")])
    ledger.cli("erase", "r", "--project", "shop")
    assert ["other" in text for (text,) in ledger.rows("SELECT input FROM rejected")] == [True]


def test_nothing_brings_an_erased_run_back(ledger):
    events = story("private-run", "text")
    ledger.load(events)
    [_, sheet] = ledger.runner.sheets([("default", "private-run")])
    in_flight = sheet.history
    ledger.cli("erase", "private-run")

    assert ledger.cli("import", "-", "--json", input=lines_of(events)).json["erased"] == len(events)
    ledger.runner.record(in_flight)
    ledger.cli("rebuild")
    assert tables_with(ledger, "private-run") == {"erased"}


def test_what_was_being_written_during_an_erasure_goes_too(ledger):
    ledger.load(story("private-run", "text"))
    ledger.store.insert(
        "erased", ["project", "run_id", "erased_us"], [("default", "private-run", now_us() - DAY_US)]
    )
    finish_erasures(ledger.store)
    assert tables_with(ledger, "private-run") == {"erased"}


def test_retention_removes_whole_runs_by_their_latest_arrival(ledger):
    ledger.runner.clock = lambda: now_us() - 40 * DAY_US
    ledger.load([*story("old-run", "text"), *story("continued", "text"), b"refused long ago"])
    ledger.runner.clock = now_us
    ledger.load([*iteration("continued", "later"), *story("history", "text")])

    assert expire(ledger.store, "default", timedelta(days=30), now_us()) == 1
    assert tables_with(ledger, "old-run") == tables_with(ledger, "long ago") == set()
    assert ledger.rows("SELECT run_id, count() FROM iterations GROUP BY 1 ORDER BY 1") == [
        ["continued", 2],
        ["history", 1],
    ]


def test_retention_is_off_unless_the_project_file_sets_it(ledger):
    ledger.runner.clock = lambda: now_us() - 4000 * DAY_US
    ledger.load(story("old-run", "text"))
    ledger.close()
    with running_server(ledger.store, ledger.runner.project) as server:
        server.wait_until_scored()
    assert ledger.value("SELECT count() FROM runs") == 1

    ledger.configure("retention: 30d")
    with running_server(ledger.store, ledger.runner.project):
        eventually(lambda: not ledger.value("SELECT count() FROM runs"))
