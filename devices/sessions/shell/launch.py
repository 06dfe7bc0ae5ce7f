"""The shell text that starts a command, and what its status means."""

import shlex

from devices.sessions.results import ExitStatus
from devices.sessions.session import Command
from devices.sessions.shell.shell import Shell
from transfer.base.errors import Denied, NotFound

_LAST_SIGNAL = 64


def _exports(command: Command) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in command.env.items())


def require_runnable(shell: Shell, command: Command, cwd: str) -> None:
    """Once started, a missing program would look like one that exits with 127."""
    program = "" if isinstance(command.command, str) else command.command[0]
    script = f"cd {shlex.quote(cwd)} 2>/dev/null || {{ echo folder; exit; }}\n"
    if "/" in program:
        script += f"set -- {shlex.quote(program)}\n"
        script += 'if [ ! -e "$1" ]; then echo program; elif [ -d "$1" ] || [ ! -x "$1" ]; then echo denied; fi'
    elif program:
        script += f"{_exports(command)}command -v -- {shlex.quote(program)} >/dev/null || echo program"
    missing = shell.ask("run the command", script).strip()
    if missing == "folder":
        raise NotFound("no_such_path", f"cannot run the command in {cwd}: there is no such folder", "Check `cwd`.")
    if missing == "denied":
        raise Denied("permission_denied", f"cannot run {program!r}: Permission denied", "Check its owner and mode.")
    if missing:
        hint = "Give its full path. For shell syntax, pass the command as one string."
        raise NotFound("no_such_command", f"cannot run {program!r}: there is no such program on the device", hint)


def launcher(command: Command, cwd: str, own_group: bool = True) -> str:
    """Defines `launch`, whose output goes to descriptors 5 and 6. The variables stay out of all process arguments.

    In a group of its own, it first writes its pid to descriptor 4 and waits for a line on stdin.
    """
    sh = '"$(command -v sh)"'
    words = (
        f"{sh} -c {shlex.quote(command.command)}" if isinstance(command.command, str) else shlex.join(command.command)
    )
    if own_group:
        words = f""" "$(command -v setsid)" {sh} -c 'echo $$ >&4; read -r _ && exec "$@" 4>&-' sh {words}"""
    return f'launch() (\nset -- {words}\ncd {shlex.quote(cwd)}\n{_exports(command)}exec "$@" >&5 2>&6 5>&- 6>&-\n)\n'


def outcome(exit_code: int, timed_out: bool) -> ExitStatus:
    """A shell reports signal N as the status 128+N, and cannot tell the two apart."""
    signal = exit_code - 128 if 128 < exit_code <= 128 + _LAST_SIGNAL else None
    return {"exit_code": exit_code, "signal": signal, "timed_out": timed_out}
