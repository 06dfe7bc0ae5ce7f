"""Starts the local daemon on demand, and waits for one to stop."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable

from daemon.client.profiles import CLEANERS
from daemon.home import Home
from transfer.portable.errors import Unreachable, attempting

_START_SECONDS = 60


def is_locked(home: Home) -> bool:
    """Whether a daemon is alive, though it may be starting or stopping."""
    try:
        with open(home.state("daemon.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def start_daemon(home: Home, answers: Callable[[], bool]) -> None:
    """Commands that race to get here take turns, and all but the first find the daemon up."""
    home.create()
    with attempting("start the daemon"), open(home.state("start.lock"), "a") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        deadline = time.monotonic() + _START_SECONDS
        child = None
        while not answers():
            if child and child.poll() is not None and not is_locked(home):
                with open(home.state("start.log"), errors="replace") as log:
                    message, _, hint = log.read().strip().removeprefix("haul: ").partition("\n")
                raise Unreachable("daemon_failed", f"the daemon did not start: {message}", hint.strip())
            if time.monotonic() > deadline:
                raise Unreachable(
                    "daemon_failed", f"the daemon did not answer within {_START_SECONDS} s", f"See {home.log}."
                )
            if not child and not is_locked(home):
                child = _spawn(home)
            time.sleep(0.01)


def _spawn(home: Home) -> "subprocess.Popen[bytes]":
    clients_own = {f"HAUL_{name.upper()}" for name in CLEANERS}
    env = {name: value for name, value in os.environ.items() if name not in clients_own}
    if home.root:
        env["HAUL_HOME"] = home.root
    with open(home.state("start.log"), "w") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "daemon", "daemon", "run", "--quiet"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=env,
            start_new_session=True,
        )
