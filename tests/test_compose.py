"""compose/, as Compose and ClickHouse read it. The contract suite starts the commands that it names."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest

from tests.support import events
from tests.support.data import ROOT
from tests.support.deployments import COMPOSE_FILE
from tests.support.docs import blocks
from tests.support.kafka import require

SECRETS = ("CLICKHOUSE_PASSWORD", "CLICKHOUSE_ANALYST_PASSWORD", "GRAFANA_PASSWORD", "LOOPLEDGER_TOKEN")


def compose_config(env_file):
    plugin = shutil.which("docker") and subprocess.run(["docker", "compose", "version"], capture_output=True)
    if plugin and plugin.returncode == 0:
        program = ["docker", "compose"]
    else:
        require(*(program := ["docker-compose"]))
    command = [*program, "--file", COMPOSE_FILE, "--env-file", env_file, "config", "--format", "json"]
    env = {name: value for name, value in os.environ.items() if name not in SECRETS}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture
def env_file(tmp_path):
    """As the manual makes it."""
    (script,) = (block for block in blocks("docs/cluster.md", "sh") if "> .env" in block)
    lines = [line for line in script.splitlines() if not line.startswith(("cd ", "docker "))]
    subprocess.run(["sh", "-ec", "\n".join(lines)], cwd=tmp_path, check=True)
    return tmp_path / ".env"


@pytest.fixture
def services(env_file):
    done = compose_config(env_file)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(env_file, secret):
    env_file.write_text(re.sub(rf"(?m)^{secret}=\w{{32,}}$", "", env_file.read_text()))
    done = compose_config(env_file)
    assert done.returncode != 0 and f"{secret} is missing" in done.stderr


def test_every_service_is_checked_and_on_loopback_and_keeps_its_data(services):
    assert services.keys() == {"gateway", "writer", "worker", "kafka", "clickhouse", "grafana"}
    for name, service in services.items():
        assert service["healthcheck"]["test"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        binds = [volume for volume in service["volumes"] if volume["type"] == "bind"]
        assert all(Path(bind["source"]).exists() and bind["read_only"] for bind in binds), name
        assert ("image" in service) == (len(binds) < len(service["volumes"])), name
    assert not services["writer"].get("ports") and not services["worker"].get("ports")  # so that they scale


def test_grafana_gets_the_analysts_password_and_no_other(services):
    given = services["grafana"]["environment"]
    source = (ROOT / "compose/grafana/provisioning/datasources/loopledger.yaml").read_text()
    (variable,) = re.findall(r"\$(?:__env)?\{?(\w+)", source)
    assert given[variable] == services["clickhouse"]["environment"]["CLICKHOUSE_ANALYST_PASSWORD"]
    assert services["clickhouse"]["environment"]["CLICKHOUSE_PASSWORD"] not in given.values()
    home = given["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"].removeprefix("/var/lib/")
    assert (ROOT / "compose" / home).exists()


def test_the_build_sees_what_the_dockerfile_copies_and_nothing_else():
    dockerfile = (ROOT / "compose/Dockerfile").read_text()
    copied = {name for names in re.findall(r"(?m)^COPY (.+) \S+$", dockerfile) for name in names.split()}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules and copied == {rule[1:] for rule in rules if rule.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)


def test_the_analyst_reads_every_view_and_can_do_nothing_else(ledger, tmp_path):
    ledger.load(events.run("run", events.iteration("run", "turn", events.step("plan"))))
    views = [
        name
        for (name,) in ledger.rows(
            "SELECT name FROM system.tables WHERE database = 'loopledger' AND engine = 'View'"
        )
    ]
    ledger.store.execute("CREATE DATABASE payroll")
    ledger.store.execute("CREATE TABLE payroll.pay ENGINE = Log AS SELECT 1 AS amount")
    ledger.close()
    (tmp_path / "private.txt").write_text("private")
    forbidden = [
        "INSERT INTO erased (project, run_id) VALUES ('default', 'run')",
        "ALTER TABLE event_log DELETE WHERE 1",
        "TRUNCATE TABLE subjects",
        "DROP VIEW scores",
        "CREATE TABLE mine ENGINE = Log AS SELECT 1",
        "CREATE USER friend",
        "SET readonly = 0",
        "SELECT * FROM payroll.pay",
        "SELECT * FROM system.users",
        f"SELECT * FROM file('{tmp_path}/private.txt', 'LineAsString')",
    ]
    allowed = [f"SELECT * FROM {view}" for view in views] + ["SET max_execution_time = 60"]

    errors = run_as_analyst(ledger.data / "clickhouse", tmp_path, allowed + forbidden)

    assert {"events", "scores", "lost_ranges"} <= set(views)
    assert [errors[statement] for statement in allowed] == [None] * len(allowed)
    for statement in forbidden:
        assert re.search("ACCESS_DENIED|READONLY", errors[statement] or ""), statement


def run_as_analyst(data, folder, statements):
    """Each statement's error. The embedded engine logs in as `default`, so the analyst takes that name."""
    users = ElementTree.parse(ROOT / "compose/clickhouse/analyst.xml")
    analyst = users.find("users/analyst")
    analyst.tag = "default"
    ElementTree.SubElement(users.find("profiles"), "default")
    users.write(folder / "users.xml")
    (folder / "config.xml").write_text(
        f"<clickhouse><users_config>{folder}/users.xml</users_config></clickhouse>"
    )
    script = """
        import chdb, json, sys
        connection, errors = chdb.connect(sys.argv[1]), {}
        for statement in ["USE loopledger", *sys.argv[2:]]:
            try:
                connection.query(statement)
                errors[statement] = None
            except RuntimeError as error:
                errors[statement] = str(error)
        print(json.dumps(errors))"""
    command = [sys.executable, "-c", dedent(script), f"{data}?config-file={folder}/config.xml", *statements]
    env = os.environ | {analyst.find("password").attrib["from_env"]: ""}
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


def test_the_manual_names_tests_that_exist():
    tests = (ROOT / "tests/workers/cluster/test_faults.py").read_text()
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/cluster.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in tests] == []
