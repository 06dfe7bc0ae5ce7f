"""A device on which a chosen file operation fails."""

from contextlib import contextmanager

from tests.support.boards import ssh_board
from tests.support.dropbear import install_busybox
from tests.support.files import write
from tests.support.stand_ins import stand_in
from tests.support.wrapped import hooked_board

# The file `plan` holds two numbers: how many file operations succeed, and how many then fail.
FAILING_PYTHON = """
def count():
    with lock:
        passing, failing = map(int, open(PLAN).read().split())
        with open(PLAN, "w") as plan:
            plan.write(f"{passing - 1} {failing}")
    if -failing < passing <= 0:
        raise OSError(5, "Input/output error")

def failing(real):
    def call(path, *arguments, **options):
        place = os.readlink(f"/proc/self/fd/{path}") if isinstance(path, int) else str(path)
        if "/disk/" in place + str(arguments) + "/" and "absent" not in place:
            count()
        return real(path, *arguments, **options)
    return call

import threading
lock = threading.Lock()
for name in "mkdir rmdir rename replace link symlink unlink chmod chown utime fsync".split():
    setattr(os, name, failing(getattr(os, name)))
"""
# What is done as a shell leaves may come after the job's end, so it is not counted.
FAILING_PROGRAM = """case "$NAME $*" in *.cache/haul* | rmdir*.part) real "$@"; exit; esac
read -r passing failing <$PLAN; echo $((passing - 1)) $failing >$PLAN
if [ $passing -le 0 ] && [ $passing -gt -$failing ]; then echo "$0: Input/output error" >&2; exit 1; fi
real "$@"
"""


@contextmanager
def failing_board(kind, haul, disks, folder):
    """Gives the board, and a function that plans its failures."""
    plan = write(folder / "plan", "0 0\n")
    if kind == "helper":
        adding = hooked_board(haul, folder, f"PLAN = {str(plan)!r}{FAILING_PYTHON}", *disks.enter)
    else:
        programs = install_busybox(folder / "bin")
        for name in ("mkdir", "rmdir", "mv", "ln", "chmod", "touch", "sync"):
            stand_in(programs, name, f"NAME={name} PLAN={plan}\n{FAILING_PROGRAM}")
        adding = ssh_board(haul, folder / "sshd", settings=disks.force_command(), env={"PATH": programs})
    with adding as board:
        yield board, lambda passing, failing=1: plan.write_text(f"{passing} {failing}\n")
