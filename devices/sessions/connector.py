"""Turns a device's record into a session, over whichever link its target names."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from devices.inventory.devices import Device
from devices.links import agent, local
from devices.links.handshake import HELPER_FAILED, start_helper
from devices.links.pipe import Pipe
from devices.links.sharing import SharedConnection
from devices.links.ssh import Ssh
from devices.sessions.helper import HelperSession
from devices.sessions.session import Session
from devices.sessions.shell.link import Link
from devices.sessions.shell.session import ShellSession
from transfer.base.cancel import Cancel
from transfer.base.errors import Conflict, Unreachable

# A link that drops while the helper starts looks like a Python that crashes, but seldom does so twice running.
_HELPER_TRIES = 2

log = logging.getLogger(__name__)


@dataclass
class Connector:
    """The settings and the agents' calls that links are made from."""

    connect_seconds: float = 20
    stall_seconds: float = 30
    agent_socket: str | None = field(default_factory=lambda: os.environ.get("SSH_AUTH_SOCK"))
    agents: agent.Switchboard = field(default_factory=agent.Switchboard)

    def ssh(self, device: Device) -> Ssh:
        return Ssh(device.target, device.ssh_config, device.identity, self.agent_socket)

    def sessions(self, device: Device, cancel: Cancel) -> Iterator[Session]:
        """The best session first. The caller takes the next only if the one before could not run a command."""
        if device.target.startswith(local.PREFIX):
            yield self._require_helper(local.open_local(device.target), cancel, sys.executable)
        elif device.target == agent.TARGET:
            pipe = self.agents.take(device.id, self.connect_seconds, cancel)
            yield self._require_helper(pipe, cancel, pipe.python)
        else:
            yield from self._ssh_sessions(device, cancel)

    def _ssh_sessions(self, device: Device, cancel: Cancel) -> Iterator[Session]:
        ssh = self.ssh(device)
        flags = ssh.session_flags(prefer_aes=device.facts.get("has_aes") is not False)
        for _ in range(_HELPER_TRIES):
            try:
                session = self._helper(ssh.open(flags), cancel)
            except Unreachable as error:
                if error.code != HELPER_FAILED:
                    raise
                log.warning("%s: %r", device.name, error.message)
                continue
            if not session:
                break
            yield session
        yield self._shell(ssh, flags, device, cancel)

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
            link = Link(connection, self.connect_seconds, self.stall_seconds, cancel)
            try:
                session = ShellSession(link, device.id, cancel)
            except Unreachable as error:  # a shell that took over may run scripts, but gets no channel's command
                raise connection.pipe.takeover() or error from None
            unless_started.pop_all()
        return session
