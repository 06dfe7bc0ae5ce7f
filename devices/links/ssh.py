"""The SSH link, through the system's `ssh`, so that the user's config, agent and jump hosts all apply."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from devices.links import ssh_errors
from devices.links.pipe import ProcessPipe, timed_out
from devices.links.ssh_options import as_flags, connection_options, last_hop, session_options
from transfer.base.errors import Conflict, HaulError, Invalid, Unreachable

MAX_JUMPS = 5
_SSH_FAILED = 255  # any other exit status is that of a program on the device
_EXIT_SECONDS = 2
_ASKING_SECONDS = 10
# Every shell can read this line, and `sh` then names the one that did.
_WHO_READS = b"""sh -c 'echo; echo haul-reader $(cat /proc/$PPID/comm || ps -o comm= -p $PPID)'; exit\n"""


@dataclass(frozen=True)
class Ssh:
    """How the system's `ssh` is run for one target."""

    target: str
    config: str | None = None
    identity: str | None = None
    agent_socket: str | None = None

    def __post_init__(self) -> None:
        # A ProxyCommand may paste the host and user into a shell line.
        if not re.fullmatch(r"[\w\[][\w.@:/%\[\]+=-]*", self.target, re.ASCII):
            raise Invalid(
                "invalid_target",
                f"{self.target!r} is not something that ssh connects to",
                "Use an alias, user@host, ssh://user@host:port, or local:.",
            )
        if re.fullmatch(r"[^:/]+:\d+", self.target):
            raise Invalid("invalid_target", f"ssh takes no port in {self.target!r}", f"Write ssh://{self.target}")
        if re.match(r"ssh://[^@/]*:[^@/]*@", self.target):
            raise Invalid(
                "invalid_target", "the target holds a password", "Leave it out, and install a key with ssh-copy-id."
            )

    def arguments(self, *flags: str) -> list[str]:
        """The command line up to and including the target."""
        if not shutil.which("ssh"):
            raise Conflict("no_ssh", "the program `ssh` is not installed", "Install OpenSSH's client (openssh-client).")
        config = ["-F", self.config] if self.config else []
        identity = ["-i", self.identity, "-oIdentitiesOnly=yes"] if self.identity else []
        return ["ssh", *config, *identity, *flags, "--", self.target]

    def environment(self) -> dict[str, str]:
        """An `ssh` in the user's ProxyCommand gets none of haul's options, and would ask for a password in a window."""
        agent = {"SSH_AUTH_SOCK": self.agent_socket} if self.agent_socket else {}
        return {**os.environ, **agent, "SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "never"}

    def settings(self, *flags: str) -> dict[str, str]:
        """What the user's config comes to for this target."""
        done = subprocess.run(
            self.arguments("-G", *flags), stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise Invalid(
                "bad_ssh_config",
                f"ssh refuses its settings: {done.stderr.strip()}",
                "Correct the SSH config or the target.",
            )
        return {key: value for key, _, value in (line.partition(" ") for line in done.stdout.splitlines())}

    def session_flags(self, prefer_aes: bool) -> list[str]:
        settings = self.settings()
        return as_flags([*self._connection_options(settings, MAX_JUMPS), *session_options(settings, prefer_aes)])

    def _connection_options(self, settings: dict[str, str], jumps_left: int) -> list[str]:
        """ssh hands no option on to a jump host, so a ProxyJump is spelled out as the command that it stands for."""
        options, hop = connection_options(settings), last_hop(settings)
        if not hop:
            return options
        if not jumps_left:
            message = f"the way to the device has more than {MAX_JUMPS} jump hosts"
            raise Invalid("bad_ssh_config", message, "Check the SSH config for a ProxyJump that leads to itself.")
        jump = Ssh(hop.host, self.config)
        jump_settings = jump.settings(*hop.route, *hop.login)
        route = [] if last_hop(jump_settings) else hop.route  # ssh refuses -J beside the command for it
        jump_options = jump._connection_options(jump_settings, jumps_left - 1)
        port = f"[{settings['hostname']}]:{settings['port']}"
        command = shlex.join(jump.arguments(*as_flags(jump_options), *route, *hop.login, "-W", port))
        return [*options, "ProxyUseFdpass=no", "ProxyCommand=" + command.replace("%", "%%")]

    def run(self, flags: Sequence[str], command: str, timeout: float, stdin: bytes = b"") -> str:
        """What a short command prints, on a connection of its own; nothing if it takes too long."""
        with subprocess.Popen(
            [*self.arguments("-oControlMaster=no", "-oControlPath=none", *flags), command],
            env=self.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # with no terminal to prompt on
        ) as process:
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(stdin, timeout)[0].decode(errors="replace")
            os.killpg(process.pid, signal.SIGKILL)  # its ProxyCommand too
        return ""

    def open(self, flags: Sequence[str]) -> "SshPipe":
        """The remote command is a bare `sh`, which every login shell can start."""
        return SshPipe(self, flags)


class SshPipe(ProcessPipe):
    """A pipe to `sh` through an `ssh` process."""

    def __init__(self, ssh: Ssh, flags: Sequence[str]) -> None:
        super().__init__([*ssh.arguments(*flags), "sh"], ssh.environment())
        self._ssh = ssh
        self._flags = flags

    def close(self, force: bool) -> None:
        super().close(force=False)
        self.process.terminate()  # not a kill, so that ssh ends its ProxyCommand
        try:
            self.process.wait(1)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def error_output(self) -> str:
        return ssh_errors.without_warnings(super().error_output())

    def failure(self, printed: str) -> HaulError:
        said = self.error_output()
        if not self._had_signed_in():
            return ssh_errors.refusal(self._ssh.target, said, printed, self._ssh.environment())
        message = f"the login ended before `sh` started: {ssh_errors.gist(said) or printed or 'it printed nothing'}"
        hint = f"Check its shell and start-up files: `ssh {self._ssh.target} echo ok` must print ok."
        return self.takeover() or Unreachable("unreachable", message, hint)

    def silence(self, seconds: float) -> HaulError:
        self.close_input()  # fish reads a script to its end before it runs any
        takeover = self._had_signed_in() and self.takeover()
        return takeover or ssh_errors.silence(timed_out(seconds), self.error_output())

    def _had_signed_in(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            return 0 <= self.process.wait(_EXIT_SECONDS) < _SSH_FAILED
        return False

    def takeover(self) -> HaulError | None:
        """Finds a shell that a start-up file put in the command's place. `true` reads no input, but that one does."""
        answer = self._ssh.run(self._flags, "true", _ASKING_SECONDS, _WHO_READS)
        reader = re.search(r"^haul-reader (\S{1,64})$", answer, re.MULTILINE)
        if not reader:
            return None
        return Conflict(
            "no_shell",
            f"a start-up file of the login starts {reader[1]}, which takes the place of every command",
            f"In ~/.bashrc or the like, start it only for a person: `case $- in *i*) exec {reader[1]};; esac`.",
        )
