"""`haul daemon`."""

import click

from daemon.cli.base import Group, connect, settings
from daemon.cli.output import print_fields, say, show
from daemon.client.launch import stop_daemon
from daemon.home import Home
from transfer.portable.errors import HaulError

# The exit status that tells systemd not to restart the daemon, and the errors that get it.
_NEEDS_A_PERSON = 78
_LASTING_ERRORS = ("bad_config", "newer_format", "damaged_database")


@click.group(cls=Group, example="haul daemon status")
def daemon() -> None:
    """Run, inspect or stop the daemon. Other commands start it when they need it."""


@daemon.command(example="haul daemon run")
@click.option("--quiet", is_flag=True, help="Log only to the log file.")
def run(quiet: bool) -> None:
    """Run the daemon in the foreground."""
    from daemon import server

    try:
        server.run(Home(), log_to_stderr=not quiet)
    except HaulError as error:
        if error.code in _LASTING_ERRORS:
            settings.failure_status = _NEEDS_A_PERSON
        raise


@daemon.command(example="haul daemon status --json")
def status() -> None:
    """Show the daemon's process, version and paths, starting it if it is not running."""
    found = connect().get("/api/admin/status")
    show(found, lambda: print_fields(found))


@daemon.command(example="haul daemon stop")
def stop() -> None:
    """Stop the daemon. Transfers and detached commands go on when it next starts."""
    client = connect(start=False)
    pid = stop_daemon(client.home) if client.is_local else client.post("/api/admin/shutdown")["pid"]
    message = "The daemon has stopped." if client.is_local else "The daemon is stopping."
    show({"stopped": bool(pid), "pid": pid}, lambda: say(message if pid else "The daemon is not running."))
