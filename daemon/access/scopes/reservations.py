"""The caller's reservations."""

import asyncio
from collections.abc import Sequence
from functools import cached_property

from daemon.access.reservations import Reservation, Wish
from daemon.access.scopes.base import Scope
from daemon.access.scopes.people import Person, person_behind
from devices.inventory.devices import Device
from devices.sessions.pool import ONLINE
from transfer.base.errors import Conflict, Denied
from transfer.base.hints import with_flags

_LOOK_SECONDS = 0.25


class ReservationScope(Scope):
    """Reservations of devices that the same call has found."""

    @cached_property
    def _person(self) -> Person:
        return person_behind(self._daemon, self._caller)

    def of(self, device: Device) -> Reservation | None:
        return self._daemon.reservations.of(device)

    def is_mine(self, reservation: Reservation) -> bool:
        return reservation.person == self._person.id

    def require_open(self, device: Device) -> None:
        """Refuses if someone else has the device."""
        self._daemon.reservations.require_open_to(self._person.id, device)

    def others_at_work(self, device: Device) -> list[str]:
        """Who else has a job that is at work on the device."""
        jobs = self._daemon.jobs.activity.on(device.id)
        return sorted({job.starter_name for job in jobs if job.acts_for != self._person.id})

    async def reserve(
        self, devices: Sequence[Device], any_one: bool, seconds: float, note: str | None, wait: float
    ) -> list[tuple[Device, Reservation]]:
        """Reserves or renews. With `wait`, it stands in line that long, and the place is kept for the next call."""
        daemon, clock = self._daemon, asyncio.get_running_loop().time
        if any_one:
            devices = sorted(devices, key=lambda device: daemon.pool.status(device) != ONLINE)
        wish, deadline = Wish(*self._person, devices, any_one), clock() + wait
        while True:
            try:
                granted = daemon.reservations.grant(wish, seconds, note)
                break
            except Conflict as refusal:
                if not wait:
                    raise
                in_front = daemon.reservations.stand_in_line(wish)
                if clock() > deadline or daemon.stop_requested.is_set():
                    hint = "Your place in the line is kept for a minute. Call again with the same devices to wait on."
                    raise Conflict(refusal.code, refusal.message, hint, **refusal.details, in_front=in_front) from None
            await asyncio.sleep(_LOOK_SECONDS)
            if not daemon.reservations.is_in_line(wish):
                raise Conflict("wait_given_up", "the wait was given up", "Reserve again if you still want it.")
        await asyncio.to_thread(daemon.reservations.sync)
        return granted

    def stop_waiting(self, devices: Sequence[Device]) -> bool:
        """Returns whether the caller was waiting for any of them."""
        return self._daemon.reservations.leave_line(self._person.id, devices)

    async def release(self, devices: Sequence[Device], force: bool) -> list[tuple[Device, Reservation]]:
        """Ends the caller's reservations among these, and any wait for them. With `force`, those of others too."""
        reservations = self._daemon.reservations
        held = [(device, found) for device in devices if (found := reservations.of(device))]
        others = [(device, found) for device, found in held if not self.is_mine(found)]
        if force and others:
            self._caller.require_admin("breaking another's reservation")
        was_waiting = self.stop_waiting(devices)
        ended = held if force else [pair for pair in held if pair not in others]
        if others and not (ended or was_waiting):
            device, found = others[0]
            hint = with_flags("Only they can release it. An admin can break it with --force.")
            raise Denied("device_reserved", found.refusal(device).message, hint, holder=found.holder)
        await asyncio.to_thread(reservations.end, [found for _, found in ended])
        return ended
