"""The seam to ClickHouse: embedded, over HTTP, or through the server that holds the data folder."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self, TypeVar

import msgspec

T = TypeVar("T")

_encode_lines = msgspec.json.Encoder().encode_lines
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\0": "\\0"})


def now_us() -> int:
    """The ledger's clock: microseconds since 1970."""
    return time.time_ns() // 1000


def literal(value: object) -> str:
    """`value` as SQL. Every text that enters a statement goes through here."""
    match value:
        case str():
            return f"'{value.translate(_ESCAPES)}'"
        case bool() | int() | float():
            return repr(value)
        case datetime():
            return f"toDateTime64('{value.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}', 6, 'UTC')"
        case tuple():
            return f"({', '.join(map(literal, value))})"
        case Iterable():
            return f"[{', '.join(map(literal, value))}]"
    raise TypeError(f"no SQL literal for {type(value).__name__}")


@cache
def _decoder(row: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(row)


class Store(ABC):
    """Safe to share between threads. Calls block, and raise `LedgerError` or `LedgerUnavailable`."""

    is_alone = False  # this process holds the data folder, so no other can be writing

    @abstractmethod
    def execute(self, sql: str, format: str | None = None) -> bytes:
        """Run one statement of our own."""

    @abstractmethod
    def insert_lines(self, table: str, columns: Sequence[str], lines: bytes) -> None:
        """Insert a JSON array a line. Returns once the rows are on disk."""

    @abstractmethod
    def export(self, sql: str, format: str) -> Iterator[bytes]:
        """Run a user's query, read-only."""

    @abstractmethod
    def close(self) -> None: ...

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[object]) -> None:
        """Insert tuples or array-like structs."""
        if rows:
            self.insert_lines(table, columns, _encode_lines(rows))

    def rows(self, sql: str) -> list[list[Any]]:
        return self.typed(sql, list[Any])

    def typed(self, sql: str, row: type[T], format: str = "JSONCompactEachRow") -> list[T]:
        return _decoder(row).decode_lines(self.execute(sql, format))  # type: ignore[arg-type]

    def records(self, sql: str) -> list[dict[str, Any]]:
        """Rows by column name. Times are RFC 3339 text, and NaN is None."""
        return self.typed(sql, dict[str, Any], "JSONEachRow")

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
