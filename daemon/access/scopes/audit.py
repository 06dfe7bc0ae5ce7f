"""The audit trail, as one call adds to it and reads it."""

import asyncio
from typing import Literal

from daemon.access.audit import Event, RecordedEvent
from daemon.access.scopes.base import Rights, Scope
from daemon.service.state import Daemon
from transfer.store.records import DEFAULT_ORGANIZATION

DoorName = Literal["rest", "mcp", "console"]


class AuditScope(Scope):
    """Any caller adds entries, but only in their own name. An organization's admins read its entries."""

    def __init__(self, daemon: Daemon, rights: Rights, door: DoorName, peer: str) -> None:
        super().__init__(daemon, rights)
        self._door = door
        self._peer = peer

    def record(self, operation: str, target: str, outcome: str, daemon_wide: bool = False) -> None:
        """`outcome` is `ok` or an error's code. It never fails: on a full disk, the entry goes to the log.

        An entry that is `daemon_wide`, or made in no organization, is for the owner alone, who reads it in `default`.
        """
        caller = self._caller
        where = caller.organization.id if caller.organization and not daemon_wide else None
        event = Event(caller.name, caller.id, self._door, self._peer, operation, target, outcome, where)
        self._daemon.audit.record(event)

    async def newest_first(self, before: int, limit: int, who: str | None, failed_only: bool) -> list[RecordedEvent]:
        """The entries below the position `before`, or from the newest if that is 0."""
        self._caller.require_admin("reading the audit trail")
        where = self._organization_id
        daemon_wide = self._caller.is_owner and where == DEFAULT_ORGANIZATION
        read = self._daemon.audit.newest_first
        return await asyncio.to_thread(read, where, daemon_wide, before, limit, who, failed_only)
