"""Moves verified files from staging into place, and gives everything its mode and mtime."""

from __future__ import annotations

import errno
import os
import stat
import threading
from contextlib import suppress
from typing import Iterable, Sequence

from transfer.portable.disk import sync_file_system, sync_path
from transfer.portable.listing import FILE, FOLDER, LINK, MODE_BITS, Entry
from transfer.portable.survey import Survey
from transfer.portable.units import MIB

# Up to this many paths are synced one by one; more, with one call for the file system.
FEW_SYNCS = 16
_UNSUPPORTED = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)
_SLOW_TO_FREE = 64 * MIB


def refusal_warnings(root: str, refused: Iterable[str]) -> list[str]:
    what = " or ".join(sorted(set(refused)))
    return [f"{what} were skipped at {root}: its file system refuses them, or another user owns it"] if what else []


class Commit:
    def __init__(self, entries: Sequence[Entry], found: Survey, staging: str, metadata: bool) -> None:
        self._entries = entries
        self._found = found
        self._staging = staging
        self._metadata = metadata
        self._changed_folders: set[str] = set()
        self._unlocked: dict[str, int] = {}
        self._replaced: list[int] = []
        self.refused: set[str] = set()
        self.retouched: set[int] = set()

    def set_metadata(self, file: int | str, entry: Entry, status: os.stat_result | None = None) -> bool:
        """Returns whether anything differed. FAT and some shares refuse; the content still counts."""
        if not self._metadata:
            return False
        new_mode = not status or status.st_mode & MODE_BITS != entry.mode
        new_time = not status or status.st_mtime_ns != entry.mtime_ns
        if new_mode:
            try:
                os.chmod(file, entry.mode | (status.st_mode & stat.S_ISGID if status and entry.kind == FOLDER else 0))
            except OSError as error:
                self._tolerate(error, "modes")
        if new_time:
            try:
                os.utime(file, ns=(entry.mtime_ns, entry.mtime_ns))
            except OSError as error:
                self._tolerate(error, "mtimes")
        return new_mode or new_time

    def run(self, staged: dict[int, str]) -> None:
        targets, present = self._found.targets, self._found.present
        try:
            self._delete(self._found.obstacles)
            for number, entry in enumerate(self._entries):
                if entry.kind == FOLDER and number not in present:
                    self._change(targets[number])
                    os.mkdir(targets[number])
                elif number in staged:
                    self._replace(staged[number], number)
                elif entry.kind == FILE and self.set_metadata(targets[number], entry, present[number]):
                    self.retouched.add(number)
            # Links come last, so that no file is ever written through one.
            for number, entry in enumerate(self._entries):
                if entry.kind == LINK and not (number in present and os.readlink(targets[number]) == entry.target):
                    self._link(entry, number)
            self._delete(self._found.extras)
            self._finish_folders()
            self._sync()
        finally:
            if self._replaced:
                threading.Thread(target=self._free_replaced, name="free", daemon=True).start()

    def _change(self, path: str) -> None:
        """Note that the folder around `path` changes, and open it up if it was delivered read-only."""
        folder = path.rpartition("/")[0] or "/"
        if folder not in self._changed_folders:
            self._changed_folders.add(folder)
            if not os.access(folder, os.W_OK):
                self._unlocked[folder] = stat.S_IMODE(os.stat(folder).st_mode)
                os.chmod(folder, self._unlocked[folder] | 0o700)

    def _replace(self, source: str, number: int) -> None:
        target, old = self._found.targets[number], self._found.present.get(number)
        self._change(target)
        if old and old.st_size > _SLOW_TO_FREE and len(self._replaced) < FEW_SYNCS:
            # Freeing a large file takes a while. Held open, that happens after the answer.
            with suppress(OSError):
                self._replaced.append(os.open(target, os.O_RDONLY))
        os.replace(source, target)

    def _free_replaced(self) -> None:
        for fd in self._replaced:
            os.close(fd)

    def _link(self, entry: Entry, number: int) -> None:
        temporary = self._staging + "/link"
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        try:
            os.symlink(entry.target, temporary)
            os.utime(temporary, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
        except OSError as error:
            self._tolerate(error, "symlinks")
        else:
            self._replace(temporary, number)

    def _delete(self, paths: list[str]) -> None:
        for path in reversed(paths):
            self._change(path)
            try:
                (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
                self._changed_folders.discard(path)
                self._unlocked.pop(path, None)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):  # it holds excluded files, or is gone
                    raise

    def _finish_folders(self) -> None:
        for folder, mode in self._unlocked.items():
            os.chmod(folder, mode)
        for number in reversed(range(len(self._entries))):
            entry, target = self._entries[number], self._found.targets[number]
            # A root that was there, such as a home folder, takes content only.
            if entry.kind == FOLDER and (number or number not in self._found.present):
                self.set_metadata(target, entry, os.stat(target))

    def _sync(self) -> None:
        if len(self._changed_folders) > FEW_SYNCS:
            sync_file_system(self._staging)
            return
        for folder in self._changed_folders:
            with suppress(PermissionError):  # delivered without read permission
                sync_path(folder)

    def _tolerate(self, error: OSError, what: str) -> None:
        if error.errno not in _UNSUPPORTED:
            raise error
        self.refused.add(what)
