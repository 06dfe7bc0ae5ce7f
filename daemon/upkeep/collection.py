"""Removes what nothing needs any more. Kept artifacts and benchmark results are never among it."""

import logging
import os
import shutil
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from daemon.client.headers import TEMPORARY
from daemon.jobs.machine import as_haul_error
from daemon.state import Daemon
from devices.session import Json
from transfer.portable.cancel import Cancel
from transfer.portable.errors import Cancelled, NotFound
from transfer.portable.staging import EXPIRY_SECONDS, expire_staging, locked_if_idle
from transfer.ranges import covered
from transfer.records import timestamp

DAY = 24 * 3600
# An upload or job this recent may have a client between two requests.
_IN_USE_SECONDS = 600
_CHUNK_LIST_SECONDS = 180 * DAY
_FIRST_SWEEP_SECONDS = 300
_SWEEP_SECONDS = 3600
_KEPT_KIND = "benchmark"
_STORING_NOTHING = ("exec", "gc", "verify")

log = logging.getLogger(__name__)


def _size_of(path: Path) -> int:
    with suppress(FileNotFoundError):
        return sum(map(_size_of, path.iterdir())) if path.is_dir() and not path.is_symlink() else path.lstat().st_size
    return 0


class Collection:
    """One pass. `days` stands in for the usual ages of both partial data and jobs."""

    def __init__(self, daemon: Daemon, cancel: Cancel, days: float | None = None, dry_run: bool = False) -> None:
        self._daemon = daemon
        self._cancel = cancel
        self._dry_run = dry_run
        self._partial_age = EXPIRY_SECONDS if days is None else DAY * days
        self._job_age = DAY * (daemon.config.store.job_days if days is None else days)
        self._now = time.time()
        self._counts = Counter(dict.fromkeys(("uploads", "jobs", "partials", "blobs", "bytes_freed"), 0))

    def run(self) -> Json:
        self._uploads()
        self._temporary_artifacts()
        self._jobs()
        self._partials()
        self._blobs()
        if not self._dry_run:
            expire_staging(self._daemon.index, self._partial_age)
            self._daemon.chunks.expire(_CHUNK_LIST_SECONDS)
            self._daemon.db.run(
                "DELETE FROM fetched WHERE fetched_at < ? AND sha256 NOT IN (SELECT sha256 FROM artifact_blobs)",
                self._cutoff(self._age_of_unclaimed()),
            )
        return {**self._counts, "dry_run": self._dry_run}

    def _cutoff(self, age: float) -> str:
        return timestamp(max(self._now - max(age, _IN_USE_SECONDS), 0))

    def _remove(self, path: Path) -> None:
        self._cancel.check()
        self._counts["bytes_freed"] += _size_of(path)
        if self._dry_run:
            return
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def _uploads(self) -> None:
        uploads, cutoff = self._daemon.uploads, self._cutoff(self._partial_age)
        for upload in uploads.all_open():
            if upload.updated_at < cutoff:
                self._counts.update(uploads=1, bytes_freed=covered(upload.held))
                if not self._dry_run:
                    uploads.delete(upload)
        if not self._dry_run:
            self._daemon.db.run("DELETE FROM uploads WHERE state = 'complete' AND updated_at < ?", cutoff)

    def _temporary_artifacts(self) -> None:
        artifacts = self._daemon.artifacts
        query = "SELECT id FROM artifacts WHERE name GLOB ? AND created_at < ?"
        for (id,) in self._daemon.db.rows(query, f"{TEMPORARY}*", self._cutoff(min(2 * DAY, self._partial_age))):
            with suppress(NotFound):
                artifact = artifacts.find(id)
                self._counts.update(
                    partials=1, bytes_freed=artifact.size if self._dry_run else artifacts.delete(artifact)
                )

    def _jobs(self) -> None:
        db, folder, position = self._daemon.db, Path(self._daemon.home.state("jobs")), 0
        query = "SELECT position, id, kind FROM jobs WHERE position > ? AND ended_at < ? ORDER BY position LIMIT 500"
        while rows := db.rows(query, position, self._cutoff(self._job_age)):
            position = rows[-1]["position"]
            for row in rows:
                self._remove(folder / row["id"])
            expired = [(row["id"],) for row in rows if row["kind"] != _KEPT_KIND]
            self._counts["jobs"] += len(expired)
            if not self._dry_run:
                with db.transaction():
                    db.run_many("DELETE FROM jobs WHERE id = ?", expired)

    def _partials(self) -> None:
        """Half-done fetches, what killed commands left, and blobs that were set aside as damaged."""
        store = self._daemon.store
        folders = list(store.incoming.iterdir())  # before the jobs are listed, so that no new job's folder is missed
        live = {job.id for job in self._daemon.jobs.live}
        for folder in folders:
            if folder.name not in live:
                with locked_if_idle(str(folder), self._age_of_unclaimed()) as idle:
                    if idle:
                        self._counts["partials"] += 1
                        self._remove(folder)
        spools = [(path, DAY) for path in Path(self._daemon.home.state_folder).glob("stdin-*")]
        for path, age in [*spools, *((path, self._partial_age) for path in store.damaged.glob("*"))]:
            with suppress(FileNotFoundError):
                if self._now - path.stat().st_ctime > age:
                    self._counts["partials"] += 1
                    self._remove(path)

    def _age_of_unclaimed(self) -> float:
        """A job that is queued, or was cut by a restart, holds no locks or pins yet. So all since its start stays."""
        starts = [job.created_at for job in self._daemon.jobs.live if job.kind not in _STORING_NOTHING]
        return max([self._partial_age, *(self._now - datetime.fromisoformat(start).timestamp() for start in starts)])

    def _blobs(self) -> None:
        store, db, age = self._daemon.store, self._daemon.db, self._age_of_unclaimed()

        def is_needed(sha256: str) -> bool:
            # A folder's large files are uploaded first, as parts.
            query = "SELECT 1 FROM uploads WHERE sha256 = ? AND (part OR state = 'open')"
            return self._daemon.artifacts.references(sha256) or bool(db.value(query, sha256))

        for sha256 in store.digests():
            self._cancel.check()
            with suppress(FileNotFoundError):
                if is_needed(sha256) or self._now - (status := os.stat(store.path(sha256))).st_ctime < age:
                    continue
                if self._dry_run or store.remove_unless(sha256, is_needed) or store.size(sha256) is None:
                    self._counts.update(blobs=1, bytes_freed=status.st_size)


def sweep_regularly(daemon: Daemon, cancel: Cancel) -> None:
    with suppress(Cancelled):
        cancel.sleep(_FIRST_SWEEP_SECONDS)
        while True:
            try:
                if freed := Collection(daemon, cancel).run()["bytes_freed"]:
                    log.info("housekeeping freed %d bytes", freed)
            except Exception as error:
                cancel.check()
                log.warning("%s", as_haul_error(error, "finish housekeeping").message)
            cancel.sleep(_SWEEP_SECONDS)
