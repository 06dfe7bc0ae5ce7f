"""One call of an operation. Handlers reach devices, jobs and local files only through it, so access is checked here."""

import os
from dataclasses import dataclass, field

from aiohttp import web

from daemon.access import Caller, Capability
from daemon.jobs.job import Job
from daemon.state import Daemon
from devices.inventory import Device
from transfer.portable.errors import Invalid


@dataclass
class Call:
    daemon: Daemon
    caller: Caller
    http: web.Request | None = None  # None for a tool call
    used: set[str] = field(default_factory=set)  # the capabilities that the call has needed

    @property
    def request(self) -> web.Request:
        assert self.http, "only operations in JSON form are dispatched without a request"
        return self.http

    def require(self, capability: Capability) -> None:
        self.caller.require(capability)
        self.used.add(capability)

    def device(self, reference: str) -> Device:
        return self.daemon.inventory.find(reference)

    def devices(self, selector: str | None = None) -> list[Device]:
        return self.daemon.inventory.all() if selector is None else self.daemon.inventory.select(selector)

    def local_path(self, path: str) -> str:
        """A path on the workstation, made absolute. A final `/` is kept."""
        self.require("local:files")
        path = os.path.expanduser(path)
        if not os.path.isabs(path):
            raise Invalid(
                "relative_path", f"{path!r} is relative, and the daemon has no current folder", "Start it with / or ~/."
            )
        return path

    def job(self, reference: str) -> Job:
        return self.daemon.jobs.find(reference)

    def may_see(self, job: Job) -> bool:
        return self.caller.capabilities.issuperset(job.capabilities)

    def start(self, job: Job, devices: list[Device] | None = None) -> Job:
        job.started_by = self.caller.id
        job.capabilities = sorted(self.used)
        job.devices = {device.id: device.name for device in devices or []}
        return self.daemon.jobs.start(job)
