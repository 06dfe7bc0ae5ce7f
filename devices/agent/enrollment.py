"""Enrolment tokens, and the credentials that agents get for them. Only a hash of each secret is stored."""

import hashlib
import json
import secrets
import sqlite3
import time
from dataclasses import replace

from devices.agent.device.settings import REVOKED
from devices.inventory.devices import Device, Inventory
from devices.links.agent import TARGET
from transfer.base.errors import TooLarge, Unauthenticated
from transfer.store.database import Database
from transfer.store.records import storable, timestamp

MAX_TOKENS = 1000
BAD_TOKEN = (
    "bad_token",
    "the enrolment token is unknown, used or expired",
    "Get a new one with `haul devices enroll NAME` (post_enrollment_tokens).",
)


def _digest(secret: str) -> str:
    return hashlib.sha256(storable(secret).strip().encode()).hexdigest()


class Enrollments:
    def __init__(self, db: Database, inventory: Inventory) -> None:
        self._db = db
        self._inventory = inventory

    def invite(self, name: str, labels: dict[str, str], seconds: float) -> tuple[str, str]:
        """A token and when it expires. It replaces any earlier token for that name."""
        self._device_named(name, labels)
        token, expires_at = f"haul_enroll_{secrets.token_hex(20)}", timestamp(time.time() + seconds)
        with self._db.transaction():
            self._db.run("DELETE FROM enrollment_tokens WHERE name = ? OR expires_at <= ?", name, timestamp())
            if self._db.value("SELECT count(*) FROM enrollment_tokens") >= MAX_TOKENS:
                raise TooLarge("too_many_tokens", f"{MAX_TOKENS} tokens are unused", "Use some, or let them expire.")
            self._db.insert(
                "enrollment_tokens", sha256=_digest(token), name=name, labels=json.dumps(labels), expires_at=expires_at
            )
        return token, expires_at

    def invitation(self, token: str) -> sqlite3.Row | None:
        query = "SELECT * FROM enrollment_tokens WHERE sha256 = ? AND expires_at > ?"
        return self._db.row(query, _digest(token), timestamp())

    def redeem(self, token: str) -> tuple[Device, str]:
        """The device and its credential. Enrolling an agent's name again ends the credential that it had."""
        row = self.invitation(token)
        device = row and self._device_named(row["name"], json.loads(row["labels"]))
        if not (device and self._db.run("DELETE FROM enrollment_tokens WHERE sha256 = ?", _digest(token))):
            raise Unauthenticated(*BAD_TOKEN)
        credential = f"haul_agent_{secrets.token_hex(32)}"
        self._inventory.save(device)
        self._db.run("INSERT OR REPLACE INTO agents VALUES (?, ?)", device.id, _digest(credential))
        self._db.sync()
        return device, credential

    def authenticate(self, credential: str) -> Device:
        query = "SELECT devices.* FROM devices JOIN agents ON device_id = id WHERE sha256 = ? AND target = ?"
        row = self._db.row(query, _digest(credential), TARGET)
        if not row:
            message = "this agent's device was removed, or enrolled again"
            raise Unauthenticated(REVOKED, message, "`haul devices enroll NAME` gives a new line to run.")
        return Device.from_row(row)

    def _device_named(self, name: str, labels: dict[str, str]) -> Device:
        row = self._db.row("SELECT * FROM devices WHERE name = ? AND target = ?", name, TARGET)
        device = Device.from_row(row) if row else Device(name, TARGET)
        self._inventory.require_room(device)
        return replace(device, labels=labels or device.labels)
