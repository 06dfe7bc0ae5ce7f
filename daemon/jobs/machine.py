"""Stores jobs, runs each in a thread of its own, and starts the unfinished ones again after a restart.

Every change of a job's state happens in this file, on the event loop.
"""

import asyncio
import hashlib
import json
import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from daemon.jobs.job import CANCELLED, QUEUED, RUNNING, SUCCEEDED, Job, state_after
from devices.sessions.session import Json
from transfer.base.cancel import cancelled
from transfer.base.errors import Conflict, HaulError, Interrupted, TooLarge, explain
from transfer.portable.disk import remove_tree
from transfer.store.database import Database, is_out_of_space
from transfer.store.records import find_by_prefix, storable, timestamp

MAX_RUNNING = 256
MAX_QUEUED = 10_000
MAX_RESUMES = 20

log = logging.getLogger(__name__)


def as_haul_error(error: Exception, doing: str) -> HaulError:
    if isinstance(error, HaulError):
        return error
    if isinstance(error, OSError):
        return explain(doing, error)
    if is_out_of_space(error):
        return TooLarge(
            "no_space",
            f"cannot {doing}: the daemon cannot write its database ({error})",
            "Free some space on the workstation.",
        )
    log.error("cannot %s", doing, exc_info=error)
    return HaulError(
        "internal_error",
        f"cannot {doing}: {type(error).__name__}",
        "This is a fault in haul; the daemon's log has the details.",
    )


class Jobs:
    """`work` does a job and returns its result. If it cannot run again, it raises Interrupted once `resumes` is set."""

    def __init__(self, db: Database, folder: Path, incoming: Path, work: Callable[[Job], Json]) -> None:
        self._db = db
        self._folder = folder
        self._incoming = incoming
        self._work = work
        self._loop = asyncio.get_running_loop()
        self._live: dict[str, Job] = {}
        self._queue: deque[Job] = deque()
        self._threads: dict[str, threading.Thread] = {}
        self._closing = False

    @property
    def live(self) -> list[Job]:
        return list(self._live.values())

    def incoming(self, job: Job) -> Path:
        """A folder on the store's file system that lasts through restarts, and goes when the job ends."""
        return self._incoming / job.id

    def resume(self) -> None:
        for row in self._db.rows("SELECT * FROM jobs WHERE state IN (?, ?) ORDER BY position", QUEUED, RUNNING):
            job = Job.from_row(row)
            job.resumes += 1
            if job.resumes > MAX_RESUMES:
                self._end(
                    job,
                    Interrupted(
                        "interrupted", f"the daemon stopped {MAX_RESUMES} times during this job", "Start it again."
                    ),
                )
            else:
                self._enqueue(job)

    def start(self, job: Job) -> Job:
        """With an idempotency key that was used before, returns the earlier job instead."""
        job.summary = storable(job.summary)
        if job.idempotency_key:
            request = json.dumps([job.kind, job.devices, job.params, job.private], sort_keys=True)
            job.fingerprint = hashlib.sha256(request.encode()).hexdigest()
            query = "SELECT id FROM jobs WHERE started_by = ? AND idempotency_key = ?"
            if earlier_id := self._db.value(query, job.started_by, job.idempotency_key):
                earlier = self.find(earlier_id)
                if earlier.fingerprint != job.fingerprint:
                    message = f"the idempotency key was used for another request (job {earlier.id})"
                    raise Conflict("idempotency_key_reused", message, "Use a new key for a new request.")
                return earlier
        if len(self._queue) >= MAX_QUEUED:
            raise TooLarge(
                "too_many_jobs", f"{MAX_QUEUED:,} jobs are waiting already", "Wait for some, or cancel them."
            )
        self._db.insert("jobs", **job.to_row())
        self._enqueue(job)
        return job

    def save_checkpoint(self, job: Job) -> None:
        """For the work to call, from any thread, before a step that must not be repeated."""
        with self._db.transaction():
            self._db.update("jobs", job.id, checkpoint=json.dumps(dict(job.checkpoint)))

    def find(self, reference: str) -> Job:
        return self._live.get(reference) or self._current(
            find_by_prefix(self._db, "jobs", reference, "`haul jobs list` (get_jobs) shows the jobs.")
        )

    def newest_first(self, before: int | None = None) -> Iterator[tuple[int, Job]]:
        """Each job with its position, from which a later page can go on."""
        position = before or 1 << 62
        while rows := self._db.rows("SELECT * FROM jobs WHERE position < ? ORDER BY position DESC LIMIT 100", position):
            for row in rows:
                position = row["position"]
                yield position, self._current(row)

    def exists(self, id: str, kind: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM jobs WHERE id = ? AND kind = ?", storable(id), kind))

    def ended_before(self, moment: str) -> Iterator[dict[str, str]]:
        """The kinds by id of the jobs that had ended by then, oldest first, a few hundred at a time."""
        position = 0
        query = "SELECT position, id, kind FROM jobs WHERE position > ? AND ended_at < ? ORDER BY position LIMIT 500"
        while rows := self._db.rows(query, position, moment):
            position = rows[-1]["position"]
            yield {row["id"]: row["kind"] for row in rows}

    def forget(self, ids: list[str]) -> None:
        """Removes the records of ended jobs, even on a full disk."""
        query = f"DELETE FROM jobs WHERE id IN ({', '.join('?' * len(ids))})"
        self._db.even_if_full(lambda: self._db.run(query, *ids))

    def cancel(self, job: Job) -> None:
        if job in self._queue:
            self._queue.remove(job)
            self._end(job, cancelled())
        job.cancel.set()

    def pause(self) -> None:
        """Tell all work to stop where it is, to be continued by the next daemon."""
        self._closing = True
        for job in self.live:
            if not job.cancel.is_set:
                job.pausing = True
                job.cancel.set()
            job.wake()

    async def drain(self, seconds: float) -> None:
        deadline = self._loop.time() + seconds
        while self._threads and self._loop.time() < deadline:
            await asyncio.sleep(0.01)

    def _current(self, row: sqlite3.Row) -> Job:
        job = self._live.get(row["id"]) or Job.from_row(row)
        job.folder = self._folder / job.id
        return job

    def _enqueue(self, job: Job) -> None:
        job.state = QUEUED
        job.folder = self._folder / job.id
        job.notify = lambda: self._loop.call_soon_threadsafe(job.wake)
        self._live[job.id] = job
        self._queue.append(job)
        self._start_next()

    def _start_next(self) -> None:
        while len(self._threads) < MAX_RUNNING and not self._closing and (job := self._next_ready()):
            self._queue.remove(job)
            job.state = RUNNING
            self._save(job)
            self._threads[job.id] = threading.Thread(target=self._run, args=[job], name=f"job-{job.id}", daemon=True)
            self._threads[job.id].start()

    def _next_ready(self) -> Job | None:
        taken = {self._live[id].needs_alone for id in self._threads} - {None}
        return next((job for job in self._queue if job.needs_alone not in taken), None)

    def _run(self, job: Job) -> None:
        error = None
        try:
            job.result = self._work(job)
        except Exception as caught:
            error = as_haul_error(caught, f"finish the {job.kind}")
        try:
            if not (error and job.pausing):
                remove_tree(self.incoming(job))
        finally:
            with suppress(RuntimeError):  # the loop has closed, because the drain ran out of time
                self._loop.call_soon_threadsafe(self._finished, job, error)

    def _finished(self, job: Job, error: HaulError | None) -> None:
        del self._threads[job.id]
        if not (error and job.pausing):
            self._end(job, error)
        self._start_next()

    def _end(self, job: Job, error: HaulError | None) -> None:
        job.state = SUCCEEDED if not error else CANCELLED if job.cancel.is_set else state_after(error)
        job.error = error.describe() if error else None
        job.progress = job.read_progress()
        job.ended_at = timestamp()
        job.private = {}
        if self._save(job):
            self._live.pop(job.id, None)
        log.info("%s %s %s%s", job.kind, job.id, job.state, f" ({error.code})" if error else "")
        job.wake()

    def _save(self, job: Job) -> bool:
        """On a full disk the job stays in memory, where its viewers still find it."""
        try:
            self._db.update("jobs", **job.to_row())
        except sqlite3.Error as error:
            log.warning("cannot record job %s: %s", job.id, error)
            return False
        return True
