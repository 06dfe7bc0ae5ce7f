"""A device whose Python runs inside another program, such as strace or unshare."""

import shlex
import sys

from tests.support.boards import ssh_board
from tests.support.files import write


def wrapped_board(haul, folder, *wrapper):
    """`wrapper` is a command that runs its remaining arguments."""
    script = f'#!/bin/sh\nexec {shlex.join([*map(str, wrapper), sys.executable])} "$@"\n'
    write(folder / "bin/python3", script).chmod(0o755)
    return ssh_board(haul, folder / "sshd", env={"PATH": f"{folder}/bin:/usr/bin:/bin"})


def on_small_disk(path, size):
    """A wrapper under which `path` is a file system of `size` bytes, seen by no other process."""
    path.mkdir(parents=True, exist_ok=True)
    mount = f'mount -t tmpfs -o size={size} tmpfs {shlex.quote(str(path))} && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]


def hooked_board(haul, folder, hook, *wrapper):
    """A device whose Python runs the code `hook` before anything else. It has `os` and `sys`."""
    start = 'while sys.argv.pop(0) != "-c": pass\nprogram, sys.argv[0] = sys.argv[0], "-c"\nexec(program)\n'
    script = write(folder / "hooked.py", f"import os, sys\n{hook}\n{start}")
    return wrapped_board(haul, folder, *wrapper, sys.executable, "-I", "-S", "-X", "utf8", script)
