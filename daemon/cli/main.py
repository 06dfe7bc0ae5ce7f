"""The entry point: the list of commands, and the one place where errors become messages and exit statuses."""

import importlib
import os
import sys

import click

from daemon import __version__
from daemon.cli.base import Group, settings
from daemon.cli.output import print_error, print_json
from transfer.portable.errors import HaulError, explain

INTERRUPTED = 130
_BROKEN_PIPE = 141
# Each command's module under daemon.cli, and its name there.
COMMANDS = {
    "api": "generated:api",
    "artifacts": "artifacts:artifacts",
    "audit": "keys:audit",
    "benchmarks": "benchmarks:benchmarks",
    "call": "tools:call",
    "completion": "completion:completion",
    "daemon": "process:daemon",
    "demo": "demo:demo",
    "devices": "devices:devices",
    "doctor": "upkeep:doctor",
    "gc": "upkeep:gc",
    "jobs": "jobs:jobs",
    "keys": "keys:keys",
    "login": "login:login",
    "logout": "login:logout",
    "mcp": "mcp:mcp",
    "service": "service:service",
    "token": "keys:token",
    "tools": "tools:tools",
    "verify": "upkeep:verify",
    "whoami": "login:whoami",
}


class Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"daemon.cli.{module}"), name)
        return command


@click.group(
    cls=Root, example="haul demo", context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="haul %(version)s")
def haul() -> None:
    """Get large files onto lab devices, run commands there, and bring results back."""


def _fail(error: HaulError) -> int:
    if settings.json:
        print_json({"error": error.describe()})
    print_error(error.describe())
    return settings.failure_status


def _run() -> int:
    try:
        status = haul.main(prog_name="haul", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except HaulError as error:
        return _fail(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        return _fail(explain("go on", error))
    return status if isinstance(status, int) else 0


def main() -> None:
    sys.exit(_run())
