"""An SSH connection on which further commands run as channels, with no new sign-in."""

import os
import shutil
import tempfile

from devices.links.ssh import Ssh
from devices.links.ssh_options import as_flags


class SharedConnection:
    """A master of haul's own, whose socket is in a private folder."""

    def __init__(self, ssh: Ssh, session_flags: list[str], stall_seconds: float) -> None:
        self._ssh = ssh
        self.env = ssh.environment()
        self._folder = tempfile.mkdtemp(prefix="haul-ssh-")
        options = [
            f'ControlPath="{self._folder}/s"',
            "ControlPersist=no",
            f"ServerAliveInterval={max(round(stall_seconds / 4), 1)}",
            "ServerAliveCountMax=3",
        ]
        self._flags = [*as_flags(options), *session_flags]  # the first value of an option counts
        try:
            self.pipe = ssh.open(["-oControlMaster=yes", *self._flags])
        except BaseException:
            os.rmdir(self._folder)
            raise

    def arguments(self, command: str, terminal: bool) -> list[str]:
        """What ssh has to say is dropped, so that stderr is the command's alone."""
        flags = ["-oRequestTTY=force"] if terminal else []
        return [*self._ssh.arguments("-E", os.devnull, *flags, *self._flags), command]

    def close(self) -> None:
        self.pipe.close(force=True)
        shutil.rmtree(self._folder, ignore_errors=True)
