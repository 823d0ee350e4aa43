"""A store on clickhouse-connect, for chDB and for a server alike."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, cast

import clickhouse_connect
import urllib3
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from loopledger.ledger.store import Store
from loopledger.schemas.errors import LedgerError, LedgerUnavailable

SETTINGS = {
    "session_timezone": "UTC",
    "async_insert": 0,  # an acknowledgement means that the rows are on disk
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "input_format_null_as_default": 0,
    "input_format_parallel_parsing": 0,  # batches already overlap, and it costs CPU
    "optimize_on_insert": 0,
    "input_format_json_named_tuples_as_objects": 0,
    "input_format_json_read_objects_as_strings": 1,
    "output_format_json_named_tuples_as_objects": 0,
    "output_format_json_quote_64bit_integers": 0,
    "max_partitions_per_insert_block": 0,  # one file may span many months
    "max_query_size": 64 * 2**20,  # a statement may list thousands of run ids
}
_READ_ONLY = {"session_timezone": "UTC", "output_format_json_quote_64bit_integers": 0, "readonly": 2}

# Time-outs, memory, a full disk, too many parts or queries, a read-only replica: waiting may mend these.
_PASSING_CODES = {74, 75, 76, 94, 159, 202, 209, 210, 241, 242, 243, 252, 319, 1001}
_NOT_STREAMED = re.compile(r"(\s|/\*.*?\*/|--.*\n)*+(DESC|SHOW|EXPLAIN|EXISTS)", re.IGNORECASE)  # by chDB

# The driver logs each failure that it also raises.
logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)


@contextmanager
def _our_errors() -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, urllib3.exceptions.HTTPError, OSError) as error:
        code = getattr(error, "code", None)
        passing = isinstance(error, OperationalError) or code is None or code in _PASSING_CODES
        message = re.sub(r"^.*?DB::Exception: ", "", str(error), flags=re.DOTALL)[:2000]
        if (
            isinstance(error, OperationalError) and error.__cause__
        ):  # its own text is mostly the URL's settings
            message = str(getattr(error.__cause__, "reason", None) or error.__cause__)[:300]
        raise (LedgerUnavailable if passing else LedgerError)(f"ClickHouse: {message}") from error


class ClickHouseStore(Store):
    """Keeps a client per concurrent call, since a client runs one statement at a time."""

    def __init__(
        self, database: str, on_close: Callable[[], object] = lambda: None, **connection: Any
    ) -> None:
        self._database = database
        self._connection = connection
        self._idle: list[Client] = []
        self._opened = ExitStack()
        self._opened.callback(on_close)
        try:
            with _our_errors():
                client = self._opened.enter_context(self._connect(SETTINGS))
                name = "`" + database.replace("\\", "\\\\").replace("`", "\\`") + "`"
                if not client.command(f"EXISTS DATABASE {name}"):
                    client.command(f"CREATE DATABASE IF NOT EXISTS {name}")
        except BaseException:
            self.close()
            raise
        client.database = database
        self._idle.append(client)

    def _connect(self, settings: dict[str, Any], **options: Any) -> Client:
        return clickhouse_connect.get_client(settings=settings, **self._connection, **options)

    @contextmanager
    def _client(self) -> Iterator[Client]:
        with _our_errors():
            try:
                client = self._idle.pop()
            except IndexError:
                client = self._opened.enter_context(self._connect(SETTINGS, database=self._database))
            try:
                yield client
            finally:
                self._idle.append(client)

    def execute(self, sql: str, format: str | None = None) -> bytes:
        with self._client() as client:
            return client.raw_query(sql, fmt=format)

    def insert_lines(self, table: str, columns: Sequence[str], lines: bytes) -> None:
        with self._client() as client:
            client.raw_insert(table, columns, lines, fmt="JSONCompactEachRow")

    def export(self, sql: str, format: str) -> Iterator[bytes]:
        # A client of its own: `readonly` cannot be taken back.
        with _our_errors(), self._connect(_READ_ONLY, database=self._database) as client:
            if _NOT_STREAMED.match(sql):
                yield client.raw_query(sql, fmt=format)
                return
            with cast(BinaryIO, client.raw_stream(sql, fmt=format)) as stream:
                while chunk := stream.read(2**20):
                    yield chunk

    def close(self) -> None:
        self._opened.close()
