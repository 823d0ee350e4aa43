import shlex
from copy import deepcopy

import pytest
import yaml

from tests.support.data import ROOT
from tests.support.docs import blocks
from tests.support.grafana import TOKEN, Grafana
from tests.support.ledger import run_cli
from tests.support.processes import free_port

PASSWORD = "made-up-password"
READER = "https://reader@clickhouse.internal/ledger"


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.delenv("GRAFANA_URL", raising=False)
    monkeypatch.setenv("GRAFANA_TOKEN", TOKEN)
    monkeypatch.setenv("CLICKHOUSE_ANALYST_PASSWORD", PASSWORD)
    monkeypatch.setenv("LOOPLEDGER_CLICKHOUSE", f"http://writer:{PASSWORD}@127.0.0.1:1/loopledger")


@pytest.fixture
def grafana():
    with Grafana() as server:
        yield server


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text("utf-8") for path in folder.rglob("*.*")}


def test_the_files_that_compose_mounts_are_current_and_hold_no_secret(tmp_path):
    assert run_cli("grafana", "export", tmp_path / "out").code == 0
    written = files_in(tmp_path / "out")
    assert written == files_in(ROOT / "compose/grafana"), "run: loopledger grafana export compose/grafana"
    assert not any(secret in text for text in written.values() for secret in (PASSWORD, TOKEN))
    compose = next((ROOT / "compose").glob("*compose*.y*ml")).read_text("utf-8")
    assert "/var/lib/grafana/dashboards" in compose and "CLICKHOUSE_ANALYST_PASSWORD" in compose


def test_export_follows_its_options(tmp_path):
    run_cli("grafana", "export", tmp_path, "--reader", READER, "--dashboards-path", "/srv/boards")
    sources, providers, alerts = (
        yaml.safe_load((tmp_path / "provisioning" / name / "loopledger.yaml").read_text())
        for name in ("datasources", "dashboards", "alerting")
    )
    (source,), (group,) = sources["datasources"], alerts["groups"]
    assert source["secureJsonData"] == {"password": "$CLICKHOUSE_ANALYST_PASSWORD"}
    wanted = {"host": "clickhouse.internal", "port": 8443, "username": "reader", "defaultDatabase": "ledger"}
    assert source["jsonData"] == wanted | {"protocol": "http", "secure": True}
    assert providers["providers"][0]["options"] == {"path": "/srv/boards"}
    assert (group["folder"], group["interval"]) == (providers["providers"][0]["folder"], "60s")
    keys = {
        "uid",
        "title",
        "condition",
        "data",
        "for",
        "noDataState",
        "execErrState",
        "labels",
        "annotations",
    }
    assert [set(rule) for rule in group["rules"]] == [keys] * 5


@pytest.mark.parametrize(
    "reader", [f"http://reader:{PASSWORD}@host", f"http://reader:{PASSWORD}", "clickhouse:8123"]
)
def test_a_wrong_reader_is_refused_and_not_repeated(tmp_path, reader):
    result = run_cli("grafana", "export", tmp_path / "out", "--reader", reader)
    assert result.code == 2 and "--reader" in result.err and PASSWORD not in result.err
    assert not (tmp_path / "out").exists()


def test_push_can_be_run_again(grafana, monkeypatch):
    def installed():
        return deepcopy((grafana.folders, grafana.sources, grafana.dashboards, grafana.groups))

    result = run_cli("grafana", "push", grafana.url, "--reader", READER)
    assert result.code == 0 and f"{grafana.url}/d/loopledger-quality" in result.out
    assert (len(grafana.dashboards), len(grafana.groups["loopledger", "loopledger"]["rules"])) == (4, 5)
    first = installed()
    assert repr(first).count(PASSWORD) == 1 and PASSWORD not in result.out
    assert run_cli("grafana", "push", grafana.url + "/", "--reader", READER).code == 0
    assert run_cli("grafana", "push", grafana.url).code == 0
    assert installed() == first
    monkeypatch.delenv("CLICKHOUSE_ANALYST_PASSWORD")
    assert run_cli("grafana", "push", grafana.url, "--reader", "http://reader@moved").code == 0
    source = grafana.sources["loopledger"]
    assert (source["jsonData"]["host"], source["secureJsonData"]) == ("moved", {"password": PASSWORD})


def test_push_takes_a_login_from_the_url_and_never_prints_it(grafana, monkeypatch):
    monkeypatch.delenv("GRAFANA_TOKEN")
    monkeypatch.setenv("GRAFANA_URL", grafana.url.replace("//", "//admin:p%40ss@"))
    result = run_cli("grafana", "push", "--reader", READER)
    assert result.code == 0 and "admin" not in result.out


def test_push_says_what_is_wrong_and_installs_nothing(grafana, monkeypatch):
    def refusal(*arguments):
        result = run_cli("grafana", "push", *arguments)
        assert result.code and PASSWORD not in result.err
        assert not (grafana.folders or grafana.sources or grafana.dashboards)
        return result.err

    assert "the first push needs --reader" in refusal(grafana.url)
    assert "is a URL like" in refusal(f"admin:{PASSWORD}@grafana")
    assert "cannot be reached" in refusal(f"http://admin:{PASSWORD}@127.0.0.1:{free_port()}")
    grafana.plugins.clear()
    assert "lacks the plugin" in refusal(grafana.url, "--reader", READER)
    monkeypatch.setenv("GRAFANA_TOKEN", PASSWORD)
    assert "GRAFANA_TOKEN" in refusal(grafana.url, "--reader", READER)


def test_the_manuals_commands(grafana, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [line for block in blocks("docs/dashboards.md", "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("loopledger grafana")]
    assert len(commands) == 2
    for command in commands:
        arguments = shlex.split(command.replace("https://grafana.example.com", grafana.url))
        assert run_cli(*arguments[1:]).code == 0
    assert grafana.dashboards and files_in(tmp_path)
