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
from transfer.records import new_id


class Store:
    def __init__(self, root: Path) -> None:
        self.blobs = root / "blobs"
        self.incoming = root / "incoming"  # partial data that a job continues after a restart
        self.scratch = root / "scratch"  # emptied at every start
        shutil.rmtree(self.scratch, ignore_errors=True)
        for folder in (self.blobs, self.incoming, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._pins: Counter[str] = Counter()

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
        doomed.unlink(missing_ok=True)
        return size

    def adopt(self, files: dict[str, str]) -> None:
        """Move verified files, keyed by SHA-256, into the store for good. The caller has pinned them.

        They replace blobs of the same name, which mends any that were damaged.
        """
        self._sync(files.values())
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
            os.replace(source, target)
        self._sync(folders)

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
