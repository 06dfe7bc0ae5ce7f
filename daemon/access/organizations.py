"""Organizations: the walls between the teams that share a daemon."""

from dataclasses import dataclass, field, replace

from transfer.base.errors import Conflict, NotFound, TooLarge
from transfer.store.database import Database
from transfer.store.records import DEFAULT_ORGANIZATION, new_id, storable, timestamp

MAX_ORGANIZATIONS = 100
_NOW = "strftime('%Y-%m-%dT%H:%M:%fZ')"
# What keeps an organization from being removed: for each noun, a table and which of its rows count.
_CONTENTS = {
    "devices": ("devices", "TRUE"),
    "artifacts": ("artifacts", "TRUE"),
    "open uploads": ("uploads", "state = 'open'"),
    "unfinished jobs": ("jobs", "ended_at IS NULL"),
    "job definitions": ("job_definitions", "TRUE"),
    "members": ("memberships", "TRUE"),
    "active keys": ("keys", f"kind = 'key' AND revoked_at IS NULL AND coalesce(expires_at > {_NOW}, TRUE)"),
}
# The tables whose rows go with it. By then they hold only history, and tokens that nobody has used.
_HISTORY = ("jobs", "benchmark_groups", "uploads", "fetched", "enrollment_tokens")


@dataclass(frozen=True)
class Organization:
    """What owns devices, artifacts, jobs and keys. Nothing of one can be seen from another."""

    slug: str
    quota: int | None = None  # in bytes
    id: str = field(default_factory=new_id)
    created_at: str = field(default_factory=timestamp)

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

    def add(self, organization: Organization) -> None:
        with self._db.transaction():
            others = self.all()
            if any(other.is_named(organization.slug) for other in others):
                message = f"there is already an organization {organization.slug!r}"
                raise Conflict("name_taken", message, "Choose another slug.")
            if len(others) >= MAX_ORGANIZATIONS:
                message = f"there are {MAX_ORGANIZATIONS} organizations already"
                raise TooLarge("too_many_organizations", message, "Remove one first.")
            self._db.insert("organizations", **vars(organization))
        self._db.sync()

    def set_quota(self, organization: Organization, quota: int | None) -> Organization:
        self._db.update("organizations", organization.id, quota=quota)
        self._db.sync()
        return replace(organization, quota=quota)

    def remove(self, organization: Organization) -> list[str]:
        """Refuses one that is not empty. Returns the ids of its ended jobs, whose records go with it."""
        id = organization.id
        if id == DEFAULT_ORGANIZATION:
            raise Conflict("built_in", "the organization default cannot be removed", "It may stay empty.")
        with self._db.transaction():
            self._require_empty(organization)
            jobs = [job for (job,) in self._db.rows("SELECT id FROM jobs WHERE organization_id = ?", id)]
            for table in _HISTORY:
                self._db.run(f"DELETE FROM {table} WHERE organization_id = ?", id)
            self._db.run("DELETE FROM keys WHERE organization_id = ? AND kind = 'key'", id)
            self._db.run("UPDATE audit SET organization_id = NULL WHERE organization_id = ?", id)  # now the owner's
            self._db.run("DELETE FROM organizations WHERE id = ?", id)
        self._db.sync()
        return jobs

    def _require_empty(self, organization: Organization) -> None:
        counts = {
            noun: self._db.value(f"SELECT count(*) FROM {table} WHERE organization_id = ? AND {which}", organization.id)
            for noun, (table, which) in _CONTENTS.items()
        }
        if left := ", ".join(f"{noun} ({count})" for noun, count in counts.items() if count):
            hint = f"Remove those first, with --org {organization.slug}."
            raise Conflict("organization_not_empty", f"{organization.slug} still has {left}", hint)
