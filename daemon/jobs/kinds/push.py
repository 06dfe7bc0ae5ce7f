"""The push job: one source, read once, to one device or many."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from daemon.jobs.fleet import on_devices
from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.jobs.kinds.fetch import fetch_artifact, fetch_result
from daemon.jobs.local_source import read_local_source
from daemon.service.state import Daemon
from devices.inventory.devices import Device
from devices.sessions.retry import persist
from devices.sessions.session import Json, Meter
from transfer.base.errors import HaulError, Interrupted
from transfer.portable.exclusions import Exclusions
from transfer.portable.listing import FILE, Entry, last_part, listing_digest, total_size
from transfer.portable.survey import Destination
from transfer.portable.tree import Tree
from transfer.store.artifacts import Artifact, file_entry
from transfer.store.chunking import ChunkingCatalog


def transfer_result(entries: list[Entry], summary: Json, meter: Meter, started: float, dry_run: bool) -> Json:
    files = [entry for entry in entries if entry.kind == FILE]
    meter.done = meter.total = size = total_size(entries)
    return {
        "sha256": listing_digest(entries) if all(entry.sha256 for entry in files) else None,
        "kind": entries[0].kind,
        "size": size,
        "files": len(files),
        "bytes_sent": meter.wire_bytes,
        "seconds": round(time.monotonic() - started, 3),
        "dry_run": dry_run,
        **summary,
    }


@contextmanager
def _source(daemon: Daemon, job: Job, fetched: Artifact | None) -> Iterator[Tree]:
    params = job.params
    if params.get("local_path"):
        yield read_local_source(daemon, job, params["local_path"])
    elif fetched or params.get("artifact_id"):
        with daemon.artifacts.opened(fetched or daemon.artifacts.find(params["artifact_id"])) as tree:
            yield tree.without(Exclusions(params["exclude"]))
    elif "text" in job.private:
        data = job.private["text"].encode("utf-8", "surrogateescape")
        path = daemon.jobs.incoming(job) / "text"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        tree = Tree("")
        tree.add(file_entry(hashlib.sha256(data).hexdigest(), len(data)), str(path))
        yield tree
    else:
        raise Interrupted(
            "interrupted", "the daemon stopped during the push, and does not store the text", "Push it again."
        )


@contextmanager
def _honest_about_doubt(meter: Meter, device: Device) -> Iterator[None]:
    """Any other failure of a push means that the destination is as it was."""
    try:
        yield
    except HaulError as error:
        if not meter.may_have_committed:
            raise
        message = f"{device.name} had all the files and may have put them in place, but never said so: {error.message}"
        raise Interrupted("outcome_unknown", message, "Push again: that finishes it, or finds it done.") from error


@job_kind("push")
def push(daemon: Daemon, job: Job) -> Json:
    fetched = fetch_artifact(daemon, job) if "fetch" in job.params else None
    about_fetch = fetch_result(job, fetched) if fetched else {}
    params, started = job.params, time.monotonic()
    keep_mode = "text" in job.private and params["mode"] is None
    destination = Destination(
        params["path"],
        params["delete"],
        params["exclude"],
        dry_run=params["dry_run"],
        keep_mode=keep_mode,
        stall_seconds=daemon.config.devices.stall_seconds,
    )
    with (
        _source(daemon, job, fetched) as tree,
        closing(ChunkingCatalog(tree, daemon.index, daemon.chunks, job.cancel)) as catalog,
    ):
        tree.name = last_part(params["name"] or "", tree.name)
        if params["mode"] is not None and tree.entries[0].kind == FILE:
            tree.entries[0] = tree.entries[0]._replace(mode=params["mode"])
        size = total_size(tree.entries)
        for name in job.devices.values():
            job.meter(name).total = size

        def deliver(device: Device, result: Json) -> None:
            meter = job.meter(job.devices[device.id])
            with _honest_about_doubt(meter, device):
                summary = persist(
                    daemon.pool,
                    device,
                    lambda session: session.push(catalog, destination, params["limit_rate"], meter),
                    meter,
                    job.cancel,
                    daemon.config.devices.retry_seconds,
                )
            result.update(transfer_result(tree.entries, summary, meter, started, params["dry_run"]))
            if fetched and not params["fleet"]:
                result.update(about_fetch, warnings=about_fetch["warnings"] + result["warnings"])

        def summarize(results: list[Json]) -> Json:
            return {
                "sha256": next((result["sha256"] for result in results if "sha256" in result), None),
                "size": size,
                "bytes_sent": sum(meter.wire_bytes for name, meter in job.meters.items() if name),
                **about_fetch,
            }

        return on_devices(daemon, job, deliver, summarize)
