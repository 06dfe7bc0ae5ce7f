"""The keys that the caller manages."""

import asyncio
from collections.abc import Iterable

from daemon.access.keys import ApiKeys, Key
from daemon.access.scopes.base import Scope


class KeyScope(Scope):
    """All API keys and session tokens, for the owner. Anyone else is refused."""

    @property
    def _keys(self) -> ApiKeys:
        self._caller.require_owner("managing keys")
        return self._daemon.keys

    def all(self) -> list[Key]:
        """Newest first, with those that have expired or were revoked."""
        return self._keys.all()

    async def create(
        self, name: str, capabilities: Iterable[str], devices: str | None, seconds: float
    ) -> tuple[Key, str]:
        """A new API key and its secret. With 0 seconds it never expires."""
        return await asyncio.to_thread(self._keys.create, name, capabilities, devices, seconds)

    async def create_session(self, seconds: float) -> tuple[Key, str]:
        """A new session token, which carries the owner's rights, and its secret."""
        return await asyncio.to_thread(self._keys.create_session, seconds)

    async def revoke(self, reference: str) -> Key:
        """Also breaks off the key's requests, unless it is the caller's own, who is still owed a reply."""
        keys = self._keys
        key = await asyncio.to_thread(keys.revoke, keys.find(reference))
        if key.id != self._caller.id:
            keys.hang_up(key)
        return key
