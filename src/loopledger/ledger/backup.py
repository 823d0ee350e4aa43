"""A ledger as one zip file: a manifest, and each table as JSON Lines. It restores to either deployment."""

import os
import zipfile
import zlib
from pathlib import Path

import msgspec

from loopledger.ledger.migrate import COLUMNS, MIGRATIONS
from loopledger.ledger.store import Store
from loopledger.schemas.errors import InputError, UsageError

MANIFEST = "manifest.json"
BATCH_BYTES = 32 * 2**20

# Without the mark, the first sweep after a restore finds whatever arrived while the backup was taken.
_LEFT_OUT = ("migrations", "sweep_mark")
_AS_INSERTED = "output_format_json_named_tuples_as_objects = 0, output_format_json_escape_forward_slashes = 0"


class Manifest(msgspec.Struct):
    format: int  # the number of the latest migration
    tables: dict[str, list[str]]  # each with its columns, in the order of copying


def _tables(store: Store) -> dict[str, list[str]]:
    """Derived rows come first and tombstones last, so a backup under load is never ahead of its logs."""
    query = f"""
        SELECT table, arraySort((_, at) -> at, groupArray(name), groupArray(position)) FROM {COLUMNS}
        WHERE default_kind IN ('', 'DEFAULT') AND table NOT IN {_LEFT_OUT}
        GROUP BY table
        ORDER BY table != 'subjects', indexOf(['event_log', 'definition_log', 'erased'], table), table"""
    return dict(store.typed(query, tuple[str, list[str]]))


def back_up(store: Store, path: Path) -> dict[str, int]:
    """Returns the rows per table. The file is owner-only, and gets its name once it is whole."""
    if path.exists():
        raise UsageError(f"{path} exists; a backup replaces nothing")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}")
    tables = _tables(store)
    rows = dict.fromkeys(tables, 0)
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(MANIFEST, msgspec.json.encode(Manifest(max(MIGRATIONS), tables)))
                for table, columns in tables.items():
                    query = f"SELECT `{'`, `'.join(columns)}` FROM `{table}` SETTINGS {_AS_INSERTED}"
                    with archive.open(f"{table}.jsonl", "w", force_zip64=True) as member:
                        for chunk in store.export(query, "JSONCompactEachRow"):
                            member.write(chunk)
                            rows[table] += chunk.count(b"\n")
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)
    return rows


def restore(store: Store, path: Path) -> dict[str, int]:
    """Returns the rows per table. A damaged file is refused before anything is written."""
    if store.value("SELECT (SELECT count() FROM event_log) + (SELECT count() FROM subjects)"):
        raise UsageError("this ledger has runs; restore into a new data folder or database")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            _check(manifest, archive, _tables(store))
            store.execute(
                "TRUNCATE TABLE definition_log"
            )  # from a server that was started on the empty ledger
            return {
                table: _copy(archive, store, table, columns) for table, columns in manifest.tables.items()
            }
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a whole loopledger backup: {error}") from None


def _check(manifest: Manifest, archive: zipfile.ZipFile, ours: dict[str, list[str]]) -> None:
    if manifest.format > max(MIGRATIONS):
        raise InputError("this backup was written by a newer release of loopledger; upgrade to restore it")
    for table, columns in manifest.tables.items():
        archive.getinfo(f"{table}.jsonl")
        if not set(columns) <= set(ours.get(table, ())):
            raise ValueError(f"the ledger has no table like its {table!r}")
    if damaged := archive.testzip():
        raise ValueError(f"{damaged} is damaged")


def _copy(archive: zipfile.ZipFile, store: Store, table: str, columns: list[str]) -> int:
    rows = 0
    with archive.open(f"{table}.jsonl") as member:
        while batch := member.read(BATCH_BYTES) + member.readline():
            store.insert_lines(table, columns, batch)
            rows += batch.count(b"\n")
    return rows
