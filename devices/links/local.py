"""The `local:` link: the workstation as its own device. `local:DIR` makes DIR the device's home."""

import os
import re

from devices.inventory.devices import Device
from devices.links.pipe import ProcessPipe
from transfer.base.errors import Invalid

PREFIX = "local:"


def _home(target: str) -> str:
    return os.path.expanduser(target.removeprefix(PREFIX) or "~")


def workstation_path(device: Device, path: str) -> str | None:
    """Where a path of the device is, if the device is the workstation."""
    return (
        os.path.join(_home(device.target), re.sub(r"^~(/|$)", "", path)) if device.target.startswith(PREFIX) else None
    )


def open_local(target: str) -> ProcessPipe:
    home = _home(target)
    if not (os.path.isabs(home) and os.path.isdir(home)):
        raise Invalid(
            "invalid_target", f"{home} is not the absolute path of a folder", "Use `local:` or `local:/some/folder`."
        )
    return ProcessPipe(["/bin/sh"], {**os.environ, "HOME": home})
