"""The pull job: from a device to a workstation path, or into the store."""

import os
import time

from daemon.api.views import ArtifactView
from daemon.jobs.fleet import on_devices
from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.jobs.kinds.push import transfer_result
from daemon.service.state import Daemon
from devices.inventory.devices import Device
from devices.sessions.retry import persist
from devices.sessions.session import Json
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, Entry, encode_manifest, last_part
from transfer.portable.survey import Destination
from transfer.store.artifacts import Artifact, file_entry


def _store(daemon: Daemon, root: str, entries: list[Entry], name: str, source: str) -> Artifact:
    files = {
        entry.sha256: os.path.join(root, entry.path) if entry.path else root for entry in entries if entry.kind == FILE
    }
    with daemon.store.pinned(files):
        daemon.store.adopt(files)
        return daemon.artifacts.add(name, entries, source)


def _store_listing(daemon: Daemon, entries: list[Entry], name: str, source: str) -> Artifact:
    with daemon.store.batch() as batch:
        sha256, size = batch.add([encode_manifest(entries)])
        batch.commit()
        return daemon.artifacts.add(name, [file_entry(sha256, size)], source)


@job_kind("pull")
def pull(daemon: Daemon, job: Job) -> Json:
    params, started = job.params, time.monotonic()
    local_path, dry_run = params["local_path"], params["dry_run"]
    destination = Destination(
        local_path or str(daemon.jobs.incoming(job) / "pulled"),
        params["delete"],
        params["exclude"],
        params["overwrite"],
        dry_run,
        metadata=bool(local_path),
        copy_links=params.get("copy_links", False),
        stall_seconds=daemon.config.devices.stall_seconds,
    )
    index = daemon.index if local_path else ContentIndex()

    def collect(device: Device, result: Json) -> None:
        meter = job.meter(device.name)
        entries, summary = persist(
            daemon.pool,
            device,
            lambda session: session.pull(params["path"], destination, params["limit_rate"], index, meter, job.cancel),
            meter,
            job.cancel,
            daemon.config.devices.retry_seconds,
        )
        if not local_path:
            root = summary.pop("path")
            name, source = params["name"] or last_part(params["path"], device.name), f"{device.name}:{params['path']}"
            if not dry_run:
                summary["artifact"] = ArtifactView.of(_store(daemon, root, entries, name, source)).model_dump()
            elif params.get("store_listing"):
                summary["listing"] = ArtifactView.of(_store_listing(daemon, entries, name, source)).model_dump()
        result.update(transfer_result(entries, summary, meter, started, dry_run))

    return on_devices(daemon, job, collect)
