"""Installs the folder, data source, dashboards and alerts through Grafana's API."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from grafana_client.api import GrafanaApi
from grafana_client.client import GrafanaClientError, GrafanaException

from loopledger.dashboards.grafana.alerts import rule_group
from loopledger.dashboards.grafana.boards import dashboards
from loopledger.dashboards.grafana.source import NAME, PASSWORD_VARIABLE, PLUGIN, data_source
from loopledger.schemas.errors import LoopledgerError, UsageError

TOKEN_VARIABLE = "GRAFANA_TOKEN"
_TIMEOUT_SECONDS = 30


def push(url: str, token: str, reader_url: str | None, password: str) -> Iterator[str]:
    """Yields a line for each thing installed. Without `reader_url`, the data source must be there already."""
    source = data_source(reader_url, password) if reader_url else None
    api, address = _connect(url, token)
    try:
        yield from _install(api, address, source)
    except GrafanaException as error:
        hint = (
            f"; give a token with the Admin role in {TOKEN_VARIABLE}"
            if error.status_code in (401, 403)
            else ""
        )
        said = str(error.message)[:300]
        for secret in filter(None, (password, token)):
            said = said.replace(secret, "***")
        raise LoopledgerError(f"Grafana at {address}: {said}{hint}") from None
    except OSError as error:  # the client's own errors of transport are among these
        raise LoopledgerError(f"Grafana at {address} cannot be reached ({type(error).__name__})") from None


def _connect(url: str, token: str) -> tuple[GrafanaApi, str]:
    """The client, and the address without its credentials."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("Grafana's address is a URL like https://grafana.example.com")
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    # The client appends `api` to the path as it is.
    return GrafanaApi.from_url(f"{address}/", login or token or None, _TIMEOUT_SECONDS), address


def _install(api: Any, address: str, source: dict[str, Any] | None) -> Iterator[str]:
    if not _exists(api.client.GET, f"/plugins/{PLUGIN}/settings"):
        raise LoopledgerError(f"{address} is not Grafana, or lacks the plugin {PLUGIN}; install that first")
    has_source = _exists(api.datasource.get_datasource_by_uid, NAME)
    if source is None and not has_source:
        raise UsageError(f"the first push needs --reader, with that user's password in {PASSWORD_VARIABLE}")
    if source is not None:
        if not source["secureJsonData"]["password"]:
            del source["secureJsonData"]  # Grafana keeps the password that it has
        if has_source:
            api.datasource.update_datasource_by_uid(NAME, source)
        else:
            api.datasource.create_datasource(source)
        yield f"Data source: {NAME}"
    if not _exists(api.folder.get_folder, NAME):
        api.folder.create_folder(NAME, uid=NAME)
    for board in dashboards().values():
        api.dashboard.update_dashboard({"dashboard": board, "folderUid": NAME, "overwrite": True})
        yield f"{board['title']}: {address}/d/{board['uid']}"
    group = rule_group()
    api.alertingprovisioning.update_rule_group(NAME, NAME, group, disable_provenance=True)
    yield f"Alerts: {', '.join(rule['title'] for rule in group['rules'])}"


def _exists(get: Callable[[str], object], name: str) -> bool:
    try:
        return isinstance(get(name), dict)  # a proxy's login page is text
    except GrafanaClientError as error:
        if error.status_code != 404:
            raise
        return False
