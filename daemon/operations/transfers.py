"""Starting pushes."""

import asyncio
import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from daemon.api.call import Call
from daemon.api.fetch_request import FetchOptions, Url, plan_fetch
from daemon.api.fields import (
    DEFAULT_WAIT,
    DEVICE_OPS,
    ArtifactId,
    DeviceId,
    DevicePath,
    Globs,
    IdempotencyKey,
    LocalPath,
    Mode,
    Name,
    Request,
    Selector,
    Sha256,
    Wait,
    system_text,
)
from daemon.api.multipart import store_multipart
from daemon.api.table import operation
from daemon.api.views import JobView
from daemon.jobs.job import Job
from daemon.jobs.kinds.push import PushJob, PushParameters, PushSecrets
from devices.inventory.devices import Device
from devices.links.registry import link_type
from transfer.base.errors import Invalid
from transfer.base.units import KIB, MIB, size_from_text

MAX_TEXT = MIB


Rate = Annotated[int, Field(ge=KIB, le=1 << 50), BeforeValidator(size_from_text, json_schema_input_type=str | int)]


class Transfer(Request):
    """What the requests to push and to pull share."""

    path: DevicePath
    exclude: Globs = Field([], description="Globs to leave out of a folder.")
    delete: bool = Field(False, description="Remove what the destination folder holds and the source does not.")
    copy_links: bool = Field(False, description="Copy what a folder's symlinks lead to, not the links.")
    dry_run: bool = Field(False, description="Only report the bytes to send and the space needed.")
    limit_rate: Rate | None = Field(None, description='Bytes a second, such as "10M".')
    idempotency_key: IdempotencyKey = None
    wait: Wait = DEFAULT_WAIT

    def options(self) -> dict[str, object]:
        """As `TransferParameters` has them."""
        options = self.model_dump(include={"path", "exclude", "delete", "dry_run", "limit_rate"})
        return options | ({"copy_links": True} if self.copy_links else {})


class NewPush(Transfer, FetchOptions):
    """A request to put a file or folder on a device."""

    artifact_id: ArtifactId | None = None
    url: Url | None = None
    local_path: LocalPath | None = None
    text: Annotated[str, system_text(MAX_TEXT, allow_empty=True)] | None = Field(
        None, description="The file's content, up to 1 MiB."
    )
    mode: Mode | None = None
    name: Name | None = Field(None, description="Of a file inside `path`; default: its own.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.one_of("artifact_id", "url", "local_path", "text")
        if not self.url and (self.sha256 or self.headers or self.include):
            raise ValueError("sha256, headers and include go only with url")
        return self


class FleetPush(NewPush):
    """A request to put a file or folder on many devices."""

    devices: Selector


def _require_apart(source: str, destination: str, delete: bool) -> None:
    """On a `local:` device, a folder could be copied into itself for ever, or be deleted by its own push."""
    inner, outer = (Path(os.path.realpath(path)) for path in (source, destination))
    if os.path.isdir(source) and (inner in outer.parents or (delete and outer in inner.parents)):
        message = f"cannot copy {source} to {destination}: one lies inside the other"
        raise Invalid("overlapping_paths", message, "Choose a destination beside the source.")


async def _start_push(call: Call, devices: list[Device], body: NewPush) -> JobView:
    given = {**body.options(), "mode": body.mode, "name": body.name, "fleet": isinstance(body, FleetPush)}
    parameters, secrets, source = PushParameters.model_validate(given), PushSecrets(), "text"
    if body.local_path:
        source = parameters.local_path = await call.files.checked_path(body.local_path)
        if body.copy_links and call.caller.is_owner:
            call.use_owners_rights()  # its links may lead anywhere
        for device in devices:
            if there := link_type(device.target).workstation_path(device.target, body.path):
                await asyncio.to_thread(_require_apart, source, there, body.delete)
    elif body.artifact_id:
        call.require("artifacts:read")
        artifact = call.artifacts.find(body.artifact_id)
        source, parameters.artifact_id = artifact.name, artifact.id
    elif body.url:
        if body.delete and body.include:
            message = "`delete` with `include` would remove all that the globs leave out"
            raise Invalid("invalid_arguments", message, "Use `exclude`, or fetch first and push the artifact.")
        if body.sha256:
            call.require("artifacts:read")  # stored content with that digest is delivered without a request
        parameters.fetch, secrets.fetch = plan_fetch(call, body.url, body)
        source = parameters.fetch.url
    else:
        secrets.text = body.text
    job = Job.of(PushJob(parameters, secrets, source), body.idempotency_key)
    return await JobView.after(call.jobs.start(job, devices), body.wait)


@operation("POST", "/api/devices/{id}/push", "devices:files", toolsets=DEVICE_OPS, destructive=True)
async def push(call: Call, id: DeviceId, body: NewPush) -> JobView:
    """Put a file or folder at `path` on a device: verified, atomic, and sending only what it lacks. Give one source:
    `url`, `local_path` or `artifact_id` for anything large, `text` for a small file. A file goes into `path` if that
    is a folder or ends in /; a folder's content becomes its content. If still running, follow with get_jobs_id."""
    return await _start_push(call, [call.devices.find(id)], body)


@operation("POST", "/api/fleet/push", "devices:files", toolsets=DEVICE_OPS, destructive=True)
async def push_to_fleet(call: Call, body: FleetPush) -> JobView:
    """As post_devices_id_push, to many devices at once, with a result for each."""
    return await _start_push(call, call.devices.select(body.devices), body)


@operation(
    "POST",
    "/api/devices/{id}/files",
    "devices:files",
    form="multipart",
    instead="post_devices_id_push",
    destructive=True,
)
async def push_multipart(
    call: Call, id: DeviceId, path: DevicePath | None = None, sha256: Sha256 | None = None, wait: Wait | None = None
) -> JobView:
    """Store the form's `file` as an artifact and push it to `path`. The parameters may be form fields too."""
    device = call.devices.find(id)
    call.require("artifacts:write")
    artifact, form = await store_multipart(call, {"path": path, "sha256": sha256, "wait": wait}, needs_path=True)
    return await _start_push(
        call, [device], NewPush.model_validate({"path": form.path, "artifact_id": artifact.id, "wait": form.wait})
    )
