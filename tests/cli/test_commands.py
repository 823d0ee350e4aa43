import csv
import io
import os
import re
import signal
import socket
import subprocess
import sys

import pytest
from rich.console import Console

import loopledger
from loopledger.cli.app import app
from loopledger.cli.exports import json_array, spreadsheet_safe
from loopledger.cli.tables import fitted
from tests.support.events import effect, iteration, run, step, verdict
from tests.support.ledger import LOOPLEDGER, lines_of, run_cli

COMMANDS = app.list_commands(None)
HOSTILE = "\x1b]0;title\x07\x1b[2J[bold red]<img src=x>|`a`*b*[c](http://x.example)\u202e\x9b\r"


def command(*arguments, **options):
    return subprocess.run([*LOOPLEDGER, *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(name):
    below = list(getattr(app.get_command(None, name), "commands", {}))[:1]
    text = run_cli(name, *below, "--help").out
    assert "Example" in text
    assert f"loopledger {name}" in text.partition("Example")[2]


def test_help_loads_no_heavy_library():
    result = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"pydantic", "numpy", "rich", "aiohttp", "clickhouse_connect", "asyncio"}
    assert all(name in result.stdout for name in COMMANDS)


def test_version_and_shell_completion():
    assert loopledger.__version__ in run_cli("--version").out
    words = {"_LOOPLEDGER_COMPLETE": "bash_complete", "COMP_WORDS": "loopledger loc", "COMP_CWORD": "1"}
    assert command(env=os.environ | words).stdout.strip() == "plain,locate"


def test_a_users_mistake_gives_a_message_and_no_traceback(tmp_path):
    result = command("report", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "there is no ledger in .loopledger" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_command_whose_extra_is_missing_names_it(tmp_path):
    program = "import sys; sys.modules['chdb'] = None; from loopledger.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "import", "-"], capture_output=True, input=b"", cwd=tmp_path
    )
    assert (result.returncode, b"loopledger[embedded]" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "url",
    ["http://user:made-up-word@127.0.0.1:{port}", "http://user:made-up-word@h:port", "user:made-up-word@h"],
)
def test_a_password_stays_out_of_errors(url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run_cli("report", "--clickhouse", url.format(port=closed.getsockname()[1]))
    assert result.code in (1, 2)
    assert "made-up-word" not in result.err
    assert len(result.err) < 400


def test_options_come_from_variables_and_a_flag_wins(ledger, monkeypatch):
    monkeypatch.setenv("LOOPLEDGER_PROJECT", "support")
    ledger.load(iteration("r", "i", project="support"))
    assert ledger.cli("show", "r").code == 0
    result = ledger.cli("--project", "sales", "show", "r")
    assert (result.code, "project 'support' has one" in result.err) == (1, True)


@pytest.mark.parametrize(
    "statement",
    ["DROP VIEW runs", "TRUNCATE TABLE event_log", "INSERT INTO erased VALUES ('a', 'b', 1)",
     "ALTER TABLE event_log DELETE WHERE 1", "SET readonly = 0; TRUNCATE TABLE event_log",
     "SELECT 1; TRUNCATE TABLE event_log", "TRUNCATE TABLE event_log SETTINGS readonly = 0"],
)  # fmt: skip
def test_sql_is_read_only(ledger, statement):
    ledger.load(iteration("r", "i"))
    assert ledger.cli("sql", statement).code == 1
    assert ledger.rows(
        "SELECT (SELECT count() FROM events), (SELECT count() FROM runs), (SELECT count() FROM erased)"
    ) == [[2, 1, 0]]


def test_sql_exports(ledger):
    ledger.load(iteration("=cmd()", "i"))
    query = "SELECT run_id, -1 AS n, time FROM runs;"
    assert ledger.cli("sql", query, "--json").json == [
        {"run_id": "=cmd()", "n": -1, "time": "2026-03-01 12:00:00.000000"}
    ]
    assert ledger.cli("sql", "SELECT 1 WHERE 0", "--json").json == []
    for arguments in ([query, "--format", "CSVWithNames"], [query.replace(";", " FORMAT CSVWithNames")]):
        [row] = csv.DictReader(io.StringIO(ledger.cli("sql", *arguments).out))
        assert (row["run_id"], row["n"]) == ("'=cmd()", "-1")
    assert ledger.cli("sql", "-", "--format", "TSV", input="SELECT 7").out == "7\n"
    ledger.close()
    assert subprocess.check_output([*LOOPLEDGER, "sql", query, "--format", "Parquet"]).startswith(b"PAR1")


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_exports_do_not_depend_on_where_chunks_end(size):
    def chunks(data):
        return [data[at : at + size] for at in range(0, len(data), size)]

    assert (
        b"".join(spreadsheet_safe(chunks(b'"a""=b","=c\n",-1\n"@d"\n'))) == b'"a""=b","\'=c\n",-1\n"\'@d"\n'
    )
    assert b"".join(json_array(chunks(b"{}\n{}\n"))) == b"[\n{},\n{}\n]\n"


def test_recorded_text_stays_text_in_the_terminal_and_in_markdown(ledger):
    for version, value in (("v1", 1), ("v2", 0)):
        for n in range(20):
            name = f"{version}{n}{HOSTILE}"
            parts = (
                step(HOSTILE, HOSTILE, error=HOSTILE, model=HOSTILE),
                effect(HOSTILE, {HOSTILE: 1}, result=HOSTILE),
            )
            own = iteration(name, HOSTILE, *parts, input=HOSTILE)
            score = verdict(name, HOSTILE, HOSTILE, value, stage=HOSTILE, floor=1, explanation=HOSTILE)
            events = [*run(name, own, case_id=HOSTILE, labels={"version": version, HOSTILE: HOSTILE}), score]
            (ledger.folder / f"{version}{n}.jsonl").write_bytes(
                lines_of([*events, events[0] | {"type": HOSTILE}])
            )
    cohorts = ["--baseline", "version=v1", "--candidate", "version=v2"]
    for arguments in (
        ["import", "."],
        ["report"],
        ["report", "--markdown"],
        ["locate", *cohorts],
        ["triage"],
        ["reliability"],
        ["show", "v20", "--full"],
        ["sql", "SELECT * FROM scores"],
    ):
        result = ledger.cli(*arguments)
        text = result.out + result.err
        assert "bold red" in text, arguments
        assert not set(text) & set("\x1b\x07\u202e\x9b\r"), arguments
    markdown = ledger.cli("report", "--markdown").out
    assert r"\<img src=x\>\|\`a\`\*b\*\[c\](http\://x.example)" in markdown


def test_show_draws_the_tree_and_says_why_something_was_not_scored(ledger):
    done = iteration(
        "incident-4711", "a", step("retrieval"), effect("search", {"q": "lag"}, step_id="retrieval")
    )
    unfinished = iteration("incident-4711", "b")[:1]
    ledger.load(
        [
            *done,
            *unfinished,
            verdict("incident-4711", "a", "final_no_root_cause_claim", 0, explanation="It names a cause."),
        ]
    )
    text = ledger.cli("show", "incident").out
    for expected in (
        'effect search {"q":"lag"}',
        "0 HARD FAIL  It names a cause.",
        "no ranked recorded",
        "it has not finished",
    ):
        assert expected in text
    assert text.index("step retrieval") < text.index("effect search") < text.index("iteration 2")
    ledger.load(iteration("incident-4712", "a"))
    assert "several runs" in ledger.cli("show", "incident").err


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["report", "--label", "verison=v1"], "No run has the label verison, only version."),
        (["triage", "--project", "sales"], "--project can be default."),
        (["reliability", "--since", "2026-04-01"], "runs are from 2026-03-01 12:00 to 2026-03-01 12:00 UTC."),
        (["locate", "--baseline", "version=v1", "--candidate", "version=V1"], "version can be v1."),
        (["sql", "SELECT * FROM findings"], "No rows."),
    ],
)
def test_an_empty_answer_says_what_the_ledger_holds(ledger, arguments, hint):
    ledger.load(run("r", iteration("r", "i"), labels={"version": "v1"}))
    assert ledger.cli(*arguments).out.rstrip().endswith(hint)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reprot"], "Did you mean 'report'?"),
        (["report", "--since", "1h", "--until", "2h"], "--since must be earlier"),
        (["sql", " ;"], "the query is empty"),
        (["rebuild"], "rename loopledger.yml"),
    ],
)
def test_a_slip_is_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loopledger.yml").write_text("stages: [plan]")
    result = run_cli(*arguments)
    assert (result.code, message in result.err) == (2, True)


def test_erasing_a_mistyped_id_does_not_pass_for_an_erasure(ledger):
    ledger.load(iteration("chat-17", "i"))
    result = ledger.cli("erase", "chat-71")
    assert (result.code, "has no run chat-71" in result.out, "Erased" in result.out) == (1, True, False)


def test_ctrl_c_stops_a_long_query_and_harms_nothing(ledger):
    ledger.load(iteration("r", "i"))
    ledger.close()
    # The first rows fill the pipe; then the engine works on and on, with nothing to hand over.
    endless = "SELECT number FROM system.numbers WHERE number < 300000 OR sipHash64(number) = 1"
    with subprocess.Popen(
        [*LOOPLEDGER, "sql", endless, "--format", "TSV", "--data", ledger.data], stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout.readline() == b"0\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()
    assert ledger.value("SELECT count() FROM events") == 2


@pytest.mark.parametrize("width", [80, 100, 200])
def test_a_narrow_terminal_breaks_no_name_or_figure(width):
    row = ["observation_resolution", "FIRST", "0.86 → 0.54", "-0.34 (-0.39 to -0.29)", "601 → 540"]
    row += ["32 → 305", "23 → 40", "+56.6 (+47.6 to +65.7)"]
    headers = ["stage", "moved", "mean", "change (95%)", "n", "own fails", "inherited", "fails"]
    console = Console(file=io.StringIO(), width=width)
    console.print(*fitted(headers, [row], width))
    text = console.file.getvalue()
    assert all(piece in text for cell in row for piece in re.split(r" (?=\()", cell))
    assert text.count("observation_resolution") == (1 if width == 200 else 2)
