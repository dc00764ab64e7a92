"""The user's cache, shared by all workspaces: SQLite files of keys and bytes."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from aghe.files import sha256_of
from aghe.runtime import cache_folder

KEYS_PER_QUERY = 900  # Older SQLite builds take 999 parameters.


class Cache:
    """Every `put` is one transaction, so an interrupted run keeps all that it had put."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=120)) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
            yield connection

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        with self._connect() as connection:
            for start in range(0, len(keys), KEYS_PER_QUERY):
                batch = keys[start : start + KEYS_PER_QUERY]
                query = f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(batch))})"
                found.update(connection.execute(query, batch))
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        if entries:
            with self._connect() as connection:
                connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())


def file_digests(paths: Sequence[Path]) -> list[str]:
    """The SHA-256 of each file. A file is read again only when its size or times have changed."""
    stamps = [
        f"{path.absolute()}|{stat.st_size}|{stat.st_mtime_ns}|{stat.st_ctime_ns}"
        for path, stat in zip(paths, map(Path.stat, paths), strict=True)
    ]
    cache = Cache("file-digests")
    known = cache.get(stamps)
    new = {stamp: sha256_of(path).encode() for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}
    cache.put(new)
    known |= new
    return [known[stamp].decode() for stamp in stamps]
