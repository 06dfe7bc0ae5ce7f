"""The hidden folder in which a destination's new files wait until all are verified.

Its name follows from the destination. So a later transfer finds what an earlier
one left, and its lock keeps two transfers to one destination apart.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import shutil
import stat
import time
from contextlib import contextmanager, suppress
from typing import Iterator

from transfer.portable.cancel import Cancel
from transfer.portable.errors import Denied
from transfer.portable.index import ContentIndex

EXPIRY_SECONDS = 7 * 24 * 3600
_DEFAULT_ACL = "system.posix_acl_default"


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def can_rename(source_folder: str, target_folder: str) -> bool:
    """Linux checks for a mount boundary before it looks for the file, so this sees bind mounts too."""
    try:
        os.rename(source_folder + "/.haul-absent", target_folder + "/.haul-absent")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return os.stat(source_folder).st_dev == os.stat(target_folder).st_dev


class Staging:
    def __init__(self, destination: str, index: ContentIndex) -> None:
        parent, name = os.path.split(destination)
        if os.path.isdir(destination) and not (os.access(parent, os.W_OK) and can_rename(parent, destination)):
            parent = destination
        self.path = os.path.join(parent, f".haul-{_short_hash(name)}.part")
        self._destination = destination
        self._index = index
        self._lock = -1

    @staticmethod
    def name_for(entry_path: str) -> str:
        return _short_hash(entry_path)

    def names(self) -> set[str]:
        try:
            return set(os.listdir(self.path))
        except FileNotFoundError:
            return set()

    def acquire(self, cancel: Cancel) -> None:
        """Make the folder, and wait for any other transfer that is using it."""
        while True:
            os.makedirs(self.path, 0o700, exist_ok=True)
            self._lock = try_lock(self.path)
            if self._lock >= 0:
                break
            cancel.sleep(0.05)
        self._index.note_staging(self.path, exists=True)
        with suppress(OSError, AttributeError):  # most destinations have neither, and macOS lacks the calls
            self._inherit()

    def _inherit(self) -> None:
        """Staged files get the group and access list that they would get in a shared destination folder."""
        status = os.stat(self._destination)
        if stat.S_ISDIR(status.st_mode):
            if status.st_mode & stat.S_ISGID:
                os.chown(self._lock, -1, status.st_gid)
                os.chmod(self._lock, stat.S_ISGID | 0o700)
            os.setxattr(self._lock, _DEFAULT_ACL, os.getxattr(self._destination, _DEFAULT_ACL))

    def release(self, keep_partial: bool) -> None:
        if self._lock < 0:
            return
        if not (keep_partial and self.names()):
            shutil.rmtree(self.path, ignore_errors=True)
            self._index.note_staging(self.path, exists=False)
        os.close(self._lock)
        self._lock = -1


def try_lock(path: str) -> int:
    """A locked descriptor of the folder, or -1 if it is busy or was just removed by its last user."""
    fd = -1
    try:
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        status = os.fstat(fd)
        if os.path.samestat(status, os.lstat(path)):
            _require_own(path, status)
            locked, fd = fd, -1
            return locked
    except (BlockingIOError, FileNotFoundError):
        pass
    finally:
        if fd >= 0:
            os.close(fd)
    return -1


def _require_own(path: str, status: os.stat_result) -> None:
    """In a shared folder such as /tmp, another user could have made it, to swap verified files."""
    shared = os.stat(os.path.dirname(path)).st_mode & 0o1000
    if shared and status.st_uid != os.geteuid():
        raise Denied(
            "permission_denied", f"{path} belongs to another user", "Have it removed, or choose another destination."
        )


@contextmanager
def locked_if_idle(path: str, seconds: float) -> Iterator[bool]:
    """Whether the folder has lain untouched this long and nobody has it; if so, it is locked for the block."""
    lock = -1
    with suppress(OSError, Denied):
        touched = max(os.lstat(os.path.join(path, name)).st_mtime for name in [".", *os.listdir(path)])
        lock = try_lock(path) if time.time() - touched > seconds else -1
    try:
        yield lock >= 0
    finally:
        if lock >= 0:
            os.close(lock)


def expire_staging(index: ContentIndex, max_age: float = EXPIRY_SECONDS) -> None:
    """Remove partial data that no transfer has come back for."""
    for path in index.staging_folders():
        if not os.path.isdir(path):
            index.note_staging(path, exists=False)
        with locked_if_idle(path, max_age) as idle:
            if idle:
                shutil.rmtree(path, ignore_errors=True)
