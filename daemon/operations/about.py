"""The daemon about itself."""

import os
from functools import cache
from typing import Any

from pydantic import BaseModel, RootModel

from daemon import __version__
from daemon.api.call import Call
from daemon.api.openapi import describe_api
from daemon.api.table import TABLE, operation


class ApiDescription(RootModel[dict[str, Any]]):
    pass


class Status(BaseModel):
    pid: int
    version: str
    listen: str | None
    socket: str
    home: str
    log: str
    started_at: str
    jobs_running: int


@cache
def _description() -> ApiDescription:
    return ApiDescription(describe_api(TABLE))


@operation("GET", "/api/openapi.json", None)
async def describe(call: Call) -> ApiDescription:
    """The whole API as OpenAPI 3.1. It is large, and each tool already carries its own part."""
    return _description()


@operation("GET", "/api/admin/status", None)
async def status(call: Call) -> Status:
    """The daemon's process, version and paths."""
    daemon = call.daemon
    return Status(
        pid=os.getpid(),
        version=__version__,
        listen=None,
        socket=daemon.home.socket,
        home=daemon.home.state_folder,
        log=daemon.home.log,
        started_at=daemon.started_at,
        jobs_running=sum(not job.ended for job in daemon.jobs.live),
    )


@operation("POST", "/api/admin/shutdown", None, destructive=True)
async def shutdown(call: Call) -> Status:
    """Stop the daemon. Transfers and detached commands go on when it next starts."""
    call.daemon.stop_requested.set()
    return await status(call)
