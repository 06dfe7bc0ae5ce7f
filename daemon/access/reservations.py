"""Who has which device to themselves, and until when."""

from transfer.store.database import Database


class Reservations:
    """The reservations of devices."""

    def __init__(self, db: Database) -> None:
        self._db = db
