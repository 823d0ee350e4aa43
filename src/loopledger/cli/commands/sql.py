import codecs
import re
import signal
import sys
from contextlib import ExitStack
from itertools import chain

import click

from loopledger.cli.options import Session, json_option, with_session
from loopledger.cli.text import printable
from loopledger.schemas.errors import UsageError

_TABLE = "PrettyCompactNoEscapes"
_FORMAT_CLAUSE = re.compile(r"\bFORMAT\s+(?!(?:FROM|AS|ASC|DESC)\b)(\w+)$", re.IGNORECASE)


@click.command("sql")
@click.argument("query")
@click.option(
    "--format", metavar="NAME", help="A ClickHouse format, such as CSVWithNames, JSONEachRow or Parquet."
)
@json_option
@with_session
def command(session: Session, query: str, format: str | None, as_json: bool) -> None:
    """Run a read-only query over all projects.

    QUERY is ClickHouse SQL, or - for standard input. --json prints an array of objects. CSV keeps text that a
    spreadsheet would run as a formula as text, by putting ' before it.

    \b
    Examples:
      loopledger sql "SELECT metric, countIf(hard_fail) FROM scores GROUP BY metric"
      loopledger sql "DESCRIBE scores"
      loopledger sql "SELECT * FROM steps" --format Parquet > steps.parquet
    """
    from loopledger.cli.exports import json_array, spreadsheet_safe

    if format and (as_json or not format.isalnum()):
        raise UsageError("give --json, or --format with the name of a ClickHouse format")
    query = (sys.stdin.read() if query == "-" else query).rstrip("; \t\r\n")
    if clause := _FORMAT_CLAUSE.search(query):
        query, format = query[: clause.start()], format or clause[1]
    if not query.strip():
        raise UsageError("the query is empty")
    format = "JSONEachRow" if as_json else format or _TABLE
    with session.open() as store, ExitStack() as stack:
        # Python's own handler would wait for the embedded engine to finish. A reader has nothing to clean up.
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_DFL))
        chunks = store.export(query, format)
        if as_json:
            chunks = json_array(chunks)
        elif format == _TABLE:
            chunks = chain([next(chunks, b"No rows.\n")], chunks)
        elif format.upper().startswith("CSV"):
            chunks = spreadsheet_safe(chunks)
        if sys.stdout.isatty() or format.startswith("Pretty"):
            sys.stdout.writelines(map(printable, codecs.iterdecode(chunks, "utf-8", "replace")))
        else:
            sys.stdout.buffer.writelines(chunks)
