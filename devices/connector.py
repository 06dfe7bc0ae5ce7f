"""Turns a device's record into a session, over whichever link its target names."""

import os
import sys
from dataclasses import dataclass, field

from devices.helper_session import HelperSession
from devices.inventory import Device
from devices.links import local
from devices.links.handshake import start_helper
from devices.links.pipe import Pipe
from devices.links.ssh import Ssh
from devices.session import Session
from transfer.portable.cancel import Cancel
from transfer.portable.errors import Conflict


@dataclass
class Connector:
    connect_seconds: float = 20
    stall_seconds: float = 30
    agent_socket: str | None = field(default_factory=lambda: os.environ.get("SSH_AUTH_SOCK"))

    def ssh(self, device: Device) -> Ssh:
        return Ssh(device.target, device.ssh_config, device.identity, self.agent_socket)

    def connect(self, device: Device, cancel: Cancel) -> Session:
        pipe: Pipe
        pythons: tuple[str, ...] = ()
        if device.target.startswith(local.PREFIX):
            pipe, pythons = local.open_local(device.target), (sys.executable,)
        else:
            pipe = self.ssh(device).open(prefer_aes=device.facts.get("has_aes") is not False)
        try:
            if not start_helper(pipe, self.stall_seconds, self.connect_seconds, cancel, pythons):
                raise Conflict("no_python", "it has no Python 3.8 or later", "Install python3 there.")
            return HelperSession(pipe, self.stall_seconds)
        except BaseException:
            pipe.close(force=True)
            raise
