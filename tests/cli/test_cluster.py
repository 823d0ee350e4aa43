import pytest

from tests.support.ledger import run_cli

SERVER = ["--clickhouse", "http://127.0.0.1:8123"]


@pytest.mark.parametrize("role", ["writer", "worker"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (SERVER, "Missing option '--kafka'"),
        (["--kafka", "127.0.0.1:9092"], "needs a ClickHouse server"),
        (["--kafka", "user:secret@127.0.0.1:9092", *SERVER], "A Kafka address is HOST:PORT"),
        (["--kafka", "127.0.0.1:9092?username=me", *SERVER], "LOOPLEDGER_KAFKA_PASSWORD"),
        (["--kafka", "127.0.0.1:9092", "--clickhouse", "127.0.0.1:8123"], "takes a URL like"),
    ],
)
def test_a_wrong_setting_is_named_before_anything_is_waited_for(role, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run_cli(role, *options)

    assert output.code == 2
    assert cause in output.err and "secret" not in output.err
