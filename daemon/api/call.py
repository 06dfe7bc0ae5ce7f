"""One call of an operation. Handlers reach devices, jobs and local files only through it, so access is checked here."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from daemon.access.audit import Event
from daemon.access.callers import OWNER, Caller, Capability
from daemon.access.roots import FileRoots
from daemon.jobs.job import Job
from daemon.service.state import Daemon
from devices.inventory.devices import Device
from devices.inventory.selector import ALL, Selection
from transfer.base.errors import Denied, HaulError, Invalid, NotFound

SOCKET = "socket"
# Stands among a job's capabilities if no key could have started it.
_OWNERS_RIGHTS = "owner"
# The arguments that say what a call is about. No other is audited: it might be a secret or a file's content.
_TARGET_ARGUMENTS = ("id", "name", "devices", "path", "local_path")
_FLAG = TypeAdapter(bool)


def _is_set(flag: object) -> bool:
    """As a request's field reads it: the text "false" must not pass for true."""
    with suppress(ValidationError):
        return _FLAG.validate_python(flag)
    return False


@dataclass
class Call:
    """Who is calling, through which door, and what the call has used and started so far."""

    daemon: Daemon
    caller: Caller
    http: web.Request | None = None  # None for a tool call
    peer: str = SOCKET  # or the address that the call came from
    used: set[str] = field(default_factory=set)  # the capabilities that the call has needed
    started: Job | None = None
    watched: Job | None = None  # the job whose progress is the call's progress
    refusal: str | None = None  # of an operation that answers errors in its protocol's own way

    @property
    def request(self) -> web.Request:
        assert self.http, "only operations in JSON form are dispatched without a request"
        return self.http

    def require(self, capability: Capability) -> None:
        self.caller.require(capability)
        self.used.add(capability)

    def use_owners_rights(self) -> None:
        """Note that the owner did what no key may, so that no key sees the job."""
        self.used.add(_OWNERS_RIGHTS)

    @property
    def _scope(self) -> Selection:
        return Selection.parse(self.caller.devices or ALL)

    def device(self, reference: str) -> Device:
        return self.daemon.inventory.find(reference, self._scope)

    def devices(self, selector: str | None = None) -> list[Device]:
        """`all` and labels choose among the caller's own devices. Naming another is refused."""
        inventory = self.daemon.inventory
        return inventory.all(self._scope) if selector is None else inventory.select(selector, self._scope)

    @property
    def file_roots(self) -> FileRoots:
        home, config = self.daemon.home, self.daemon.config
        sign_in_files = [path for d in self.daemon.inventory.all() for path in (d.ssh_config, d.identity)]
        private = [home.config_folder, home.config_file, home.state_folder, config.tls_key, *sign_in_files]
        return FileRoots(config.files.roots, set(filter(None, private)))

    async def local_path(self, path: str) -> str:
        """A path on the workstation, made absolute. A final `/` is kept."""
        self.require("local:files")
        path = os.path.expanduser(path)
        if not os.path.isabs(path):
            raise Invalid(
                "relative_path", f"{path!r} is relative, and the daemon has no current folder", "Start it with / or ~/."
            )
        if refusal := await asyncio.to_thread(lambda: self.file_roots.refusal(path)):
            if not self.caller.is_owner:
                raise refusal
            self.use_owners_rights()
        return path

    def job(self, reference: str) -> Job:
        job = self.daemon.jobs.find(reference)
        if not self.may_see(job):
            for capability in job.capabilities:
                if capability != _OWNERS_RIGHTS:
                    self.caller.require(capability)
            message = f"this key could not have started job {job.id}, so it may not see or change it"
            raise Denied("job_out_of_scope", message, "`haul jobs list` (get_jobs) shows the jobs that it may see.")
        self.watched = job
        return job

    def may_see(self, job: Job) -> bool:
        """Whether the caller started the job, or could have."""
        caller = self.caller
        if caller.is_owner or job.started_by == caller.id:
            return True
        if not caller.capabilities.issuperset(job.capabilities):
            return False
        with suppress(NotFound, Denied):
            return not caller.devices or all(map(self.device, job.devices))
        return False

    def start(self, job: Job, devices: list[Device] | None = None) -> Job:
        job.started_by = OWNER.id if self.caller.is_owner else self.caller.id
        job.capabilities = sorted(self.used)
        job.devices = {device.id: device.name for device in devices or []}
        self.started = self.watched = self.daemon.jobs.start(job)
        return self.started

    @contextmanager
    def audited(self, operation: str, arguments: dict[str, Any], read_only: bool = False) -> Iterator[None]:
        """Records the call once it has ended, unless it is the owner merely looking, from the workstation."""
        outcome = "abandoned"
        try:
            yield
            outcome = self.started.error["code"] if self.started and self.started.error else self.refusal or "ok"
        except HaulError as error:
            outcome = error.code
            raise
        finally:
            if not (outcome == "ok" and read_only and self.http and self.caller is OWNER):
                self.record(operation, self._target(arguments), outcome)

    def record(self, operation: str, target: str, outcome: str) -> None:
        door = "rest" if self.http else "mcp"
        self.daemon.audit.record(Event(self.caller.name, self.caller.id, door, self.peer, operation, target, outcome))

    def _target(self, arguments: dict[str, Any]) -> str:
        body = arguments.get("body")
        given = {**(body if isinstance(body, dict) else {}), **arguments}
        parts = [f"{name}={given[name][:200]}" for name in _TARGET_ARGUMENTS if isinstance(given.get(name), str)]
        if _is_set(given.get("dry_run")):
            parts.insert(0, "dry_run=true")  # before the paths, where a long target is cut
        return " ".join([f"job={self.started.id}", *parts] if self.started else parts)
