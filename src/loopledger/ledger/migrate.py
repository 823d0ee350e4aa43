"""Applies the numbered files in migrations/.

Every statement there can be run twice, so processes that start together, or after a kill, need no lock.
"""

import re
from pathlib import Path

from loopledger.ledger.store import Store
from loopledger.schemas.errors import LedgerError

MIGRATIONS = {
    int(path.name[:4]): path for path in sorted(Path(__file__).with_name("migrations").glob("*.sql"))
}

# What `{durable}` stands for in a migration: ClickHouse does not sync by default. Merged-away parts go
# soon, so that erased bytes do not linger.
DURABLE = """fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 1, cleanup_delay_period = 1, max_cleanup_delay_period = 4,
    cleanup_delay_period_random_add = 0"""


# The columns of our tables, views aside.
COLUMNS = """(
    SELECT * FROM system.columns WHERE database = currentDatabase() AND table IN (
        SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'))"""


def migrate(store: Store) -> None:
    if not store.value("EXISTS TABLE migrations"):
        store.execute(
            "CREATE TABLE IF NOT EXISTS migrations (number UInt16, applied DateTime('UTC') DEFAULT now()) "
            f"ENGINE = ReplacingMergeTree ORDER BY number SETTINGS {DURABLE}"
        )
    applied = {number for (number,) in store.rows("SELECT number FROM migrations")}
    if unknown := applied - MIGRATIONS.keys():
        raise LedgerError(
            f"this ledger was written by a newer release of loopledger (its format is {max(unknown)}, "
            f"and this release knows up to {max(MIGRATIONS)}). Upgrade loopledger to open it"
        )
    missing = sorted(MIGRATIONS.keys() - applied)
    for number in missing:
        for statement in re.split(r";\s*$", MIGRATIONS[number].read_text("utf-8"), flags=re.MULTILINE):
            if statement.strip():
                store.execute(statement.replace("{durable}", DURABLE))
        store.insert("migrations", ["number"], [(number,)])
