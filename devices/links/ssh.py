"""The SSH link, through the system's `ssh`, so that the user's config, agent and jump hosts all apply."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from devices.links.pipe import ProcessPipe
from transfer.portable.errors import Conflict, Denied, HaulError, Invalid, Unreachable

_FAST_CIPHER = "aes128-gcm@openssh.com"
# What a config may set for interactive use, but which would break or outlive a byte pipe.
_PLAIN_SESSION = (
    "BatchMode=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "ForwardX11=no",
    "ControlMaster=no",
    "EscapeChar=none",
    "ServerAliveInterval=30",
)


def as_flags(options: Sequence[str]) -> list[str]:
    return [f"-o{option}" for option in options]


@dataclass(frozen=True)
class Ssh:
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
        return {**os.environ, "SSH_AUTH_SOCK": self.agent_socket} if self.agent_socket else dict(os.environ)

    def settings(self) -> dict[str, str]:
        """What the user's config comes to for this target."""
        done = subprocess.run(
            self.arguments("-G"), stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise Invalid(
                "bad_ssh_config",
                f"ssh refuses its settings: {done.stderr.strip()}",
                "Correct the SSH config or the target.",
            )
        return {key: value for key, _, value in (line.partition(" ") for line in done.stdout.splitlines())}

    def session_flags(self, prefer_aes: bool) -> list[str]:
        settings, options = self.settings(), list(_PLAIN_SESSION)
        if settings["stricthostkeychecking"] == "false":  # which would let a changed key through
            options.append("StrictHostKeyChecking=accept-new")
        ciphers = settings["ciphers"].split(",")
        if prefer_aes and _FAST_CIPHER in ciphers:  # about twice the default's speed, where the processor has AES
            options.append("Ciphers=" + ",".join(sorted(ciphers, key=lambda name: name != _FAST_CIPHER)))
        return as_flags(options)

    def open(self, flags: Sequence[str]) -> "SshPipe":
        """The remote command is a bare `sh`, which every login shell can start."""
        return SshPipe(self, [*self.arguments(*flags), "sh"])


class SshPipe(ProcessPipe):
    def __init__(self, ssh: Ssh, arguments: Sequence[str]) -> None:
        super().__init__(arguments, ssh.environment())
        self._ssh = ssh

    def close(self, force: bool) -> None:
        super().close(force=False)
        self.process.terminate()  # not a kill, so that ssh ends its ProxyCommand
        try:
            self.process.wait(1)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def failure(self, printed: str) -> HaulError:
        said, target = self.error_output(), self._ssh.target
        last = " ".join(said.splitlines()[-3:]) or printed or "ssh ended without a word"
        if "IDENTIFICATION HAS CHANGED" in said or "has changed and you have requested" in said or "REVOKED" in said:
            remove = re.search(r"ssh-keygen -f .*", said)
            return Denied(
                "host_key_changed",
                f"the host key of {target} is not the known one; someone may be intercepting the connection",
                f"If it was reinstalled, run `{remove[0] if remove else 'ssh-keygen -R HOST'}` and add it again.",
            )
        if "Host key verification failed" in said:
            return Denied(
                "unknown_host_key", f"the host key of {target} is not known", f"Confirm it once with `ssh {target}`."
            )
        if "Permission denied" in said or "Too many authentication failures" in said:
            has_agent = os.path.exists(self._ssh.environment().get("SSH_AUTH_SOCK", ""))
            agent_hint = (
                ""
                if has_agent
                else (
                    " If the key is in ssh-agent, which the daemon cannot see now, run any haul command in a shell"
                    " that has SSH_AUTH_SOCK, or set IdentityAgent in the SSH config."
                )
            )
            hint = (
                f"haul signs in with keys only: run `ssh-copy-id {target}`, or name a key with --identity.{agent_hint}"
            )
            return Denied("ssh_auth_failed", last, hint)
        if target == "local":
            return Unreachable("unreachable", last, "For the workstation itself, write `local:`.")
        return Unreachable("unreachable", last, f"Check that it is on, and that `ssh {target} true` works.")
