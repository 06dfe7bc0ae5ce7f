"""Puts a listing's files at a destination, all or nothing.

The order is: plan, stage each needed file and check its SHA-256, sync, rename, sync
the folders, update the index. Push, pull and download all end here.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator, NamedTuple

from transfer.portable.cancel import Cancel
from transfer.portable.commit import FEW_SYNCS, Commit, refusal_warnings
from transfer.portable.disk import (
    Bytes,
    HashingWriter,
    free_space,
    hash_file,
    read_blocks,
    require_space,
    sync_file_system,
    sync_path,
)
from transfer.portable.errors import Conflict, TooLarge, attempting
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, FOLDER, LINK, MODE_BITS, Entry, total_size
from transfer.portable.staging import Staging
from transfer.portable.survey import Destination, exists_error, require_writable, survey
from transfer.portable.tree import stamp_of

_MAX_NAMED = 20


class Need(NamedTuple):
    """A file that must be sent, and what is there to build on."""

    file: int
    old_size: int = 0
    old_sha256: str = ""
    partial_size: int = 0
    partial_sha256: str = ""


class Delivery:
    """Use inside `opened()`: `plan`, `reserve`, then `begin`, `write` and `end` for each need, and `commit`."""

    def __init__(
        self,
        destination: Destination,
        name: str,
        entries: list[Entry],
        index: ContentIndex,
        cancel: Cancel,
        on_progress: Callable[[int], None] = lambda done: None,
    ) -> None:
        self.root = destination.root_for(name, entries[0].kind)
        self.entries = entries
        self.index = index
        self.needs: dict[int, Need] = {}
        self._destination = destination
        self._cancel = cancel
        self._on_progress = on_progress
        self._staging = Staging(self.root, index)
        self._local: dict[int, str] = {}  # files to copy from another path of this machine
        self._partial_digests: dict[int, hashlib._Hash] = {}
        self._leftovers: set[str] = set()
        self._staged: dict[int, str] = {}
        self._verified: dict[int, os.stat_result] = {}  # each staged file as it was when its digest was checked
        self._writer: HashingWriter | None = None
        self._file = 0
        self._done = 0
        self._changed = 0
        self._space: dict[str, int] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """What arrived is kept for the next try, unless it is what fills the disk."""
        keep_partial = True
        try:
            with attempting(f"write {self.root}"):
                if not self._destination.dry_run:
                    self._acquire()
                yield
            keep_partial = False
        except TooLarge:
            keep_partial = False
            raise
        finally:
            if self._writer:
                with suppress(OSError):
                    self._writer.close()
            self._staging.release(keep_partial)

    def _acquire(self) -> None:
        made_below = _nearest_folder(self._staging.path)
        self._staging.acquire(self._cancel)
        folder = os.path.dirname(self._staging.path)
        while len(folder) > len(made_below):  # new parents must outlast a power cut too
            folder = os.path.dirname(folder)
            sync_path(folder)

    def plan(self) -> list[Need]:
        self.found = found = survey(self.root, self.entries, self._destination, self.index, self._cancel)
        if self._destination.keep_mode and 0 in found.present:
            self.entries[0] = self.entries[0]._replace(mode=found.present[0].st_mode & MODE_BITS)
        self._commit = Commit(self.entries, found, self._staging.path, self._destination.metadata)
        wanted = [
            number
            for number, entry in enumerate(self.entries)
            if entry.kind == FILE and not (entry.sha256 and entry.sha256 == found.digests.get(number))
        ]
        holders = self.index.holders([self.entries[number].sha256 for number in wanted if self.entries[number].sha256])
        self._leftovers = self._staging.names()
        for number in wanted:
            entry = self.entries[number]
            if entry.sha256 in holders:
                self._local[number] = holders[entry.sha256]
            else:
                self.needs[number] = self._need(number)
                if entry.sha256:
                    holders[entry.sha256] = self._staged_path(number)  # its twins are copied, not sent
        self._done = total_size(self.entries) - sum(self.entries[number].size for number in wanted)
        return list(self.needs.values())

    def _need(self, number: int) -> Need:
        old = self.found.present.get(number)
        need = Need(number, old.st_size, self.found.digests.get(number, "")) if old else Need(number)
        if self._has_leftover(number):
            path = self._staged_path(number)
            if not self._destination.dry_run:
                with suppress(OSError):
                    os.chmod(path, 0o600)  # a finished file has its own mode, which may forbid writing
            size = os.lstat(path).st_size
            if 0 < size <= self.entries[number].size:
                self._partial_digests[number] = digest = hash_file(path, size, self._cancel)
                return need._replace(partial_size=size, partial_sha256=digest.hexdigest())
        return need

    def _has_leftover(self, number: int) -> bool:
        return bool(self._leftovers) and Staging.name_for(self.entries[number].path) in self._leftovers

    def keep(self, number: int) -> None:
        """The sender has now hashed this file, and it is what the destination holds."""
        need = self.needs.pop(number)
        self.entries[number] = self.entries[number]._replace(sha256=need.old_sha256)
        self._done += need.old_size

    def reserve(self) -> None:
        """Refuse now what would fail later: too little space, a forbidden overwrite, a closed folder."""
        incoming = [*self.needs, *self._local]
        self._changed = len(incoming)
        found, folder = self.found, _nearest_folder(self._staging.path)
        block = os.statvfs(folder).f_frsize or 1
        needed = sum(-(-self.entries[number].size // block) * block for number in incoming)
        needed -= sum(need.partial_size for need in self.needs.values())
        self._space = {"space_needed": needed, "space_free": free_space(folder)}
        if not self._destination.overwrite:
            for number in [*incoming, *self._changed_links()]:
                if number in found.present:
                    raise exists_error(found.targets[number])
        if not self._destination.dry_run:
            require_space(needed, self._space["space_free"], f"write {self.root}")
        doomed = [*found.extras, *found.obstacles]
        existing = {found.targets[number] for number in found.present if self.entries[number].kind == FOLDER}
        new = [target for number, target in enumerate(found.targets) if number not in found.present]
        touched = [*new, *doomed, *(found.targets[number] for number in incoming if number in found.present)]
        parents = {path.rpartition("/")[0] for path in touched}
        require_writable({folder, *parents.intersection(existing.union(doomed))}, folder)
        self._on_progress(self._done)

    def _changed_links(self) -> Iterator[int]:
        for number in self.found.present:
            entry = self.entries[number]
            if entry.kind == LINK and os.readlink(self.found.targets[number]) != entry.target:
                yield number

    def begin(self, number: int, resume: bool = False) -> None:
        if self._writer:
            self._writer.close()
        digest = self._partial_digests.pop(number, None)
        offset = self.needs[number].partial_size if resume and digest else 0
        self._file = number
        self._path = self._staged_path(number)
        if not offset and self._has_leftover(number):
            with suppress(FileNotFoundError):
                os.unlink(self._path)  # its mode may forbid writing
        self._writer = HashingWriter(self._path, offset, digest if offset else None)
        self._done += offset

    def write(self, data: Bytes) -> None:
        writer = self._open_writer()
        if writer.size + len(data) > self.entries[self._file].size:
            raise Conflict("protocol_error", "more bytes arrived than the file has", "Try again.")
        writer.write(data)
        self._done += len(data)
        self._on_progress(self._done)

    def copy(self, path: str, offset: int, length: int) -> None:
        """Append bytes of a local file. If that has changed or gone, `end` finds out."""
        try:
            fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return
        try:
            for block in read_blocks(fd, offset, offset + length):
                self._cancel.check()
                self.write(block)
        finally:
            os.close(fd)

    def end(self, sha256: str) -> bool:
        """Returns whether the staged file has this digest; if not, it is needed again from the start."""
        writer, number = self._open_writer(), self._file
        entry = self.entries[number]
        good = writer.size == entry.size and writer.digest.hexdigest() == sha256
        if good:
            self._commit.set_metadata(writer.fd, entry)
            if self._changed <= FEW_SYNCS:
                os.fsync(writer.fd)
            if entry.sha256 != sha256:
                self.entries[number] = entry._replace(sha256=sha256)
            self._staged[number], self._verified[number] = self._path, os.fstat(writer.fd)
            self.needs.pop(number, None)
        else:
            os.unlink(self._path)
            self._done -= writer.size
            self.needs[number] = Need(number)
        writer.close()
        self._writer = None
        return good

    def copy_held(self) -> None:
        """Stage the files whose content is on this machine already.

        Any that fail become needs, and so do files that were right at first and have been changed since.
        """
        while self._local:
            number, source = self._local.popitem()
            self.begin(number)
            self.copy(source, 0, self.entries[number].size)
            if not self.end(self.entries[number].sha256):
                self.index.forget([source])
        for number in self._spoiled():
            if not self._destination.overwrite:
                raise exists_error(self.found.targets[number])
            self.needs[number] = Need(number)
            self._done -= self.entries[number].size
            self._changed += 1

    def _spoiled(self) -> Iterator[int]:
        for number, status in self.found.present.items():
            if self.entries[number].kind == FILE and number not in self._staged and number not in self.needs:
                with suppress(FileNotFoundError):
                    if stamp_of(os.lstat(self.found.targets[number])) == stamp_of(status):
                        continue
                yield number

    def commit(self) -> None:
        if self.needs or self._local:
            raise Conflict("protocol_error", "not every file arrived", "Nothing was replaced. Try again.")
        if self._changed > FEW_SYNCS:
            sync_file_system(self._staging.path)
        self._cancel.check()
        self._commit.run(self._staged)
        self.index.forget([*self.found.extras, *self.found.obstacles])
        self.index.record(self._newly_known())

    def _newly_known(self) -> Iterator[tuple[str, str, str]]:
        """A rename or chmod changes a stamp. The new one counts only if nothing else has written to the file."""
        for number in sorted({*self._staged, *self._commit.retouched, *self.found.unindexed}):
            target, entry = self.found.targets[number], self.entries[number]
            hashed = self._verified.get(number) or self.found.present[number]
            if number not in self._staged and number not in self._commit.retouched:
                yield target, stamp_of(hashed), entry.sha256
                continue
            with suppress(OSError):
                now = os.lstat(target)
                if now.st_ino == hashed.st_ino and now.st_mtime_ns in (hashed.st_mtime_ns, entry.mtime_ns):
                    yield target, stamp_of(now), entry.sha256

    def summary(self) -> dict[str, Any]:
        deleted = [*self.found.obstacles, *self.found.extras]
        return {
            "path": self.root,
            "files_changed": self._changed,
            "deleted": len(deleted),
            "deleted_paths": deleted[:_MAX_NAMED],
            "warnings": refusal_warnings(self.root, self._commit.refused),
            **self._space,
        }

    def _open_writer(self) -> HashingWriter:
        if not self._writer:
            raise Conflict("protocol_error", "bytes arrived for no file", "Try again.")
        return self._writer

    def _staged_path(self, number: int) -> str:
        return f"{self._staging.path}/{Staging.name_for(self.entries[number].path)}"


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path
