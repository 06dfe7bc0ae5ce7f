"""The gc and verify jobs."""

from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.service.housekeeping import Collection
from daemon.service.state import Daemon
from devices.sessions.session import Json
from transfer.base.errors import Conflict
from transfer.store.integrity import blob_is_intact

_MAX_LISTED = 1000


@job_kind("gc")
def collect(daemon: Daemon, job: Job) -> Json:
    return Collection(daemon, job.cancel, job.params["older_than_days"], job.params["dry_run"]).run()


@job_kind("verify")
def verify(daemon: Daemon, job: Job) -> Json:
    store, artifacts, meter = daemon.store, daemon.artifacts, job.meter()
    daemon.db.require_sound()

    def advance(count: int) -> None:
        job.cancel.check()
        meter.advance(count)

    meter.total, blobs, damaged = store.used(), 0, {}
    for sha256 in artifacts.digests():
        blobs += 1
        if not blob_is_intact(store, sha256, advance):
            damaged.update({artifact.id: artifact.name for artifact in artifacts.using(sha256)})
    listed = [{"id": id, "name": name} for id, name in list(damaged.items())[:_MAX_LISTED]]
    job.result = {"blobs": blobs, "bytes": meter.done, "damaged_count": len(damaged), "damaged": listed}
    if damaged:
        message = f"{len(damaged)} damaged artifact{'s' * (len(damaged) > 1)}"
        raise Conflict("damaged_artifact", message, "Upload, fetch or pull the same content again, or delete them.")
    return job.result
