"""Carries work on a device across dropped links."""

import time
from collections.abc import Callable
from typing import TypeVar

from devices.inventory.devices import Device
from devices.sessions.pool import Pool
from devices.sessions.session import Meter, Session
from transfer.base.cancel import Cancel
from transfer.base.errors import Unreachable

T = TypeVar("T")
_FIRST_DELAY = 0.1
_MAX_DELAY = 10


def persist(
    pool: Pool,
    device: Device,
    work: Callable[[Session], T],
    meter: Meter,
    cancel: Cancel,
    patience: float,
    connect_timeout: float | None = None,
) -> T:
    """Run `work`, which must be safe to repeat, until it ends or `patience` seconds pass without progress.

    A device that has never answered this job fails at once, so that a dead one does not keep a fleet waiting.
    """
    furthest, progressed_at, delay, tries = -1, 0.0, _FIRST_DELAY, 0
    while True:
        connected = False
        try:
            session = pool.session(device, cancel, None if meter.reached else connect_timeout)
            connected, meter.note = True, ""
            return work(session)
        except Unreachable as error:
            tries += 1
            if meter.done > furthest:
                furthest, progressed_at, delay = meter.done, time.monotonic(), _FIRST_DELAY
            warm_link_was_stale = connected and tries == 1
            if not (warm_link_was_stale or (meter.reached and time.monotonic() - progressed_at < patience)):
                raise
            meter.note = f"reconnecting: {error.message}"
        cancel.sleep(delay)
        delay = min(delay * 2, _MAX_DELAY)
