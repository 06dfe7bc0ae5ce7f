"""Meeting a host for the first time: its key's fingerprint, and adding it to the user's known hosts."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from devices.links.ssh import Ssh
from devices.links.ssh_options import as_flags
from transfer.base.errors import attempting


@dataclass(frozen=True)
class HostKey:
    """A key that a host offered."""

    fingerprint: str
    known_hosts_line: str


def offered_key(ssh: Ssh, timeout: float) -> HostKey | None:
    """Lets ssh itself record the key in a scratch file, so that jump hosts and aliases apply. It does not sign in."""
    with tempfile.NamedTemporaryFile("r") as scratch:
        options = [
            f"UserKnownHostsFile={scratch.name}",
            "StrictHostKeyChecking=accept-new",
            "CheckHostIP=no",
            "PreferredAuthentications=none",
        ]
        ssh.run([*as_flags(options), *ssh.session_flags(prefer_aes=False)], "true", timeout)
        line = scratch.readline()
        listed = subprocess.run(["ssh-keygen", "-lf", scratch.name], capture_output=True, text=True, check=False)
    return HostKey(listed.stdout.split()[1], line) if line and listed.returncode == 0 else None


def trust(ssh: Ssh, key: HostKey) -> None:
    path = Path(os.path.expanduser(ssh.settings()["userknownhostsfile"].split()[0]))
    with attempting(f"add the host key to {path}"):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        unfinished_line = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
        with path.open("a") as file:
            file.write("\n" * unfinished_line + key.known_hosts_line)
