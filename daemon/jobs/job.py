"""One job: its stored record, and while it runs its progress, cancellation and watchers."""

import asyncio
import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devices.sessions.session import CommandInput, Json, Meter
from transfer.base.cancel import Cancel
from transfer.base.errors import Cancelled, HaulError, Interrupted
from transfer.store.records import new_id, timestamp

QUEUED, RUNNING = "queued", "running"
SUCCEEDED, FAILED, CANCELLED, INTERRUPTED = "succeeded", "failed", "cancelled", "interrupted"
_JSON_COLUMNS = ("capabilities", "devices", "params", "checkpoint", "progress", "result", "error")
_PLAIN_COLUMNS = (
    "id",
    "kind",
    "state",
    "summary",
    "started_by",
    "idempotency_key",
    "fingerprint",
    "needs_alone",
    "resumes",
    "created_at",
    "ended_at",
)


def state_after(error: HaulError) -> str:
    return CANCELLED if isinstance(error, Cancelled) else INTERRUPTED if isinstance(error, Interrupted) else FAILED


@dataclass(eq=False)
class Job:
    kind: str
    summary: str
    params: Json  # all that the work needs in order to go on after a restart
    started_by: str = ""
    capabilities: list[str] = field(default_factory=list)
    devices: dict[str, str] = field(default_factory=dict)  # names by id
    idempotency_key: str | None = None
    fingerprint: str | None = None
    needs_alone: str | None = None  # jobs that name the same thing run one at a time, in order
    id: str = field(default_factory=new_id)
    state: str = QUEUED
    resumes: int = 0
    checkpoint: Json = field(default_factory=dict)
    progress: Json | None = None  # the last reading, once the job has ended
    result: Json | None = None
    error: Json | None = None
    created_at: str = field(default_factory=timestamp)
    ended_at: str | None = None

    # Never stored:
    private: Json = field(default_factory=dict)  # parameters that may be secret
    folder: Path = field(default_factory=Path)  # for the job's own files; made by whoever first needs it
    cancel: Cancel = field(default_factory=Cancel)
    pausing: bool = False  # `cancel` was set because the daemon stops, and the job goes on at its next start
    meters: dict[str, Meter] = field(default_factory=dict)  # by device name; "" for work on the workstation
    device_states: dict[str, str] = field(default_factory=dict)  # by name, for a fleet's devices that have ended
    input: CommandInput | None = None
    read_to: list[int] = field(default_factory=list)  # how far an attached viewer has read each device's output
    attached: bool = False
    notify: Callable[[], object] = lambda: None  # wakes the watchers; any thread may call it
    _watchers: list["asyncio.Future[None]"] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        return self.state not in (QUEUED, RUNNING)

    def meter(self, name: str = "") -> Meter:
        return self.meters.setdefault(name, Meter(reached=self.resumes > 0))

    def read_progress(self) -> Json:
        """The devices' bytes once any has begun, and until then those of the work on the workstation."""
        if self.progress:
            return self.progress
        meters = dict(self.meters)
        devices = {name: meter for name, meter in meters.items() if name}
        current = list((devices or meters).values())
        at_work = [meter for name, meter in (devices or meters).items() if name not in self.device_states]
        totals = [meter.total for meter in current if meter.total is not None]
        progress: Json = {
            "done": sum(meter.done for meter in current),
            "total": sum(totals) if totals else None,
            "note": next((meter.note for meter in at_work if meter.note), ""),
        }
        if len(devices) > 1:
            progress["devices"] = {
                name: {"done": one.done, "total": one.total, "note": one.note, "state": self.device_states.get(name)}
                for name, one in devices.items()
            }
        return progress

    def next_change(self) -> "asyncio.Future[None]":
        """Take this before looking at the job, and wait on it after, so that no change is missed."""
        self._watchers = [watcher for watcher in self._watchers if not watcher.done()]
        self._watchers.append(asyncio.get_running_loop().create_future())
        return self._watchers[-1]

    def wake(self) -> None:
        watchers, self._watchers = self._watchers, []
        for watcher in watchers:
            if not watcher.done():
                watcher.set_result(None)

    async def wait_until(self, condition: Callable[[], object], seconds: float) -> None:
        """Returns when the condition holds, the job ends, the daemon stops, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (self.ended or self.pausing or condition()):
                    await self.next_change()

    async def wait(self, seconds: float) -> None:
        await self.wait_until(lambda: False, seconds)

    def to_row(self) -> dict[str, Any]:
        row = {name: getattr(self, name) for name in _PLAIN_COLUMNS}
        return row | {name: json.dumps(getattr(self, name)) for name in _JSON_COLUMNS}

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "Job":
        return cls(
            **{name: row[name] for name in _PLAIN_COLUMNS}, **{name: json.loads(row[name]) for name in _JSON_COLUMNS}
        )
