"""A group is one benchmark on many devices: a list of ordinary jobs, one for each device."""

import asyncio
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from daemon.api.call import Call
from daemon.api.views import JobState
from daemon.benchmarks.plan import Plan
from daemon.jobs.job import CANCELLED, FAILED, INTERRUPTED, QUEUED, RUNNING, SUCCEEDED, Job
from devices.inventory.devices import Device
from transfer.base.errors import Conflict, Denied, HaulError, NotFound
from transfer.store.records import find_by_prefix, new_id

KIND = "benchmark"


@dataclass(frozen=True)
class Group:
    id: str
    jobs: list[Job]  # those that the caller may see

    @property
    def state(self) -> JobState:
        states = {job.state for job in self.jobs}
        if states & {QUEUED, RUNNING}:
            return cast(JobState, QUEUED if states == {QUEUED} else RUNNING)
        return cast(JobState, next((state for state in (FAILED, INTERRUPTED, CANCELLED) if state in states), SUCCEEDED))

    async def wait(self, seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        for job in self.jobs:
            if clock() < deadline:
                await job.wait(deadline - clock())


def is_benchmarking(call: Call, device: Device) -> bool:
    return any(job.needs_alone == _turn_on(device) for job in call.daemon.jobs.live)


def _turn_on(device: Device) -> str:
    return f"benchmarks on {device.id}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def start_group(call: Call, plan: Plan, devices: list[Device], force: bool, idempotency_key: str | None) -> Group:
    db, params = call.daemon.db, {"plan": plan.model_dump(), "force": force}
    id = _digest(call.caller.id, idempotency_key)[:16] if idempotency_key else new_id()
    fingerprint = _digest(plan.model_dump(exclude={"model"}), plan.model.id, force, [device.id for device in devices])
    if earlier := db.value("SELECT fingerprint FROM benchmark_groups WHERE id = ?", id):
        if earlier != fingerprint:
            message = f"the idempotency key was used for another request (group {id})"
            raise Conflict("idempotency_key_reused", message, "Use a new key for a new request.")
        return find_group(call, id)
    summary = f"{plan.definition.name} of {plan.model.name}"
    jobs = [Job(KIND, summary, {**params, "group": id}, needs_alone=_turn_on(device)) for device in devices]
    db.insert("benchmark_groups", id=id, fingerprint=fingerprint, jobs=json.dumps([job.id for job in jobs]))
    started = []
    try:
        for job, device in zip(jobs, devices, strict=True):
            started.append(call.start(job, [device]))
    except HaulError:
        for job in started:
            call.daemon.jobs.cancel(job)
        db.run("DELETE FROM benchmark_groups WHERE id = ?", id)
        raise
    return Group(id, jobs)


def _visible(call: Call, row: sqlite3.Row) -> Group:
    jobs = []
    for id in json.loads(row["jobs"]):
        with suppress(NotFound, Denied):
            jobs.append(call.job(id))
    return Group(row["id"], jobs)


def find_group(call: Call, reference: str) -> Group:
    hint = "`haul benchmarks list` (get_benchmark_groups) shows the groups."
    with suppress(NotFound):
        group = _visible(call, find_by_prefix(call.daemon.db, "benchmark_groups", reference, hint))
        if group.jobs:
            return group
    raise NotFound("no_such_group", f"there is no benchmark group {reference!r}", hint)


def newest_groups(call: Call, before: int) -> Iterator[tuple[int, Group]]:
    """Each with its position, from which a later page can go on."""
    position = before or 1 << 62
    query = "SELECT * FROM benchmark_groups WHERE position < ? ORDER BY position DESC LIMIT 1"
    while row := call.daemon.db.row(query, position):
        position, group = row["position"], _visible(call, row)
        if group.jobs:
            yield position, group
