"""Opens a ledger: a data folder, or a ClickHouse server."""

import fcntl
import logging
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from loopledger.ledger.migrate import migrate
from loopledger.ledger.remote import ADDRESS_FILE, OwnerAddress, RemoteStore
from loopledger.ledger.store import Store
from loopledger.schemas.errors import LedgerUnavailable, UsageError

log = logging.getLogger(__name__)

DATABASE = "loopledger"


def open_server(url: str) -> Store:
    """`url` is `http[s]://user:password@host:port/database`; the database is made if need be."""
    from loopledger.ledger.clickhouse import ClickHouseStore

    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        parts, port = urlsplit(""), None  # the error's text could hold the password
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UsageError("--clickhouse takes a URL like http://user:password@host:8123/loopledger")
    return _migrated(
        ClickHouseStore(
            unquote(parts.path.strip("/")) or DATABASE,
            interface=parts.scheme,
            host=parts.hostname,
            port=port or (8443 if parts.scheme == "https" else 8123),
            username=unquote(parts.username or "default"),
            password=unquote(parts.password or ""),
            autogenerate_session_id=False,
        )
    )


def open_folder(folder: Path, *, through_server: bool = True) -> Store:
    """Hold the folder, or work through the server that does. Waits for any other command to finish.

    A process can hold one folder at a time.
    """
    if "?" in str(folder.resolve()):  # chDB would take the rest for settings, and keep the data elsewhere
        raise UsageError(f"the path of a data folder cannot hold a question mark: {folder.resolve()}")
    if folder.is_dir() and not (folder / "lock").exists() and not _only_ours_to_lose(folder):
        raise UsageError(
            f"{folder} is not a ledger's data folder, and is not empty; name another with --data"
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as held:
        lock = held.enter_context((folder / "lock").open("a"))
        for tries in count():
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if remote := _running_server(folder):
                    if not through_server:
                        raise UsageError(f"a running `loopledger serve` holds {folder}") from None
                    return _migrated(remote)
            if tries == 40:
                log.warning("waiting for another loopledger command to let go of %s", folder)
            time.sleep(0.05)
        folder.chmod(0o700)
        (folder / ADDRESS_FILE).unlink(missing_ok=True)
        held.enter_context(_private_temp(folder / "scratch"))

        import chdb  # noqa: F401 - so that a missing extra is named as such

        from loopledger.ledger.clickhouse import ClickHouseStore

        release = held.pop_all().close
        store = ClickHouseStore(DATABASE, release, interface="chdb", path=str(folder / "clickhouse"))
        store.is_alone = True
        return _migrated(store)


def _only_ours_to_lose(folder: Path) -> bool:
    """Taking a folder changes its mode and clears names in it, so it must hold nothing of the user's."""
    return all(entry.name in ("lock", "lost+found") for entry in folder.iterdir())


def _running_server(folder: Path) -> Store | None:
    try:
        remote = RemoteStore(msgspec.json.decode((folder / ADDRESS_FILE).read_bytes(), type=OwnerAddress))
        remote.execute("SELECT 1")
    except (FileNotFoundError, msgspec.DecodeError, LedgerUnavailable):
        return None
    return remote


@contextmanager
def _private_temp(scratch: Path) -> Iterator[None]:
    """The driver passes each insert through a temporary file, which a kill leaves behind with its data."""
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    before, tempfile.tempdir = tempfile.tempdir, str(scratch.resolve())
    try:
        yield
    finally:
        tempfile.tempdir = before


def _migrated(store: Store) -> Store:
    try:
        migrate(store)
    except BaseException:
        store.close()
        raise
    return store
