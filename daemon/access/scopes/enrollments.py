"""Enrolling devices, and taking the calls of their agents."""

import asyncio
from contextlib import AbstractContextManager

from daemon.access.scopes.base import Scope
from devices.agent.enrollment import BAD_TOKEN, Invitation
from devices.inventory.devices import Device
from devices.links.switchboard import AgentPipe
from transfer.base.errors import NotFound


class EnrollmentScope(Scope):
    """Enrolment tokens and agents. An agent has no key: its token or credential is what gives it its one device."""

    def invite(self, name: str, labels: dict[str, str], seconds: float) -> tuple[str, str]:
        """A token and when it expires. It replaces any earlier token for that name."""
        return self._daemon.enrollments.invite(self._organization_id, name, labels, seconds)

    def find(self, token: str) -> Invitation:
        """What the token stands for, without using it up. An unknown, used or expired one is refused.

        So is another organization's, unless the caller is a device, which has nothing but the token.
        """
        invitation, organization = self._daemon.enrollments.invitation(token), self._caller.organization
        if invitation and (not organization or organization.id == invitation.organization_id):
            return invitation
        raise NotFound(*BAD_TOKEN)

    async def redeem(self, token: str) -> tuple[Device, str]:
        """Uses the token up, for its device and a new credential. An earlier agent of that device is cut off."""
        device, credential = await asyncio.to_thread(self._daemon.enrollments.redeem, token)
        self._daemon.pool.connector.agents.hang_up(device.id)
        return device, credential

    def authenticate(self, credential: str) -> Device:
        """The device whose agent has this credential."""
        return self._daemon.enrollments.authenticate(credential)

    def answering(self, device: Device, python: str) -> AbstractContextManager[AgentPipe]:
        """The pipe for an agent's call. From here on, removing the device or enrolling it again ends the call."""
        return self._daemon.pool.connector.agents.answering(device.id, python)

    async def attend(self, device: Device, pipe: AgentPipe) -> None:
        """Starts a session on the pipe, once the device's last one has ended. Returns when the call is over."""
        # A write to a silent agent never returns, so the end of the stream cannot be relied on.
        over = asyncio.wrap_future(self._daemon.pool.attend(device, pipe))
        stopping = asyncio.create_task(self._daemon.stop_requested.wait())
        try:
            await asyncio.wait((over, stopping), return_when=asyncio.FIRST_COMPLETED)
        finally:
            over.cancel()
            stopping.cancel()
