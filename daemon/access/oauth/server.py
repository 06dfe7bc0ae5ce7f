"""The authorization server, as the rest of the daemon sees it."""

from aiohttp import web

from daemon.access.callers import Caller
from daemon.access.members.directory import Members
from daemon.access.organizations import Organizations
from daemon.api.door import Door
from daemon.config.settings import Config
from transfer.store.database import Database


class OAuthServer:
    """Issues OAuth tokens to members' clients, and recognizes them."""

    def __init__(
        self, db: Database, members: Members, organizations: Organizations, config: Config, door: Door
    ) -> None:
        self._db = db
        self._members = members
        self._organizations = organizations
        self._config = config
        self._door = door

    def authenticate(self, secret: str, request_path: str) -> Caller | None:
        """None if the secret is not one of this server's tokens."""
        return None

    def challenge(self, request: web.Request) -> str:
        """The WWW-Authenticate header of a 401 reply."""
        return 'Bearer realm="haul"'
