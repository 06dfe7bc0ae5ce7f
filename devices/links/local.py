"""The `local:` link: the workstation as its own device. `local:DIR` makes DIR the device's home."""

import os

from devices.links.pipe import ProcessPipe
from transfer.portable.errors import Invalid

PREFIX = "local:"


def open_local(target: str) -> ProcessPipe:
    home = os.path.expanduser(target.removeprefix(PREFIX) or "~")
    if not (os.path.isabs(home) and os.path.isdir(home)):
        raise Invalid(
            "invalid_target", f"{home} is not the absolute path of a folder", "Use `local:` or `local:/some/folder`."
        )
    return ProcessPipe(["/bin/sh"], {**os.environ, "HOME": home})
