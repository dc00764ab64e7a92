"""The user's cache, shared by all workspaces: SQLite files of keys and bytes."""

import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from aghe.compute.runtime import cache_folder
from aghe.errors import AgheError
from aghe.io.files import file_version, sha256_of

KEYS_PER_QUERY = 900  # Older SQLite builds take 999 parameters.
CHECKSUM_BYTES = 4
CREATE = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"
INSERT = "INSERT OR REPLACE INTO entries VALUES (?, ?)"

Value = TypeVar("Value")


class Cache:
    """One file of the cache. Every `put` is one transaction, so an interrupted run keeps all that it had put."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The values of those `keys` that are stored and whole."""
        if not keys:
            return {}
        rows = self._transaction(lambda connection: _select(connection, keys))
        # SQLite reads a page that was cut short as zeros, and does not complain.
        return {key: stored[CHECKSUM_BYTES:] for key, stored in rows if _is_whole(stored)}

    def put(self, entries: Mapping[str, bytes]) -> None:
        """Store `entries`, in place of any with the same keys."""
        if not entries:
            return
        rows = [(key, _checksum(value) + value) for key, value in entries.items()]
        self._transaction(lambda connection: connection.executemany(INSERT, rows))

    def _transaction(self, work: Callable[[sqlite3.Connection], Value], may_start_afresh: bool = True) -> Value:
        """A damaged file is thrown away, since all that it held can be made again."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as connection, connection:
                connection.execute(CREATE)
                return work(connection)
        except sqlite3.DatabaseError as error:
            damaged = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            if not (damaged and may_start_afresh):
                raise AgheError(f"The cache {self.path} cannot be used: {error}. AGHE_CACHE moves it.") from None
        self.path.unlink(missing_ok=True)
        return self._transaction(work, may_start_afresh=False)


def _select(connection: sqlite3.Connection, keys: Sequence[str]) -> list[tuple[str, bytes]]:
    rows: list[tuple[str, bytes]] = []
    for start in range(0, len(keys), KEYS_PER_QUERY):
        batch = keys[start : start + KEYS_PER_QUERY]
        placeholders = ",".join("?" * len(batch))
        rows += connection.execute(f"SELECT key, value FROM entries WHERE key IN ({placeholders})", batch)
    return rows


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value, 1).to_bytes(CHECKSUM_BYTES)


def _is_whole(stored: bytes | None) -> bool:
    return stored is not None and stored[:CHECKSUM_BYTES] == _checksum(stored[CHECKSUM_BYTES:])


def file_digests(paths: Sequence[Path]) -> list[str]:
    """The SHA-256 of each file. A file is read again only when its size or times have changed."""
    # By inode and not by folder, so that a result need not be read again when its folder is renamed into place.
    stamps = [f"{path.name}|{file_version(path.stat())}" for path in paths]
    cache = Cache("file-digests")
    known = cache.get(stamps)
    new = {stamp: sha256_of(path).encode() for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}
    cache.put(new)
    known |= new
    return [known[stamp].decode() for stamp in stamps]
