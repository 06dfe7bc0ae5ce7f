"""Starting pulls."""

import asyncio

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from daemon.api.call import Call
from daemon.api.fields import (
    DEVICE_OPS,
    DeviceId,
    LocalPath,
    Name,
)
from daemon.api.table import operation
from daemon.api.views import JobView
from daemon.jobs.job import Job
from daemon.jobs.kinds.pull import PullJob, PullParameters
from daemon.operations import transfers
from daemon.operations.transfers import Transfer, _require_apart
from devices.links.registry import link_type
from transfer.base.errors import Invalid


class NewPull(Transfer):
    """A request to bring a file or folder from a device."""

    local_path: LocalPath | None = None
    overwrite: bool | None = Field(None, description="Replace files at local_path. Default false for an API key.")
    name: Name | None = Field(None, description="Of the artifact.")
    # For a client that writes the files itself: a dry run stores the listing, as the artifact `listing`.
    store_listing: SkipJsonSchema[bool] = False


async def pull(call: Call, id: DeviceId, body: NewPull) -> JobView:
    """Bring a file or folder from a device to `local_path` on the workstation, or without that into an artifact that
    get_artifacts_id_read can read. To look at a log, get_devices_id_files_read is quicker."""
    device = call.devices.find(id)
    local_path = await call.files.checked_path(body.local_path) if body.local_path else None
    if not local_path:
        call.require("artifacts:write")
    elif there := link_type(device.target).workstation_path(device.target, body.path):
        await asyncio.to_thread(_require_apart, there, local_path, body.delete)
    overwrite = not local_path or (call.caller.is_owner if body.overwrite is None else body.overwrite)
    if body.delete and not overwrite:
        raise Invalid("invalid_arguments", "`delete` removes workstation files", "Pass overwrite=true with it.")
    given = {**body.options(), "local_path": local_path, "overwrite": overwrite, "name": body.name}
    given |= {"store_listing": True} if body.store_listing else {}
    job = Job.of(PullJob(PullParameters.model_validate(given)), body.idempotency_key)
    return await JobView.after(call.jobs.start(job, [device]), body.wait)


if not hasattr(transfers, "pull"):
    operation("POST", "/api/devices/{id}/pull", "devices:files", toolsets=DEVICE_OPS, destructive=True)(pull)
