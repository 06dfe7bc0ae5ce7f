"""Adding, listing, changing and removing devices."""

import os
import re
from dataclasses import replace
from typing import Annotated, Literal, TypeVar

import aiofiles.os
from pydantic import AfterValidator, BaseModel, Field

from daemon.api.call import Call
from daemon.api.fields import BOTH_TOOLSETS, Cursor, DeviceId, Page, Path, Request, Selector, page_limit
from daemon.api.paging import page_of
from daemon.api.table import operation
from daemon.api.views import Error, ReservationView
from devices.inventory.devices import Device
from devices.inventory.selector import ALL
from devices.links.registry import link_type
from devices.sessions.pool import ONLINE
from transfer.base.errors import NotFound
from transfer.store.records import timestamp

_WORD = re.compile(r"\w[\w.-]{0,62}")


def _device_name(name: str) -> str:
    if not _WORD.fullmatch(name) or name == ALL:
        raise ValueError("a device name is up to 63 letters, digits, `.`, `_` and `-`, and is not `all`")
    return name


def _labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        if not _WORD.fullmatch(key) or len(value) > 200 or "," in value or not value.isprintable():
            raise ValueError(
                "a label's key is letters, digits, `.`, `_` and `-`; its value is up to 200 characters, without commas"
            )
    return {key: value.strip() for key, value in labels.items()}


DeviceName = Annotated[str, AfterValidator(_device_name)]
Labels = Annotated[dict[str, str], Field(max_length=64, description="For selecting devices."), AfterValidator(_labels)]
Target = Annotated[
    str, Field(min_length=1, max_length=1024, description="An SSH alias, user@host, ssh://user@host:port, or local:.")
]


class DeviceSummary(BaseModel):
    """A device, as lists show it."""

    id: str
    name: str
    status: Literal["online", "offline", "unknown"]
    labels: dict[str, str]
    os: str | None = None
    arch: str | None = None
    model: str | None = None
    target: str
    last_seen: str | None
    reservation: ReservationView | None


class DeviceView(DeviceSummary):
    """A device, with all that is known of it."""

    distribution: str | None = None
    kernel: str | None = None
    hostname: str | None = None
    cores: int | None = None
    memory_bytes: int | None = None
    home: str | None = None
    lacks: list[str] = Field([], description="Features that this device goes without.")
    problem: Error | None = Field(description="Why it is offline.")
    ssh_config: str | None
    identity: str | None
    created_at: str


View = TypeVar("View", bound=DeviceSummary)


def _view(call: Call, device: Device, shape: type[View]) -> View:
    status, problem = call.devices.status(device), call.devices.problem(device)
    is_online, held = status == ONLINE, call.reservations.of(device)
    return shape.model_validate(
        {
            **device.facts,
            **vars(device),
            "status": status,
            "reservation": held and ReservationView.of(held, call.reservations.is_mine(held)),
            "last_seen": timestamp() if is_online else device.last_seen,
            "problem": problem.describe() if problem and not is_online else None,
        }
    )


class LinkSettings(Request):
    """How to connect to a device that is being added or changed."""

    ssh_config: Path | None = Field(None, description="An SSH config file to use instead of the user's.")
    identity: Path | None = Field(None, description="A private key file.")
    host_key: str | None = Field(
        None, max_length=200, description="The fingerprint (SHA256:...) of a host key that a person has confirmed."
    )
    check: bool = Field(True, description="Connect first, and change nothing if that fails. Default true.")


class NewDevice(LinkSettings):
    """A request to add a device."""

    name: DeviceName
    target: Target
    labels: Labels = {}


class DeviceChange(LinkSettings):
    """A request to change a device. What is left out stays."""

    name: DeviceName | None = None
    target: Target | None = None
    labels: Labels | None = None


async def _workstation_file(path: str) -> str:
    path = os.path.expanduser(path)
    if not (os.path.isabs(path) and await aiofiles.os.path.exists(path)):
        raise NotFound("no_such_path", f"there is no file {path!r} on the workstation", "Give its absolute path.")
    return path


async def _save(
    call: Call, device: Device, body: NewDevice | DeviceChange, earlier: Device | None = None
) -> DeviceView:
    link = link_type(device.target)
    files = {name: path for name in ("ssh_config", "identity") if (path := getattr(body, name))}
    # Each of these can run code on the workstation, and a new target would inherit the owner's options.
    if files or (body.target and (link.owner_only or device.ssh_config or device.identity)):
        call.caller.require_owner("adding a local: device or setting SSH options")
    found = {name: await _workstation_file(path) for name, path in files.items()}
    device = replace(
        device, ssh_config=found.get("ssh_config", device.ssh_config), identity=found.get("identity", device.identity)
    )
    stays_agent = earlier and earlier.target == device.target and link.calls_in
    new_link = bool(files or body.host_key or (body.target and not stays_agent))
    if earlier and new_link:
        call.reservations.require_open(earlier)
    device = await call.devices.save(device, earlier, new_link=new_link, host_key=body.host_key, check=body.check)
    return _view(call, device, DeviceView)


@operation("GET", "/api/devices", "devices:read", toolsets=BOTH_TOOLSETS)
async def list_devices(
    call: Call,
    selector: Selector | None = None,
    status: Literal["online", "offline", "unknown"] | None = None,
    cursor: Cursor = None,
    limit: Annotated[int, page_limit(40)] = 40,
) -> Page[DeviceSummary]:
    """List the devices with their status, labels and architecture, at once from known state. Start here."""
    chosen = call.devices.all() if selector is None else call.devices.select(selector)
    devices = [device for device in chosen if status in (None, call.devices.status(device))]
    listed, next_cursor = page_of(devices, cursor, limit)
    return Page(items=[_view(call, device, DeviceSummary) for device in listed], next_cursor=next_cursor)


@operation("POST", "/api/devices", "devices:write")
async def add_device(call: Call, body: NewDevice) -> DeviceView:
    """Add a device that ssh can reach with a key; nothing needs installing there. An unknown host key is refused
    with its fingerprint: have a person confirm that, then call again with `host_key`."""
    return await _save(call, Device(body.name, body.target.strip(), body.labels), body)


@operation("GET", "/api/devices/{id}", "devices:read", toolsets=BOTH_TOOLSETS)
async def get_device(call: Call, id: DeviceId) -> DeviceView:
    """Show a device's system, cores and memory, and why it is offline. For live load, use get_devices_id_health."""
    return _view(call, call.devices.find(id), DeviceView)


@operation("PUT", "/api/devices/{id}", "devices:write", destructive=True)
async def change_device(call: Call, id: DeviceId, body: DeviceChange) -> DeviceView:
    """Change a device's name, target or labels. What is left out stays; `labels` replaces all of them. Its present
    `target` makes it connect anew, which gives an unknown host key's fingerprint; `host_key` confirms that."""
    device = call.devices.find(id)
    if body.name not in (None, device.name):
        call.devices.require_renamable(device)
    labels = device.labels if body.labels is None else body.labels
    return await _save(
        call,
        replace(device, name=body.name or device.name, target=(body.target or device.target).strip(), labels=labels),
        body,
        earlier=device,
    )


@operation("DELETE", "/api/devices/{id}", "devices:write", destructive=True)
async def remove_device(call: Call, id: DeviceId) -> DeviceView:
    """Forget a device, and cancel the jobs that run on it alone. Its files stay; an agent's credential is revoked."""
    device = call.devices.find(id)
    removed = _view(call, device, DeviceView)
    call.reservations.require_open(device)
    await call.devices.remove(device)
    return removed
