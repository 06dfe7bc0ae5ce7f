"""The audit trail, as one call adds to it and reads it."""

import asyncio
from typing import Literal

from daemon.access.audit import Event, RecordedEvent
from daemon.access.scopes.base import Rights, Scope
from daemon.service.state import Daemon


class AuditScope(Scope):
    """Any caller adds entries, but only in their own name. Only the owner reads them."""

    def __init__(self, daemon: Daemon, rights: Rights, door: Literal["rest", "mcp"], peer: str) -> None:
        super().__init__(daemon, rights)
        self._door = door
        self._peer = peer

    def record(self, operation: str, target: str, outcome: str) -> None:
        """`outcome` is `ok` or an error's code. It never fails: on a full disk, the entry goes to the log."""
        caller = self._caller
        self._daemon.audit.record(Event(caller.name, caller.id, self._door, self._peer, operation, target, outcome))

    async def newest_first(self, before: int, limit: int, who: str | None, failed_only: bool) -> list[RecordedEvent]:
        """The entries below the position `before`, or from the newest if that is 0."""
        self._caller.require_owner("reading the audit trail")
        return await asyncio.to_thread(self._daemon.audit.newest_first, before, limit, who, failed_only)
