"""Organizations: the walls between the teams that share a daemon."""

from dataclasses import dataclass

from transfer.base.errors import NotFound
from transfer.store.database import Database
from transfer.store.records import DEFAULT_ORGANIZATION, storable


@dataclass(frozen=True)
class Organization:
    """What owns devices, artifacts, jobs and keys. Nothing of one can be seen from another."""

    id: str
    slug: str
    quota: int | None  # in bytes
    created_at: str

    def is_named(self, reference: str) -> bool:
        return reference.strip().lower() in (self.id, self.slug)


class Organizations:
    """The table of organizations. `default` is always there."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self) -> list[Organization]:
        """Oldest first, which puts `default` first."""
        return [Organization(**row) for row in self._db.rows("SELECT * FROM organizations ORDER BY rowid")]

    def find(self, reference: str) -> Organization:
        """By slug or id."""
        name = storable(reference)
        if row := self._db.row("SELECT * FROM organizations WHERE ? IN (id, slug)", name.strip().lower()):
            return Organization(**row)
        raise NotFound(
            "no_such_organization", f"there is no organization {name[:100]!r}", "`haul orgs list` shows them."
        )

    @property
    def default(self) -> Organization:
        return self.find(DEFAULT_ORGANIZATION)
