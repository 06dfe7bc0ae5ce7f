"""Turns a device's record into a session, over whichever link its target names."""

import os
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from devices.helper_session import HelperSession
from devices.inventory import Device
from devices.links import agent, local
from devices.links.handshake import start_helper
from devices.links.pipe import Pipe
from devices.links.sharing import SharedConnection
from devices.links.ssh import Ssh
from devices.session import Session
from devices.shell.link import Link
from devices.shell.session import ShellSession
from transfer.portable.cancel import Cancel
from transfer.portable.errors import Conflict


@dataclass
class Connector:
    connect_seconds: float = 20
    stall_seconds: float = 30
    agent_socket: str | None = field(default_factory=lambda: os.environ.get("SSH_AUTH_SOCK"))
    agents: agent.Switchboard = field(default_factory=agent.Switchboard)

    def ssh(self, device: Device) -> Ssh:
        return Ssh(device.target, device.ssh_config, device.identity, self.agent_socket)

    def connect(self, device: Device, cancel: Cancel) -> Session:
        if device.target.startswith(local.PREFIX):
            return self._require_helper(local.open_local(device.target), cancel, sys.executable)
        if device.target == agent.TARGET:
            pipe = self.agents.take(device.id, self.connect_seconds, cancel)
            return self._require_helper(pipe, cancel, pipe.python)
        ssh = self.ssh(device)
        flags = ssh.session_flags(prefer_aes=device.facts.get("has_aes") is not False)
        return self._helper(ssh.open(flags), cancel) or self._shell(ssh, flags, device, cancel)

    def _helper(self, pipe: Pipe, cancel: Cancel, *pythons: str) -> Session | None:
        with ExitStack() as unless_started:
            unless_started.callback(pipe.close, force=True)
            if not start_helper(pipe, self.stall_seconds, self.connect_seconds, cancel, pythons):
                return None
            unless_started.pop_all()
        return HelperSession(pipe, self.stall_seconds)

    def _require_helper(self, pipe: Pipe, cancel: Cancel, *pythons: str) -> Session:
        session = self._helper(pipe, cancel, *pythons)
        if not session:
            raise Conflict("no_python", "it has no whole Python 3.8 or later", "Install python3 there.")
        return session

    def _shell(self, ssh: Ssh, flags: list[str], device: Device, cancel: Cancel) -> Session:
        with ExitStack() as unless_started:
            connection = unless_started.enter_context(closing(SharedConnection(ssh, flags, self.stall_seconds)))
            session = ShellSession(
                Link(connection, self.connect_seconds, self.stall_seconds, cancel), device.id, cancel
            )
            unless_started.pop_all()
        return session
