"""Running a program in namespaces of its own, so that what it mounts or routes touches nothing else."""

import os
import subprocess
from functools import cache

from tests.support.programs import program, unavailable


@cache
def _works(command):
    return subprocess.run([*command, "true"], capture_output=True, check=False).returncode == 0


def unshare(*flags):
    """The start of a command line."""
    as_user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
    command = (program("unshare"), *as_user, *flags)
    if not _works(command):
        unavailable(f"this user may not run {' '.join(command)}: run the tests as root, as `make test` does")
    return list(command)
