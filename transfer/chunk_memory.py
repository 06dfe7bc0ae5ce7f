"""The chunk list of every large file that was sent, by SHA-256. A cache: losing it costs only bytes."""

import sqlite3
import threading
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, sha256 TEXT UNIQUE, used_at INTEGER, size INTEGER);
CREATE TABLE IF NOT EXISTS lists (
    content INTEGER PRIMARY KEY REFERENCES contents ON DELETE CASCADE, lengths BLOB, hashes BLOB);
CREATE TABLE IF NOT EXISTS hooks (
    hash INTEGER, content INTEGER REFERENCES contents ON DELETE CASCADE, PRIMARY KEY (hash, content)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS hooks_by_content ON hooks (content);
"""
_HOOK_EVERY = 64
_FIRST_HOOKS = 16


@dataclass
class ChunkList:
    lengths: "array[int]" = field(default_factory=lambda: array("I"))
    hashes: "array[int]" = field(default_factory=lambda: array("Q"))

    def hooks(self, start: int, end: int) -> list[int]:
        """A sample of the hashes that similar files share: the first few, and those with a certain value."""
        sample = [value for value in self.hashes[start:end] if not value % _HOOK_EVERY]
        return [value >> 1 for value in (*self.hashes[start : min(end, _FIRST_HOOKS)], *sample)]  # SQLite's are signed


def _open(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    db.executescript(_SCHEMA)
    return db


class ChunkMemory:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            self._db = _open(path)
        except sqlite3.Error:  # damaged, or the disk is full: start afresh next time, and make do until then
            for suffix in ("", "-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            self._db = _open(":memory:")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def size_of(self, sha256: str) -> int | None:
        """None if this content's chunks are not remembered."""
        return next((size for (size,) in self._run("SELECT size FROM contents WHERE sha256 = ?", [sha256])), None)

    def recall(self, sha256: str) -> ChunkList | None:
        self._run("UPDATE contents SET used_at = ? WHERE sha256 = ?", [int(time.time()), sha256])
        rows = self._run("SELECT lengths, hashes FROM lists JOIN contents ON id = content WHERE sha256 = ?", [sha256])
        return ChunkList(array("I", rows[0][0]), array("Q", rows[0][1])) if rows else None

    def remember(self, sha256: str, chunks: ChunkList) -> None:
        with self._lock, suppress(sqlite3.Error), self._db:
            self._db.execute("DELETE FROM contents WHERE sha256 = ?", [sha256])
            row = [sha256, int(time.time()), sum(chunks.lengths)]
            id = self._db.execute("INSERT INTO contents VALUES (NULL, ?, ?, ?)", row).lastrowid
            self._db.execute("INSERT INTO lists VALUES (?, ?, ?)", [id, chunks.lengths, chunks.hashes])
            hooks = {(hook, id) for hook in chunks.hooks(0, len(chunks.hashes))}
            self._db.executemany("INSERT INTO hooks VALUES (?, ?)", hooks)

    def forget(self, sha256: str) -> None:
        self._run("DELETE FROM contents WHERE sha256 = ?", [sha256])

    def similar(self, hooks: Sequence[int]) -> list[str]:
        """The contents that have any of these hooks, best match first."""
        query = (
            f"SELECT sha256 FROM hooks JOIN contents ON id = content WHERE hash IN ({','.join('?' * len(hooks))})"
            " GROUP BY id ORDER BY count(*) DESC, id DESC"
        )
        return [sha256 for (sha256,) in self._run(query, hooks)]

    def expire(self, max_age: float) -> None:
        self._run("DELETE FROM contents WHERE used_at < ?", [time.time() - max_age])

    def _run(self, query: str, values: Sequence[Any]) -> list[Any]:
        with self._lock, suppress(sqlite3.Error), self._db:
            return self._db.execute(query, values).fetchall()
        return []
