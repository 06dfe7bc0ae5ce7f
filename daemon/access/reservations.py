"""Who has which device for now, and who waits for one."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from datetime import datetime

from devices.inventory.devices import Device
from transfer.base.errors import Conflict, HaulError, TooLarge, some_of
from transfer.base.hints import either, with_flags
from transfer.store.database import Database
from transfer.store.records import timestamp

# Someone who waits asks again and again. A place in the line is kept for this long between two calls.
PLACE_SECONDS = 60
MAX_PLACES = 100  # for each person


@dataclass(frozen=True)
class Reservation:
    """One device, held by one person. It counts only before `until`."""

    device_id: str
    person: str  # the id of a `Person`
    holder: str  # their name
    note: str
    since: str
    until: str

    def refusal(self, device: Device) -> HaulError:
        """For anyone else who wants to work on the device."""
        until = datetime.fromisoformat(self.until).strftime("%Y-%m-%d %H:%M UTC")
        return Conflict(
            "device_reserved",
            f"{device.name} is reserved by {self.holder} until {until}" + (f": {self.note}" if self.note else ""),
            "Ask them, or queue for it with "
            + either(
                cli=f"`haul devices reserve {device.name} --wait`.", tool="post_devices_id_reservation and `wait`."
            ),
            holder=self.holder,
            until=self.until,
        )


@dataclass(eq=False)
class Wish:
    """What one person asks for: all of `devices`, or with `any_one` the first of them that is free."""

    person: str
    holder: str
    devices: Sequence[Device]
    any_one: bool
    kept_until: float = field(default_factory=lambda: time.monotonic() + PLACE_SECONDS)

    def is_same(self, other: "Wish") -> bool:
        same_devices = {device.id for device in self.devices} == {device.id for device in other.devices}
        return (self.person, self.any_one) == (other.person, other.any_one) and same_devices


class Reservations:
    """The table, and the line of those who wait. The line is in memory, and belongs to the event loop."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._line: list[Wish] = []

    def of(self, device: Device) -> Reservation | None:
        row = self._db.row("SELECT * FROM reservations WHERE device_id = ? AND until > ?", device.id, timestamp())
        return Reservation(**row) if row else None

    def require_open_to(self, person: str, device: Device) -> None:
        held = self.of(device)
        if held and held.person != person:
            raise held.refusal(device)

    def grant(self, wish: Wish, seconds: float, note: str | None) -> list[tuple[Device, Reservation]]:
        """Reserves or renews all that is wished for, or raises `device_reserved`. Call `sync` before answering."""
        held = self._all()
        devices, now, until = self._choose(wish, held), timestamp(), timestamp(time.time() + seconds)
        granted = []
        for device in devices:
            before = held.get(device.id)
            kept_note = before.note if before and note is None else note or ""
            granted.append(
                Reservation(device.id, wish.person, wish.holder, kept_note, before.since if before else now, until)
            )
        with self._db.transaction():
            for one in granted:
                self._db.run("INSERT OR REPLACE INTO reservations VALUES (?, ?, ?, ?, ?, ?)", *astuple(one))
        self._line = [other for other in self._line if not other.is_same(wish)]
        return list(zip(devices, granted, strict=True))

    def sync(self) -> None:
        self._db.sync()

    def end(self, reservations: Sequence[Reservation]) -> None:
        """Blocks on the disk. One that has changed hands meanwhile stays."""
        self._db.even_if_full(lambda: self._delete([(one.device_id, one.person) for one in reservations]))
        self._db.sync()

    def forget(self, person: str, devices: Sequence[Device]) -> None:
        """For someone who has lost their access to these devices. On a full disk, their reservations just expire."""
        self.leave_line(person, devices)
        with suppress(sqlite3.Error):
            self._delete([(device.id, person) for device in devices])

    def _delete(self, rows: list[tuple[str, str]]) -> None:
        self._db.run_in_batches("DELETE FROM reservations WHERE device_id = ? AND person = ?", rows)

    def stand_in_line(self, wish: Wish) -> int:
        """Takes a place, or keeps the one that this wish has. Returns how many who want the same are in front."""
        line = self._waiting()
        mine = next((other for other in line if other.is_same(wish)), None)
        if not mine:
            if sum(other.person == wish.person for other in line) >= MAX_PLACES:
                message = f"you are waiting in {MAX_PLACES} lines already"
                raise TooLarge("too_many_waits", message, "Release some of them first.")
            line.append(mine := wish)
        mine.kept_until = time.monotonic() + PLACE_SECONDS
        wanted = {device.id for device in wish.devices}
        return sum(any(device.id in wanted for device in other.devices) for other in line[: line.index(mine)])

    def is_in_line(self, wish: Wish) -> bool:
        return any(other.is_same(wish) for other in self._waiting())

    def leave_line(self, person: str, devices: Sequence[Device]) -> bool:
        """Gives up the person's waits for any of these. Returns whether there were any."""
        ids, before = {device.id for device in devices}, self._waiting()
        self._line = [w for w in before if w.person != person or not any(device.id in ids for device in w.devices)]
        return len(self._line) < len(before)

    def _all(self) -> dict[str, Reservation]:
        rows: list[sqlite3.Row] = self._db.rows("SELECT * FROM reservations WHERE until > ?", timestamp())
        return {row["device_id"]: Reservation(**row) for row in rows}

    def _waiting(self) -> list[Wish]:
        self._line = [wish for wish in self._line if wish.kept_until > time.monotonic()]
        return self._line

    def _promised(self, wish: Wish, held: dict[str, Reservation]) -> dict[str, str]:
        """The free devices that those in front of `wish` will get, each with the name of who gets it."""
        promised: dict[str, str] = {}
        for other in self._waiting():
            if other.is_same(wish):
                break
            free = [device.id for device in other.devices if device.id not in held and device.id not in promised]
            promised.update(dict.fromkeys(free[:1] if other.any_one else free, other.holder))
        return promised

    def _choose(self, wish: Wish, held: dict[str, Reservation]) -> Sequence[Device]:
        promised = self._promised(wish, held)
        if wish.any_one:
            if free := [device for device in wish.devices if device.id not in held and device.id not in promised]:
                return free[:1]
            taken = [f"{d.name} ({held[d.id].holder if d.id in held else promised[d.id]})" for d in wish.devices]
            raise Conflict(
                "device_reserved", f"none of them is free: {some_of(taken)}", with_flags("Queue for one with --wait.")
            )
        for device in wish.devices:
            if device.id in held and held[device.id].person != wish.person:
                raise held[device.id].refusal(device)
            if device.id in promised:
                message = f"{promised[device.id]} is next in line for {device.name}"
                raise Conflict(
                    "device_reserved", message, with_flags("Queue behind them with --wait."), holder=promised[device.id]
                )
        return wish.devices
