"""Runs a job's work on each of its devices, and gathers a result for each."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from daemon.jobs.job import SUCCEEDED, Job, state_after
from daemon.jobs.machine import as_haul_error
from daemon.service.state import Daemon
from devices.inventory.devices import Device
from devices.sessions.session import Json
from transfer.base.errors import Conflict

DEFAULT_CONCURRENCY = 64
_MAX_NAMED = 5

# Fills in the device's result as it goes, so that a failure keeps what is known.
DeviceWork = Callable[[Device, Json], None]


def on_devices(
    daemon: Daemon, job: Job, work: DeviceWork, summarize: Callable[[list[Json]], Json] = lambda _: {}
) -> Json:
    """A job on one device has that device's result. A fleet's has `devices`, and fails if any of them did."""
    if not job.params.get("fleet"):
        result: Json = {}
        try:
            work(daemon.inventory.find(next(iter(job.devices))), result)
        finally:
            job.result = result or None
        return result

    def attempt(device_id: str) -> Json:
        name = job.devices[device_id]
        result: Json = {"device": name, "state": SUCCEEDED, "error": None}
        try:
            job.cancel.check()
            work(daemon.inventory.find(device_id), result)
        except Exception as caught:
            error = as_haul_error(caught, f"finish the {job.kind}")
            result.update(state=state_after(error), error=error.describe())
            # The device may have finished the work without this daemon's hearing of it.
            result["lost_contact"] = bool(job.resumes or (name in job.meters and job.meters[name].note))
        job.device_states[name] = result["state"]
        job.notify()
        return result

    with ThreadPoolExecutor(job.params.get("concurrency", DEFAULT_CONCURRENCY)) as threads:
        results = list(threads.map(attempt, job.devices))
    job.result = {**summarize(results), "devices": results}
    failed = [result["device"] for result in results if result["error"]]
    if failed:
        job.cancel.check()
        names = ", ".join(failed[:_MAX_NAMED]) + (", ..." if len(failed) > _MAX_NAMED else "")
        raise Conflict(
            "devices_failed",
            f"failed on {len(failed)} of {len(results)} devices: {names}",
            "Each device's result has its own error.",
        )
    return job.result
