"""The `fetched` table: what each remote file held when it was last fetched."""

import hashlib
from typing import NamedTuple

from transfer.store.database import Database

_EXPIRED = "FROM fetched WHERE fetched_at < ? AND sha256 NOT IN (SELECT sha256 FROM artifact_blobs)"


class LastFetch(NamedTuple):
    """One fetch of a remote file. The store may have dropped its content since."""

    version: str
    sha256: str
    name: str  # as the server gave it
    fetched_at: str


def key_of(identity: str) -> str:
    """A hash, since the URL and headers in a file's identity may be secret."""
    return hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:32]


class FetchHistory:
    """The last fetch of each `RemoteFile.identity`. Every call blocks on the database."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def last(self, identity: str) -> LastFetch | None:
        row = self._db.row("SELECT version, sha256, name, fetched_at FROM fetched WHERE key = ?", key_of(identity))
        return LastFetch(*row) if row else None

    def record(self, identity: str, fetch: LastFetch) -> None:
        self._db.run("INSERT OR REPLACE INTO fetched VALUES (?, ?, ?, ?, ?)", key_of(identity), *fetch)

    def expire(self, before: str, dry_run: bool = False) -> int:
        """Forget the fetches before this timestamp whose content is in no artifact, and return how many they are."""
        if dry_run:
            return int(self._db.value(f"SELECT count(*) {_EXPIRED}", before))
        return self._db.even_if_full(lambda: self._db.run(f"DELETE {_EXPIRED}", before))
