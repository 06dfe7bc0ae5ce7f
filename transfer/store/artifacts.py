"""Artifacts: names for stored files and folders.

A name means the newest artifact that carries it. Storing other content under a
name adds an artifact; the earlier ones stay, and are reached by id or SHA-256.
So is one whose name has the form of a SHA-256, since a digest must mean its own content.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields

from transfer.portable.listing import (
    FILE,
    FOLDER,
    SHA256,
    Entry,
    decode_manifest,
    encode_manifest,
    last_part,
    total_size,
)
from transfer.portable.tree import Tree
from transfer.store.blobs import Store
from transfer.store.database import Database
from transfer.store.integrity import blob_is_intact, checked_blocks, damaged
from transfer.store.records import find_by_prefix, new_id, storable, timestamp

DEFAULT_MODE = 0o644


@dataclass(frozen=True)
class Artifact:
    id: str
    name: str
    kind: str
    size: int
    sha256: str  # of the file, or of the folder's manifest
    files: int
    source: str
    mode: int
    mtime_ns: int
    created_at: str

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "Artifact":
        return cls(*(row[field.name] for field in fields(cls)))


def file_entry(sha256: str, size: int, mode: int | None = None, mtime_ns: int | None = None) -> Entry:
    """The listing root of a single file."""
    return Entry(
        "", FILE, size, DEFAULT_MODE if mode is None else mode, time.time_ns() if mtime_ns is None else mtime_ns, sha256
    )


class Artifacts:
    def __init__(self, db: Database, store: Store) -> None:
        self._db = db
        self._store = store

    def add(self, name: str, entries: list[Entry], source: str) -> Artifact:
        """Record a file or folder whose contents the caller has stored and pinned. Blocks on the disk."""
        root = entries[0]
        digests = {entry.sha256 for entry in entries if entry.kind == FILE}
        with self._store.batch() as batch:
            sha256 = root.sha256
            if root.kind == FOLDER:
                sha256, _ = batch.add([encode_manifest(entries)])
                batch.commit()
            files = sum(entry.kind == FILE for entry in entries)
            artifact = Artifact(
                new_id(),
                storable(name),
                root.kind,
                total_size(entries),
                sha256,
                files,
                storable(source),
                root.mode,
                root.mtime_ns,
                timestamp(),
            )
            with self._db.transaction():
                id = self._record(artifact, digests | {sha256})
                artifact = self.find(id)
        self._db.sync()
        return artifact

    def _record(self, artifact: Artifact, digests: set[str]) -> str:
        position = (self._db.value("SELECT max(position) FROM artifacts") or 0) + 1
        query = "SELECT id FROM artifacts WHERE sha256 = ? AND name = ? AND kind = ?"
        same: str | None = self._db.value(query, artifact.sha256, artifact.name, artifact.kind)
        if same:
            self._db.update("artifacts", same, position=position, mode=artifact.mode, source=artifact.source)
            return same
        self._db.insert("artifacts", position=position, **vars(artifact))
        self._db.run_many("INSERT INTO artifact_blobs VALUES (?, ?)", [(artifact.id, sha256) for sha256 in digests])
        return artifact.id

    def find(self, reference: str) -> Artifact:
        """By SHA-256 if it has that form. Otherwise by id, name or id prefix, in that order."""
        reference = storable(reference).removeprefix("artifact:")
        newest = "SELECT * FROM artifacts WHERE {} = ? ORDER BY position DESC LIMIT 1"
        sha256 = reference.strip().lower().removeprefix("sha256:")
        if SHA256.fullmatch(sha256):
            row = self._db.row(newest.format("sha256"), sha256)
        else:
            row = self._db.row(newest.format("id"), reference) or self._db.row(newest.format("name"), reference)
        hint = "`haul artifacts list` (get_artifacts) shows what is stored."
        return Artifact.from_row(row or find_by_prefix(self._db, "artifacts", reference, hint))

    def page(self, search: str, before: int | None, limit: int) -> tuple[list[Artifact], int | None]:
        """Newest first, and the position at which the next page starts."""
        rows = self._db.rows(
            "SELECT * FROM artifacts WHERE position < ?1"
            " AND (?2 = '' OR instr(lower(name), lower(?2)) OR 1 IN (instr(sha256, lower(?2)), instr(id, lower(?2))))"
            " ORDER BY position DESC LIMIT ?3",
            before or 1 << 62,
            storable(search),
            limit + 1,
        )
        next_position = rows[limit - 1]["position"] if len(rows) > limit else None
        return [Artifact.from_row(row) for row in rows[:limit]], next_position

    def delete(self, artifact: Artifact) -> int:
        """Returns the bytes freed; content that something else uses stays."""
        rows = self._db.rows("SELECT sha256 FROM artifact_blobs WHERE artifact_id = ?", artifact.id)
        blobs, freed = [sha256 for (sha256,) in rows], 0
        try:
            self._db.run("DELETE FROM artifacts WHERE id = ?", artifact.id)
        except sqlite3.OperationalError:  # on a full disk, the content goes first, to make room for this change
            freed = sum(self._store.remove_unless(blob, lambda sha256: len(self.using(sha256)) > 1) for blob in blobs)
            self._db.even_if_full(lambda: self._db.run("DELETE FROM artifacts WHERE id = ?", artifact.id))
        self._db.sync()
        return freed + sum(self._store.remove_unless(sha256, self.references) for sha256 in blobs)

    def using(self, sha256: str) -> list[Artifact]:
        query = "SELECT * FROM artifacts WHERE id IN (SELECT artifact_id FROM artifact_blobs WHERE sha256 = ?)"
        return [Artifact.from_row(row) for row in self._db.rows(query, sha256)]

    def digests(self) -> Iterator[str]:
        """Of all the content that artifacts have, each once."""
        sha256 = ""
        while sha256 := self._db.value("SELECT min(sha256) FROM artifact_blobs WHERE sha256 > ?", sha256):
            yield sha256

    def references(self, sha256: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM artifact_blobs WHERE sha256 = ? LIMIT 1", sha256))

    def entries(self, artifact: Artifact) -> list[Entry]:
        if artifact.kind == FILE:
            return [file_entry(artifact.sha256, artifact.size, artifact.mode, artifact.mtime_ns)]
        return decode_manifest(b"".join(checked_blocks(self._store, artifact.sha256, artifact.name)).splitlines())

    @contextmanager
    def opened(self, artifact: Artifact) -> Iterator[Tree]:
        """The artifact as a tree of blobs, which stay even if it is deleted meanwhile."""

        def examine(entry: Entry) -> None:
            if not blob_is_intact(self._store, entry.sha256):
                raise damaged(artifact.name)

        tree = Tree(last_part(artifact.name, artifact.id), on_mismatch=examine)
        with self._store.pinned([artifact.sha256]) as pin:
            for entry in self.entries(artifact):
                if entry.kind == FILE:
                    pin(entry.sha256)
                    if self._store.size(entry.sha256) != entry.size:
                        raise damaged(artifact.name)
                tree.add(entry, self._store.path(entry.sha256) if entry.kind == FILE else "")
            yield tree
