"""SQLite for all of the daemon's threads, with numbered migrations."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from transfer.portable.disk import sync_path
from transfer.portable.errors import Conflict


def _damaged(path: Path, why: object) -> Conflict:
    hint = "With the daemon stopped, restore it from a backup, or try `sqlite3 haul.db .recover`."
    return Conflict("damaged_database", f"{path} is damaged: {why}", hint)


def _cannot_open(path: Path, error: sqlite3.Error) -> Conflict:
    if isinstance(error, sqlite3.OperationalError):
        return Conflict("io_error", f"cannot open {path}: {error}", "Check its owner, and the free space.")
    return _damaged(path, error)


class Database:
    """A commit survives a crash of the daemon at once, and a power cut after `sync`.

    Leaving the fsync to the callers that need it keeps a busy disk off the event loop.
    """

    def __init__(self, path: Path, migrations: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._db.row_factory = sqlite3.Row
        try:
            self._migrate(sorted(migrations.glob("*.sql")))
        except BaseException as error:
            self._db.close()
            if isinstance(error, sqlite3.Error):
                raise _cannot_open(path, error) from error
            raise

    def _migrate(self, scripts: list[Path]) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(scripts):
            raise Conflict(
                "newer_format",
                f"cannot open {self._path}: it has format {version}, and this haul knows formats up to {len(scripts)}",
                "Upgrade haul. Nothing was changed.",
            )
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        for number, script in enumerate(scripts[version:], version + 1):
            self._db.executescript(f"BEGIN;\n{script.read_text()}\nPRAGMA user_version = {number}; COMMIT")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def sync(self) -> None:
        sync_path(f"{self._path}-wal")

    def require_sound(self) -> None:
        """Read on a connection of its own, since it takes long."""
        try:
            with closing(sqlite3.connect(self._path)) as db:
                verdict = db.execute("PRAGMA quick_check(1)").fetchone()[0]
        except sqlite3.DatabaseError as error:
            verdict = error
        if verdict != "ok":
            raise _damaged(self._path, verdict)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def row(self, query: str, *values: Any) -> sqlite3.Row | None:
        return next(iter(self.rows(query, *values)), None)

    def value(self, query: str, *values: Any) -> Any:
        row = self.row(query, *values)
        return row[0] if row else None

    def run(self, query: str, *values: Any) -> int:
        """Returns the number of rows changed."""
        with self._lock:
            return self._db.execute(query, values).rowcount

    def run_many(self, query: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._lock:
            self._db.executemany(query, rows)

    def insert(self, table: str, **columns: Any) -> None:
        self.run(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", *columns.values()
        )

    def update(self, table: str, id: str, **columns: Any) -> None:
        self.run(
            f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?", *columns.values(), id
        )
