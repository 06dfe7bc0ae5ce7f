"""Blobs: whole, read-only files named by their SHA-256."""

import os
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from transfer.portable.commit import FEW_SYNCS
from transfer.portable.disk import Bytes, HashingWriter, free_space, require_space, sync_file_system, sync_path
from transfer.portable.errors import TooLarge
from transfer.portable.listing import SHA256
from transfer.portable.units import format_size
from transfer.records import new_id


class Store:
    def __init__(self, root: Path, quota: int | None = None) -> None:
        self.quota = quota
        self.blobs = root / "blobs"
        self.incoming = root / "incoming"  # partial data that a job continues after a restart
        self.scratch = root / "scratch"  # emptied at every start
        self.damaged = root / "damaged"
        shutil.rmtree(self.scratch, ignore_errors=True)
        for folder in (self.blobs, self.incoming, self.scratch, self.damaged):
            folder.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._pins: Counter[str] = Counter()
        self._used: int | None = None  # counted when first asked for

    def path(self, sha256: str) -> str:
        return f"{self.blobs}/{sha256[:2]}/{sha256}"

    def size(self, sha256: str) -> int | None:
        """None if the store lacks this content."""
        try:
            return os.stat(self.path(sha256)).st_size
        except FileNotFoundError:
            return None

    def require_space(self, needed: int, action: str) -> None:
        require_space(needed, free_space(self.blobs), action)
        self._require_quota(needed, action)

    def digests(self) -> Iterator[str]:
        for folder in self.blobs.glob("??/"):
            yield from (name for name in os.listdir(folder) if SHA256.fullmatch(name) and name[:2] == folder.name)

    def used(self) -> int:
        with self._lock:
            if self._used is None:
                self._used = sum(self.size(sha256) or 0 for sha256 in self.digests())
            return self._used

    def _count(self, change: int) -> None:
        if self._used is not None:
            self._used += change

    def _require_quota(self, needed: int, action: str) -> None:
        if self.quota and needed > 0 and (used := self.used()) + needed > self.quota:
            raise TooLarge(
                "over_quota",
                f"cannot {action}: {format_size(needed)} is needed, and the store holds {format_size(used)}"
                f" under a quota of {format_size(self.quota)}",
                "Delete artifacts, run `haul gc --older-than 0`, or raise `quota` under [store] in config.toml.",
            )

    def set_aside(self, sha256: str, status: os.stat_result) -> None:
        """Take out a blob that was found damaged, so that the same content can be stored again."""
        with self._lock, suppress(OSError):
            if os.path.samestat(status, os.stat(self.path(sha256))):  # or it has just been mended
                os.replace(self.path(sha256), self.damaged / sha256)
                self._count(-status.st_size)

    @contextmanager
    def pinned(self, digests: Iterable[str] = ()) -> Iterator[Callable[[str], None]]:
        """Keep blobs from being removed during the block. The function given pins one more."""
        mine: Counter[str] = Counter()

        def pin(sha256: str) -> None:
            with self._lock:
                self._pins[sha256] += 1
                mine[sha256] += 1

        try:
            for sha256 in digests:
                pin(sha256)
            yield pin
        finally:
            with self._lock:
                self._pins -= mine

    def remove_unless(self, sha256: str, is_referenced: Callable[[str], bool]) -> int:
        """Remove a blob that is neither pinned nor referenced; returns the bytes freed."""
        doomed = self.scratch / new_id()
        with self._lock:
            size = self.size(sha256)
            if size is None or sha256 in self._pins or is_referenced(sha256):
                return 0
            try:
                os.rename(self.path(sha256), doomed)  # unlinking a large file is too slow to do under the lock
            except OSError:  # a full disk has no room for the new name
                doomed = Path(self.path(sha256))
                doomed.unlink()
            self._count(-size)
        doomed.unlink(missing_ok=True)
        return size

    def adopt(self, files: dict[str, str]) -> None:
        """Move verified files, keyed by SHA-256, into the store for good. The caller has pinned them.

        They replace blobs of the same name, which mends any that were damaged.
        """
        self._sync(files.values())
        if self.quota:
            self._require_quota(sum(map(self._growth, files, files.values())), "store it")
        folders = set()
        for sha256, source in files.items():
            target = self.path(sha256)
            folder = os.path.dirname(target)
            if folder not in folders:
                folders.add(folder)
                with suppress(FileExistsError):
                    os.mkdir(folder)
                    folders.add(str(self.blobs))
            os.chmod(source, 0o400)
            with self._lock:
                self._count(self._growth(sha256, source))
                os.replace(source, target)
        self._sync(folders)

    def _growth(self, sha256: str, source: str) -> int:
        return os.stat(source).st_size - (self.size(sha256) or 0)

    def _sync(self, paths: Iterable[str]) -> None:
        paths = list(paths)
        if len(paths) > FEW_SYNCS:
            sync_file_system(self.blobs)
        else:
            for path in paths:
                sync_path(path)

    @contextmanager
    def batch(self) -> Iterator["Batch"]:
        """New blobs that are synced together, and pinned until the block ends."""
        with self.pinned() as pin:
            batch = Batch(self, pin)
            try:
                yield batch
            finally:
                batch.discard()


class Batch:
    """Write a file with `write` and `end`, as often as needed, then `commit`."""

    def __init__(self, store: Store, pin: Callable[[str], None]) -> None:
        self.pin = pin
        self._store = store
        self._files: dict[str, str] = {}
        self._path = ""
        self._writer: HashingWriter | None = None

    def write(self, data: Bytes) -> None:
        self._open().write(data)

    def end(self) -> tuple[str, int]:
        """The finished file's SHA-256 and size."""
        writer = self._open()
        writer.close()
        self._writer = None
        sha256 = writer.digest.hexdigest()
        if sha256 in self._files:
            os.unlink(self._path)
        else:
            self.pin(sha256)
            self._files[sha256] = self._path
        return sha256, writer.size

    def add(self, blocks: Iterable[Bytes]) -> tuple[str, int]:
        for block in blocks:
            self.write(block)
        return self.end()

    def commit(self) -> None:
        self._store.adopt(self._files)
        self._files = {}

    def discard(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
            os.unlink(self._path)
        for path in self._files.values():
            with suppress(FileNotFoundError):
                os.unlink(path)
        self._files = {}

    def _open(self) -> HashingWriter:
        if not self._writer:
            self._path = f"{self._store.scratch}/{new_id()}"
            self._writer = HashingWriter(self._path)
        return self._writer
