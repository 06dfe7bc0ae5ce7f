"""API keys and the owner's session tokens. Only a hash of each secret is stored."""

import hashlib
import json
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal

from daemon.access.callers import OWNER, Caller, Tenant, role_covering
from daemon.access.members.directory import Members
from transfer.base.errors import Conflict, TooLarge, Unauthenticated
from transfer.store.database import Database
from transfer.store.records import DEFAULT_ORGANIZATION, find_by_prefix, new_id, storable, timestamp

MAX_ACTIVE = 1000
Kind = Literal["key", "session"]
State = Literal["active", "expired", "revoked"]
_PREFIXES = {"key": "haul_", "session": "haul_session_"}
_RENEWAL = {
    "key": "Ask the daemon's owner for a new one (`haul keys create`).",
    "session": "Run `haul token` on the workstation for a new one.",
}
_USE_NOTED_EVERY = 60
_SESSIONS_KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Key:
    """An API key or a session token as it is stored, without its secret."""

    id: str
    name: str
    kind: Kind
    sha256: str
    capabilities: list[str]
    devices: str | None
    created_at: str
    expires_at: str | None
    revoked_at: str | None = None
    last_used_at: str | None = None
    organization_id: str = DEFAULT_ORGANIZATION

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "Key":
        return cls(**{**row, "capabilities": json.loads(row["capabilities"])})

    @property
    def state(self) -> State:
        expired = self.expires_at and self.expires_at <= timestamp()
        return "revoked" if self.revoked_at else "expired" if expired else "active"

    @property
    def caller(self) -> Caller:
        capabilities = frozenset(self.capabilities)
        return Caller(self.id, self.name, capabilities, self.kind == "session", self.devices, self.expires_at)


def _digest(secret: str) -> str:
    """A secret has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(storable(secret).encode()).hexdigest()


class ApiKeys:
    """The table of keys and session tokens, and the requests that are under way with each."""

    def __init__(self, db: Database, members: Members) -> None:
        self._db = db
        self._members = members
        self._hang_ups: dict[Callable[[], None], str] = {}  # of the requests under way, with their callers' ids

    def all(self) -> list[Key]:
        """Newest first."""
        return [Key.from_row(row) for row in self._db.rows("SELECT * FROM keys ORDER BY rowid DESC")]

    def find(self, reference: str) -> Key:
        """A name means the newest key that has it, which is the only one that can be active."""
        query = "SELECT * FROM keys WHERE name = ? AND kind = 'key' ORDER BY rowid DESC"
        name = storable(reference).strip()
        row = self._db.row("SELECT * FROM keys WHERE id = ?", name) or self._db.row(query, name)
        return Key.from_row(row or find_by_prefix(self._db, "keys", reference, "`haul keys list` shows the keys."))

    def create(
        self, name: str, capabilities: Iterable[str], devices: str | None, seconds: float | None, kind: Kind = "key"
    ) -> tuple[Key, str]:
        """The key, and its secret."""
        secret = _PREFIXES[kind] + secrets.token_hex(32)
        expires_at = timestamp(time.time() + seconds) if seconds else None
        key = Key(new_id(), name, kind, _digest(secret), sorted(set(capabilities)), devices, timestamp(), expires_at)
        with self._db.transaction():
            long_ago = timestamp(time.time() - _SESSIONS_KEPT_SECONDS)
            self._db.run("DELETE FROM keys WHERE kind = 'session' AND expires_at < ?", long_ago)
            active = [other for other in self.all() if other.state == "active" and other.kind == kind]
            if len(active) >= MAX_ACTIVE:
                raise TooLarge("too_many_keys", f"{MAX_ACTIVE} {kind}s are active already", "Revoke some first.")
            if kind == "key" and any(other.name == name for other in active):
                hint = f"Choose another name, or run `haul keys revoke {name}` first."
                raise Conflict("name_taken", f"there is already a key named {name!r}", hint)
            self._db.insert("keys", **{**vars(key), "capabilities": json.dumps(key.capabilities)})
        self._db.sync()
        return key, secret

    def create_session(self, seconds: float) -> tuple[Key, str]:
        return self.create(OWNER.name, OWNER.capabilities, None, seconds, "session")

    def revoke(self, key: Key) -> Key:
        key = replace(key, revoked_at=key.revoked_at or timestamp())
        self._db.even_if_full(lambda: self._db.update("keys", key.id, revoked_at=key.revoked_at))
        self._db.sync()
        return key

    @contextmanager
    def in_use(self, key_id: str, hang_up: Callable[[], None]) -> Iterator[None]:
        self._hang_ups[hang_up] = key_id
        try:
            yield
        finally:
            del self._hang_ups[hang_up]

    def hang_up(self, key: Key) -> None:
        for hang_up in [hang_up for hang_up, key_id in self._hang_ups.items() if key_id == key.id]:
            hang_up()

    def authenticate(self, secret: str) -> Caller:
        row = self._db.row("SELECT * FROM keys WHERE sha256 = ?", _digest(secret))
        if not row:
            hint = "Check that it was copied whole, and that this is the daemon that made it."
            raise Unauthenticated("bad_credential", "the daemon does not know this credential", hint)
        key = Key.from_row(row)
        if key.state != "active":
            subject = f"the key {key.name}" if key.kind == "key" else "the session token"
            ending = f"was revoked at {key.revoked_at}" if key.revoked_at else f"expired at {key.expires_at}"
            raise Unauthenticated(f"credential_{key.state}", f"{subject} {ending}", _RENEWAL[key.kind])
        if (key.last_used_at or "") < timestamp(time.time() - _USE_NOTED_EVERY):
            with suppress(sqlite3.Error):  # a full disk must not lock everyone out
                self._db.update("keys", key.id, last_used_at=timestamp())
        tenant = Tenant(self._members.organizations.find(key.organization_id), role_covering(key.capabilities))
        return replace(key.caller, tenants=(tenant,))
