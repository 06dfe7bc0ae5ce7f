"""Real file systems of unusual kinds, in a mount namespace that nothing else sees."""

import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.namespaces import unshare
from tests.support.programs import program, wait_until


class MountNamespace:
    """`enter` starts a command line that runs inside it. From outside, `view` gives a way to its files."""

    def __init__(self):
        command = [*unshare("--mount"), "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self.enter = [program("nsenter"), f"--target={self._holder.pid}", "--mount"]

    def view(self, path):
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def run(self, *command):
        return subprocess.run([*self.enter, *map(str, command)], check=True, capture_output=True, text=True).stdout

    @contextmanager
    def mounted(self, path, *arguments):
        self.run("mount", *arguments, path)
        try:
            yield self.view(path)
        finally:
            self.run("umount", "--lazy", path)

    def memory_disk(self, path, kind="tmpfs", options="rw"):
        path.mkdir(parents=True, exist_ok=True)
        return self.mounted(path, "-t", kind, "-o", options, "none")

    @contextmanager
    def exfat(self, path):
        """As on a memory card: no links and no modes, and names that differ only in case are one name."""
        path.mkdir(parents=True)
        image = path.with_name(f"{path.name}.img")
        with image.open("wb") as file:
            file.truncate(16 << 20)
        self.run(program("mkfs.exfat"), image)
        loop = self.run(program("losetup"), "--find", "--show", image).strip()
        serve = [*self.enter, program("mount.exfat-fuse"), "-d", loop, path]
        try:
            with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
                try:
                    wait_until(lambda: f" {path} " in self.run("cat", "/proc/self/mounts"))
                    yield self.view(path)
                finally:
                    server.terminate()
        finally:
            self.run(program("losetup"), "--detach", loop)

    def force_command(self, *wrapper):
        """A line for sshd's config by which logins land here."""
        return f'ForceCommand exec {shlex.join([*self.enter, *wrapper])} sh -c "$SSH_ORIGINAL_COMMAND"'

    def close(self):
        self._holder.communicate()
