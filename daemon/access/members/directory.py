"""Who is a member of which organization."""

from daemon.access.organizations import Organizations
from daemon.config.settings import Config
from transfer.store.database import Database


class Members:
    """The users, and their role in each of their organizations."""

    def __init__(self, db: Database, organizations: Organizations, config: Config) -> None:
        self._db = db
        self._config = config
        self.organizations = organizations
