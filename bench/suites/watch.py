"""From a save in a tree of 5,000 files until the command, on the device, prints what was saved."""

import itertools
import os
import signal
import subprocess
import time
from collections.abc import Iterator

from bench.lab import ROUNDS, Lab, compare
from bench.rows import Row
from tests.support.files import make_tree

_SETTLE_SECONDS = 0.5


def run(lab: Lab) -> Iterator[Row]:
    files = {f"{n // 100}/{n}.py": os.urandom(2048).hex().encode() for n in range(5000)}
    ours, theirs = (make_tree(lab.folder / name, files | {"0/0.py": b"0\n"}) for name in ("watched", "rsynced"))
    versions = itertools.count(1)
    # It goes on as a server would, so each save has to stop it too.
    watcher = lab.haul.spawn(
        "run", "board", ours, "--watch", "--", "cat 0/0.py; exec sleep 600", stderr=subprocess.DEVNULL
    )

    def with_haul() -> None:
        (ours / "0/0.py").write_bytes(saved := b"%d\n" % next(versions))
        assert saved in iter(watcher.stdout.readline, b"")

    def with_rsync() -> None:
        (theirs / "0/0.py").write_bytes(b"%d\n" % next(versions))
        lab.rsync(f"{theirs}/", lab.remote("rsynced"))
        lab.run(*lab.ssh, "board", f"cat {lab.sshd.home}/rsynced/0/0.py")

    try:
        assert watcher.stdout.readline() == b"0\n"
        with_rsync()
        costs = compare({"haul": with_haul, "rsync": with_rsync}, lambda _: time.sleep(_SETTLE_SECONDS), 3 * ROUNDS)
    finally:
        watcher.send_signal(signal.SIGINT)
        watcher.communicate()
    yield Row(
        "A save among 5,000 files, until it runs", costs["haul"].seconds, "rsync, then ssh", costs["rsync"].seconds
    )
