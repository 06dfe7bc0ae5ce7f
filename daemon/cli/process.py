"""`haul daemon`."""

import time

import click

from daemon.cli.base import Group, connect
from daemon.cli.output import print_fields, say, show
from daemon.client.http import Client
from daemon.client.launch import is_locked
from daemon.home import Home
from transfer.portable.errors import Unreachable

_STOP_SECONDS = 30


@click.group(cls=Group, example="haul daemon status")
def daemon() -> None:
    """Run, inspect or stop the daemon. Other commands start it when they need it."""


@daemon.command(example="haul daemon run")
@click.option("--quiet", is_flag=True, help="Log only to the log file.")
def run(quiet: bool) -> None:
    """Run the daemon in the foreground."""
    from daemon import server

    server.run(Home(), log_to_stderr=not quiet)


@daemon.command(example="haul daemon status --json")
def status() -> None:
    """Show the daemon's process, version and paths, starting it if it is not running."""
    found = connect().get("/api/admin/status")
    show(found, lambda: print_fields(found))


@daemon.command(example="haul daemon stop")
def stop() -> None:
    """Stop the daemon. Transfers and detached commands go on when it next starts."""
    client = connect(start=False)
    if not (client.endpoint.base_url or client.answers()):
        show({"stopped": False}, lambda: say("The daemon is not running."))
        return
    stopping = client.post("/api/admin/shutdown")
    deadline = time.monotonic() + _STOP_SECONDS
    while client.is_local and is_locked(client.home) and not _replaced(client, stopping["pid"]):
        if time.monotonic() > deadline:
            raise Unreachable(
                "stop_failed",
                f"the daemon has not stopped after {_STOP_SECONDS} s",
                f"End it with `kill -9 {stopping['pid']}`.",
            )
        time.sleep(0.01)
    show({"stopped": True, "pid": stopping["pid"]}, lambda: say("The daemon has stopped."))


def _replaced(client: Client, pid: int) -> bool:
    """Another command may have started a new daemon already."""
    try:
        return bool(client.get("/api/admin/status")["pid"] != pid)
    except Unreachable:
        return False
