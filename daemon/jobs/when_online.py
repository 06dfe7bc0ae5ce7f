"""How a job waits for a device that is off, and takes its turn once the device is back."""

import time
from datetime import datetime
from typing import Any

from daemon.jobs.job import REPLACED
from daemon.jobs.kind import AnyDeviceKind
from daemon.jobs.standby import Standby
from daemon.jobs.tracks import DeviceTrack
from daemon.jobs.waiting import Waiter
from devices.protocol.connection import link_lost
from devices.sessions.session import Session
from transfer.base.errors import Cancelled, Denied, Unreachable
from transfer.base.hints import either
from transfer.base.timing import Backoff

_LOOK_SECONDS = 0.5  # at what the pool knows, which costs nothing
_LONGEST_PAUSE = 30  # between tries to connect


class WhenOnline:
    """One device's place among the work that stands by for it. It waits on the event loop, with no thread."""

    def __init__(self, track: DeviceTrack[Any], work: AnyDeviceKind, waiter: Waiter) -> None:
        self._track, self._work, self._waiter = track, work, waiter
        self._standbys = track.daemon.jobs.standbys
        self._own: Standby | None = None
        self._pauses = Backoff(1, _LONGEST_PAUSE)
        if track.job.online_by:
            self._own = self._standbys.add(track.job, work, track.device_id)

    def end(self) -> None:
        if self._own:
            self._standbys.end(self._own)
            self._own = None

    def _require_not_replaced(self) -> None:
        if self._own and (newer := self._own.replaced_by):
            message = f"it was waiting for {self._track.name}, and the newer job {newer} took its place"
            raise Cancelled(REPLACED, message, "Follow that job instead.", replaced_by=newer)

    async def until_online(self, error: Unreachable) -> None:
        """Returns when it is worth connecting again."""
        track, pool = self._track, self._track.daemon.pool
        assert self._own and track.job.online_by
        self._standbys.replace_older(track.job, self._work, track.device_id)
        deadline = datetime.fromisoformat(track.job.online_by)
        track.meter.note = f"waiting for {track.name} to come online, until {deadline:%Y-%m-%d %H:%M} UTC"
        device, try_at = track.device, time.monotonic() + self._pauses.next_delay()
        while True:
            await self._waiter.until(self._own.replaced, _LOOK_SECONDS)
            self._require_not_replaced()
            problem = pool.problem(device) or error
            if time.time() > deadline.timestamp():
                retry = either(cli=f"`haul jobs retry {track.job.id}`", tool="post_jobs_id_retry")
                message = f"{track.name} did not come online in time: {problem.message}"
                raise Unreachable("still_offline", message, "Once it is on, " + retry + " tries it again.")
            if pool.connected(device) or not isinstance(problem, Unreachable):
                return
            if time.monotonic() > try_at:
                device, try_at = track.device, time.monotonic() + self._pauses.next_delay()
                pool.warm(device, wanted=False)

    async def take_turn(self, session: Session) -> None:
        """For a device that is connected: returns once no older work stands by for the same destination."""
        track = self._track
        self._require_not_replaced()
        if self._own:
            self._require_starters_rights()
        self._standbys.replace_older(track.job, self._work, track.device_id)
        for older in self._standbys.ahead_of(track.job, self._work, track.device_id):
            track.meter.note = f"waiting behind {older.job.kind} {older.job.id}, to the same path"
            while not await self._waiter.until(older.ended, _LOOK_SECONDS):
                if not session.alive:
                    raise link_lost("it ended while the job was waiting")
        self._require_not_replaced()

    def _require_starters_rights(self) -> None:
        """Days may have passed since the job was allowed."""
        daemon, job = self._track.daemon, self._track.job
        if job.by_owner or daemon.keys.is_active(job.started_by):
            return
        tenant = daemon.members.tenant_of(job.started_by, job.organization_id)
        if not (tenant and tenant.capabilities.issuperset(job.capabilities)):
            message = f"{job.starter_name} started this job, and no longer has the rights that it needs"
            raise Denied("rights_lost", message, "Someone who has them can start it again.")
