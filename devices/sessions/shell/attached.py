"""A command that ends with its connection. Its streams are those of its channel, and nothing is written to disk."""

import shlex
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from devices.protocol.connection import link_lost
from devices.protocol.output import STDERR, STDOUT
from devices.sessions.results import ExitStatus
from devices.sessions.session import Command, CommandInput, OnOutput
from devices.sessions.shell.connection import OPENED, ShellConnection
from devices.sessions.shell.launch import launcher, outcome, require_runnable
from devices.sessions.shell.shell import Shell, decode, encode, library
from transfer.base.cancel import Cancel
from transfer.base.errors import HaulError, Unreachable

# The marks pass through the command's own pipes, so they follow all of its output. Once the channel has
# closed, the second cat reads on, so that a server started with `&` does not die at its next log line.
_PIPED = r"""{
relay() { cat 2>/dev/null; exec cat >/dev/null; }
echo $$
{ { { launch 4>&5 2>/dev/null; printf "\377$mark%s\n" $? >&5; printf "\377$mark" >&6; } 6>&1 >/dev/null 2>&1 |
relay >&2 5>&-; } 5>&1 | relay; }
exit; }
"""
# The command shares its process group with this shell, which owns the terminal.
_ON_TERMINAL = r"""trap : INT QUIT
readlink /proc/$$/fd/0
echo $$
{ launch; } 5>&1 6>&1 2>/dev/null
printf "\377$mark%s\n" $?
"""


class _Input:
    """The `CommandInput` of an attached command. `terminal` is the path of its terminal, if it has one."""

    def __init__(self, connection: ShellConnection, shell: Shell, terminal: str) -> None:
        self._connection = connection
        self._shell = shell
        self._terminal = terminal
        self.open = threading.Event()  # the command's own `stdin` text goes first

    def begin(self, command: Command) -> None:
        with suppress(HaulError):
            self._shell.send(encode(command.stdin if self._terminal else f"\n{command.stdin}"))  # see `launcher`
            self.open.set()
            if not command.streams_stdin and (command.stdin or not self._terminal):
                self.close()
        self.open.set()

    def write(self, data: bytes) -> None:
        self.open.wait()
        if not self._shell.send(data):
            raise link_lost("the command has ended")

    def close(self) -> None:
        self.open.wait()
        if self._terminal:
            self._shell.send(b"\x04")
        else:
            self._shell.close_input()

    def resize(self, rows: int, columns: int) -> None:
        self._connection.tell(f"stty rows {rows} cols {columns} <{shlex.quote(self._terminal)}")


class Attached:
    """One run of a command that is not durable. The connection's guard signals it, and ends it if the link is lost."""

    def __init__(
        self,
        connection: ShellConnection,
        command: Command,
        cwd: str,
        on_start: Callable[[CommandInput], None],
        on_output: OnOutput,
    ) -> None:
        self._connection = connection
        self._command = command
        self._cwd = cwd
        self._on_start = on_start
        self._on_output = on_output
        self._timed_out = False

    def run(self, cancel: Cancel) -> ExitStatus:
        with self._connection.shell(cancel, library()) as shell:
            require_runnable(shell, self._command, self._cwd)
            if not self._command.tty:
                shell.send(encode(launcher(self._command, self._cwd) + _PIPED))
                shell_pid, group = int(shell.read_until("\n")), int(shell.read_until("\n"))
                try:
                    return self._follow(shell, group, "")
                finally:  # a child that was left behind would keep it waiting, and its channel open
                    self._connection.tell(f"kill {shell_pid}")
        return self._run_on_terminal(cancel, *self._command.tty)

    def _run_on_terminal(self, cancel: Cancel, rows: int, columns: int) -> ExitStatus:
        """A terminal would echo a script and cut its lines short, so this one is read in raw mode."""
        launch = launcher(self._command, self._cwd, own_group=False)
        script = encode(f"{launch}stty sane rows {rows} cols {columns}; stty iutf8 2>/dev/null\n{_ON_TERMINAL}")
        read_script = f'eval "$(dd bs=1 count={len(script)} 2>/dev/null)"'
        start = f"stty raw -echo; echo {OPENED}; read -r mark; {read_script}"
        with self._connection.channel(cancel, start, terminal=True) as shell:
            shell.send(encode(f"{shell.mark}\n") + script)
            terminal, group = decode(shell.read_until("\r\n")), int(shell.read_until("\r\n"))
            try:
                return self._follow(shell, group, terminal)
            except Unreachable:
                if not self._timed_out:
                    raise
                return outcome(128 + signal.SIGHUP, timed_out=True)  # the shell went with its group

    def _follow(self, shell: Shell, group: int, terminal: str) -> ExitStatus:
        connection, command = self._connection, self._command
        stop = f"stop {group} {'HUP' if terminal else 'TERM'}"

        def expire() -> None:
            self._timed_out = True
            connection.tell(stop)

        timer = threading.Timer(command.timeout or 0, expire)
        command_input = _Input(connection, shell, terminal)
        connection.tell(f"guard {group}")
        try:
            threading.Thread(target=command_input.begin, args=[command], name="stdin", daemon=True).start()
            if command.timeout:
                timer.start()
            self._on_start(command_input)
            cursor = 0
            for stream, data in shell.pieces(f"\udcff{shell.mark}", (STDOUT,) if terminal else (STDOUT, STDERR)):
                self._on_output(stream, cursor, data)
                cursor += len(data)
            exit_code = int(shell.read_until("\n"))
            stop = f"kill -KILL -{group}" if self._timed_out else ""
            return outcome(exit_code, self._timed_out)
        finally:
            timer.cancel()
            connection.tell(f"release {group}; {stop}")
