"""The devices that the user has added, and how they are selected."""

import json
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from transfer.database import Database
from transfer.portable.errors import Conflict, Invalid, NotFound
from transfer.records import find_by_prefix, new_id, storable, timestamp

ALL = "all"
MAX_DEVICES = 1000
# Facts that select devices as labels do, unless a label has the same key.
_SELECTING_FACTS = ("os", "arch")


@dataclass(frozen=True)
class Device:
    name: str
    target: str
    labels: dict[str, str] = field(default_factory=dict)
    ssh_config: str | None = None
    identity: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    last_seen: str | None = None
    id: str = field(default_factory=new_id)
    created_at: str = field(default_factory=timestamp)

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "Device":
        return cls(**{**row, "labels": json.loads(row["labels"]), "facts": json.loads(row["facts"])})

    def to_row(self) -> dict[str, Any]:
        return {**vars(self), "labels": json.dumps(self.labels), "facts": json.dumps(self.facts)}

    def has_label(self, term: str) -> bool:
        key, _, value = (part.strip() for part in term.partition("="))
        return self.labels.get(key, self.facts.get(key) if key in _SELECTING_FACTS else None) == value


def split_selector(selector: str) -> tuple[list[str], list[str]]:
    """The names and the label terms of a selector. Names add devices; each label term narrows them."""
    terms = [term.strip() for term in selector.split(",") if term.strip()]
    if not terms:
        raise Invalid(
            "invalid_selector", "no device is named", "Give a name, a,b,c, all, or a label such as arch=aarch64."
        )
    return [term for term in terms if "=" not in term], [term for term in terms if "=" in term]


class Inventory:
    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self) -> list[Device]:
        return [Device.from_row(row) for row in self._db.rows("SELECT * FROM devices ORDER BY name")]

    def find(self, reference: str) -> Device:
        row = self._db.row("SELECT * FROM devices WHERE name = ?", storable(reference).strip())
        hint = "`haul devices list` (get_devices) shows the devices; `haul devices add NAME TARGET` adds one."
        return Device.from_row(row or find_by_prefix(self._db, "devices", reference, hint))

    def current(self, device: Device) -> Device:
        row = self._db.row("SELECT * FROM devices WHERE id = ?", device.id)
        return Device.from_row(row) if row else device

    def select(self, selector: str) -> list[Device]:
        names, labels = split_selector(selector)
        named = self.all() if ALL in names or not names else [self.find(name) for name in names]
        chosen = {device.id: device for device in named if all(device.has_label(term) for term in labels)}
        if not chosen:
            hint = "`haul devices list` (get_devices) shows the devices and their labels."
            raise NotFound("no_such_device", f"no device matches {selector!r}", hint)
        return list(chosen.values())

    def require_room(self, device: Device) -> None:
        """Its name must be free, and the inventory not full."""
        if self._db.value("SELECT count(*) FROM devices WHERE id != ?", device.id) >= MAX_DEVICES:
            raise Invalid("too_many_devices", f"there are {MAX_DEVICES} devices already", "Remove some first.")
        if self._db.value("SELECT 1 FROM devices WHERE name = ? AND id != ?", device.name, device.id):
            hint = f"Choose another name, or run `haul devices remove {device.name}` first."
            raise Conflict("name_taken", f"there is already a device named {device.name!r}", hint)

    def save(self, device: Device) -> None:
        with self._db.transaction():
            self.require_room(device)
            if self._db.value("SELECT 1 FROM devices WHERE id = ?", device.id):
                self._db.update("devices", **device.to_row())
            else:
                self._db.insert("devices", **device.to_row())
        self._db.sync()

    def remove(self, device: Device) -> None:
        self._db.run("DELETE FROM devices WHERE id = ?", device.id)
        self._db.sync()

    def abandoned(self, device: Device) -> list[str]:
        """The durable commands that are to be ended and cleared away when the device is next reached."""
        return [id for (id,) in self._db.rows("SELECT id FROM abandoned_commands WHERE device_id = ?", device.id)]

    def note_abandoned(self, device: Device, command_id: str, pending: bool) -> None:
        with suppress(sqlite3.Error):  # the device may have been removed
            if pending:
                self._db.run("INSERT OR IGNORE INTO abandoned_commands VALUES (?, ?)", command_id, device.id)
            else:
                self._db.run("DELETE FROM abandoned_commands WHERE id = ?", command_id)

    def seen(self, device: Device, facts: dict[str, Any] | None = None) -> None:
        with suppress(sqlite3.Error):  # a full disk is no reason to drop a connection
            self._db.update(
                "devices", device.id, last_seen=timestamp(), **({"facts": json.dumps(facts)} if facts else {})
            )
