"""Grafana's data source, and queries on it."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.common import DataSourceRef

from loopledger.schemas.errors import UsageError

NAME = "loopledger"  # the name and uid of the data source, the folder and the group of alerts
PLUGIN = "grafana-clickhouse-datasource"
PLUGIN_VERSION = "4.20.0"  # a query without one is migrated as if it were from version 3
PASSWORD_VARIABLE = "CLICKHOUSE_ANALYST_PASSWORD"
SOURCE = DataSourceRef(type_val=PLUGIN, uid=NAME)


def as_json(builder: Builder[Any]) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(JSONEncoder().encode(builder.build()))
    return body


def data_source(reader_url: str, password: str) -> dict[str, Any]:
    """`reader_url` is ClickHouse's HTTP address as Grafana reaches it, with a read-only user."""
    try:
        parts = urlsplit(reader_url)
        port = parts.port
    except ValueError:
        parts, port = urlsplit(""), None  # the error's text could hold a password
    if parts.scheme not in ("http", "https") or not parts.hostname or not parts.username:
        raise UsageError("--reader takes a URL like http://analyst@clickhouse:8123/loopledger")
    if parts.password is not None:
        raise UsageError(f"leave the password out of --reader; it is taken from {PASSWORD_VARIABLE}")
    secure = parts.scheme == "https"
    return {
        "name": NAME,
        "uid": NAME,
        "type": PLUGIN,
        "access": "proxy",
        "jsonData": {
            "host": parts.hostname,
            "port": port or (8443 if secure else 8123),
            "protocol": "http",
            "secure": secure,
            "username": unquote(parts.username),
            "defaultDatabase": unquote(parts.path.strip("/")) or NAME,
        },
        "secureJsonData": {"password": password},
    }


@dataclass(frozen=True)
class Query(Builder[Dataquery]):
    """The SDK has no builder for ClickHouse."""

    sql: str
    over_time: bool = False

    def build(self) -> Dataquery:
        return UnknownDataquery(
            {
                "refId": "A",
                "datasource": SOURCE,
                "editorType": "sql",
                "pluginVersion": PLUGIN_VERSION,
                "format": 0 if self.over_time else 1,
                "queryType": "timeseries" if self.over_time else "table",
                "rawSql": self.sql,
            }
        )
