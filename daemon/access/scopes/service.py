"""The daemon itself, as operations see it."""

import asyncio

from daemon.access.scopes.base import Scope
from daemon.api.door import DoorStatus
from daemon.config.home import Home
from daemon.config.settings import Config


class ServiceScope(Scope):
    """The daemon's settings, paths and network door, to look at. Only the owner may stop it or measure its store."""

    @property
    def config(self) -> Config:
        return self._daemon.config

    @property
    def home(self) -> Home:
        return self._daemon.home

    @property
    def started_at(self) -> str:
        return self._daemon.started_at

    @property
    def door(self) -> DoorStatus:
        return self._daemon.door.status

    async def stored_bytes(self) -> int:
        """What counts against the quota."""
        self._caller.require_owner("measuring the store")
        return await asyncio.to_thread(self._daemon.store.used)

    def request_stop(self) -> None:
        """Begins an orderly stop, and returns at once."""
        self._caller.require_owner("stopping the daemon")
        self._daemon.stop_requested.set()
