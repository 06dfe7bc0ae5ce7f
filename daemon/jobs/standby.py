"""Work that stands by for a device that is off, and the order between it and newer work on the same destination.

When the device comes back, an old push must not land on top of a newer one. So newer work either replaces the older,
or waits until that has ended.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from daemon.jobs.job import Job
from daemon.jobs.kind import AnyDeviceKind


def _future() -> "asyncio.Future[None]":
    return asyncio.get_running_loop().create_future()


@dataclass(eq=False)
class Standby:
    """One job's work on one device."""

    job: Job
    work: AnyDeviceKind
    device_id: str
    replaced_by: str = ""  # a job's id
    replaced: "asyncio.Future[None]" = field(default_factory=_future)
    ended: "asyncio.Future[None]" = field(default_factory=_future)


class Standbys:
    """The work that may wait for each device, oldest first. For the event loop."""

    def __init__(self) -> None:
        self._by_device: dict[str, list[Standby]] = defaultdict(list)

    def add(self, job: Job, work: AnyDeviceKind, device_id: str) -> Standby:
        self._by_device[device_id].append(standby := Standby(job, work, device_id))
        return standby

    def end(self, standby: Standby) -> None:
        line = self._by_device[standby.device_id]
        line.remove(standby)
        if not line:
            del self._by_device[standby.device_id]
        standby.ended.set_result(None)

    def ahead_of(self, job: Job, work: AnyDeviceKind, device_id: str) -> list[Standby]:
        """The older work that writes to the same place on the device."""
        if work.destination is None or work.is_dry_run:
            return []
        line = self._by_device.get(device_id, [])
        # Two jobs may be made in the same millisecond, so the place in the line counts where there is one.
        own_place = next((place for place, one in enumerate(line) if one.job is job), None)
        older = line[:own_place] if own_place is not None else [s for s in line if s.job.created_at <= job.created_at]
        return [one for one in older if one.work.destination == work.destination]

    def replace_older(self, job: Job, work: AnyDeviceKind, device_id: str) -> None:
        """What is replaced ends at its next wait. A step that it is in the middle of runs on."""
        for older in self.ahead_of(job, work, device_id):
            if not older.replaced_by and work.replaces(older.work):
                older.replaced_by = job.id
                older.replaced.set_result(None)
