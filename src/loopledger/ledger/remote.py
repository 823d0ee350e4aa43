"""A store that works through the `serve` process that holds the data folder."""

import http.client
from collections.abc import Iterator, Sequence
from contextlib import closing
from urllib.parse import urlencode

from msgspec import Struct

from loopledger.ledger.store import Store
from loopledger.schemas.errors import LedgerError, LedgerUnavailable

ADDRESS_FILE = "server.json"


class OwnerAddress(Struct):
    """Where the server takes SQL. It is kept in a file that only the folder's owner can read."""

    port: int  # on 127.0.0.1
    token: str


class RemoteStore(Store):
    def __init__(self, address: OwnerAddress) -> None:
        self._address = address

    def _post(self, action: str, body: bytes, **parameters: str) -> Iterator[bytes]:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self._address.port)) as connection:
                headers = {"Authorization": f"Bearer {self._address.token}"}
                connection.request("POST", f"/{action}?{urlencode(parameters)}", body, headers)
                response = connection.getresponse()
                if response.status != 200:
                    failure = LedgerError if response.status == 400 else LedgerUnavailable
                    raise failure(response.read().decode(errors="replace"))
                while chunk := response.read(2**20):
                    yield chunk
        except (OSError, http.client.HTTPException) as error:
            raise LedgerUnavailable(
                f"the server that holds the data folder did not answer: {error}"
            ) from error

    def execute(self, sql: str, format: str | None = None) -> bytes:
        return b"".join(self._post("execute", sql.encode(), format=format or ""))

    def insert_lines(self, table: str, columns: Sequence[str], lines: bytes) -> None:
        b"".join(self._post("insert", lines, table=table, columns=",".join(columns)))

    def export(self, sql: str, format: str) -> Iterator[bytes]:
        return self._post("export", sql.encode(), format=format)

    def close(self) -> None:
        """Nothing stays open between calls."""
