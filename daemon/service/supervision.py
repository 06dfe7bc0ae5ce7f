"""What systemd and the daemon tell each other: a socket, readiness, and signs of life."""

import asyncio
import logging
import os
import socket
import sys
from contextlib import suppress

_FIRST_PASSED_FD = 3
_SEND_SECONDS = 5
_VARIABLES = ("LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
_PRIORITIES = {logging.INFO: 6, logging.WARNING: 4}
_ERROR_PRIORITY = 3


class Supervisor:
    """Does nothing where there is no systemd. Its variables leave the environment, so that no child acts on them."""

    def __init__(self) -> None:
        given = {name: os.environ.pop(name, "") for name in _VARIABLES}
        self._address = given["NOTIFY_SOCKET"]
        self._watchdog_seconds = int(given["WATCHDOG_USEC"] or 0) / 1e6
        self.listener: socket.socket | None = None
        if given["LISTEN_PID"] == str(os.getpid()) and int(given["LISTEN_FDS"] or 0):
            self.listener = socket.socket(fileno=_FIRST_PASSED_FD)
            self.listener.set_inheritable(False)

    def notify(self, state: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(_SEND_SECONDS)
                sender.sendto(state.encode(), address)

    def feed_watchdog(self) -> None:
        """From the event loop, so that a loop that hangs gets the daemon restarted."""
        if self._watchdog_seconds:
            self.notify("WATCHDOG=1")
            asyncio.get_running_loop().call_later(self._watchdog_seconds / 4, self.feed_watchdog)


def stderr_is_the_journal() -> bool:
    status = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


class JournalFormatter(logging.Formatter):
    """The journal adds the time, and reads each line's priority from its start."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITIES.get(record.levelno, _ERROR_PRIORITY)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())
