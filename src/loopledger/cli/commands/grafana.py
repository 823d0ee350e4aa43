import os
from pathlib import Path

import click

from loopledger.cli.text import printable

COMPOSE_READER = "http://analyst@clickhouse:8123/loopledger"
_READER_HELP = "ClickHouse's HTTP address as Grafana reaches it, with a read-only user and no password."


@click.group("grafana")
def command() -> None:
    """Install the dashboards and alerts in Grafana.

    Grafana needs the plugin grafana-clickhouse-datasource, and a ledger on a ClickHouse server. For an
    embedded ledger, `loopledger serve` shows the same panels.
    """


@command.command("export")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--reader", metavar="URL", default=COMPOSE_READER, show_default=True, help=_READER_HELP)
@click.option(
    "--dashboards-path",
    metavar="PATH",
    default="/var/lib/grafana/dashboards",
    show_default=True,
    help="Where Grafana will find DIR/dashboards.",
)
def export(folder: Path, reader: str, dashboards_path: str) -> None:
    """Write provisioning files.

    Mount DIR/provisioning at /etc/grafana/provisioning. The files hold no password: Grafana reads
    CLICKHOUSE_ANALYST_PASSWORD from its own environment.

    \b
    Example:
      loopledger grafana export grafana --reader https://analyst@clickhouse.internal/loopledger
    """
    from loopledger.dashboards.grafana.files import provisioning_files

    for path, text in provisioning_files(reader, dashboards_path).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")
        click.echo(printable(folder / path))


@command.command("push")
@click.argument("url", envvar="GRAFANA_URL")
@click.option("--reader", metavar="URL", help=f"{_READER_HELP} Needed the first time.")
def push(url: str, reader: str | None) -> None:
    """Install through Grafana's API. It can be run again.

    URL is Grafana's address, or comes from GRAFANA_URL. GRAFANA_TOKEN holds a service account's token, and
    CLICKHOUSE_ANALYST_PASSWORD the reader's password.

    \b
    Example:
      loopledger grafana push https://grafana.example.com --reader https://analyst@clickhouse.internal/loopledger
    """
    from loopledger.dashboards.grafana.push import TOKEN_VARIABLE, push
    from loopledger.dashboards.grafana.source import PASSWORD_VARIABLE

    token, password = os.environ.get(TOKEN_VARIABLE, "").strip(), os.environ.get(PASSWORD_VARIABLE, "")
    for line in push(url, token, reader, password):
        click.echo(printable(line))
