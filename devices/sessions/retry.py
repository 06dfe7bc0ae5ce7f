"""Decides how long work on a device waits out a dropped link."""

import time

from devices.sessions.session import Meter
from transfer.base.errors import Unreachable
from transfer.base.timing import Backoff

_FIRST_DELAY = 0.1
_MAX_DELAY = 10


class Patience:
    """Work is tried again until `seconds` pass without progress on its meter.

    A device that has never answered the work fails at once, so that a dead one does not keep a fleet waiting.
    """

    def __init__(self, meter: Meter, seconds: float) -> None:
        self._meter = meter
        self._seconds = seconds
        self._backoff = Backoff(_FIRST_DELAY, _MAX_DELAY)
        self._furthest = -1
        self._progressed_at = 0.0
        self._failures = 0

    def delay_after(self, error: Unreachable, was_connected: bool) -> float:
        """The seconds to wait before the next try. Raises `error` if there is to be none."""
        meter = self._meter
        self._failures += 1
        if meter.done > self._furthest:
            self._furthest, self._progressed_at = meter.done, time.monotonic()
            self._backoff.reset()
        warm_link_was_stale = was_connected and self._failures == 1
        if not (warm_link_was_stale or (meter.reached and time.monotonic() - self._progressed_at < self._seconds)):
            raise error
        meter.note = f"reconnecting: {error.message}"
        return self._backoff.next_delay()
