"""The reservations of the caller's devices."""

from daemon.access.scopes.base import Scope


class ReservationScope(Scope):
    """Reserving and releasing the devices that the caller may use."""
