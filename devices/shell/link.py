"""The one SSH connection to a shell-only device. Each piece of work opens a shell on it, as a channel."""

import os
import select
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from devices.helper.connection import link_lost
from devices.helper.wire import protocol_error
from devices.links.handshake import await_shell
from devices.links.sharing import SharedConnection
from devices.shell.shell import Shell, encode, library
from transfer.portable.cancel import Cancel
from transfer.portable.disk import write_all
from transfer.portable.errors import HaulError
from transfer.portable.staging import EXPIRY_SECONDS

# A channel that the server refuses becomes a connection of its own, and Dropbear lets five sign in at a time.
_OPENING_AT_ONCE = 4


class Link:
    """The connection's own shell runs guard.sh."""

    def __init__(
        self, connection: SharedConnection, connect_seconds: float, stall_seconds: float, cancel: Cancel
    ) -> None:
        self.error: HaulError | None = None
        self.connect_seconds = connect_seconds
        self._connection = connection
        self._stall_seconds = stall_seconds
        self._opening = threading.Semaphore(_OPENING_AT_ONCE)
        self._telling = threading.Lock()
        start = f"{library('guard')}sweep {EXPIRY_SECONDS // 86400} >/dev/null &\n"
        await_shell(connection.pipe, start, "serve", connect_seconds, cancel)

    def tell(self, script: str) -> None:
        """Have the guard run one line of script. If it is gone, it has ended all that it guarded."""
        with self._telling, suppress(OSError):
            if not self.error:
                write_all(self._connection.pipe.write_fd, encode(f"{script}\n"))

    def watch(self) -> HaulError:
        """It is ssh that notices a silent device."""
        pipe, beat_at = self._connection.pipe, 0.0
        while not self.error:
            if time.monotonic() > beat_at:
                beat_at = time.monotonic() + self._stall_seconds / 3
                self.tell(f"beat {2 * round(self._stall_seconds)}")
            poll = select.poll()
            poll.register(pipe.read_fd, select.POLLIN)
            if poll.poll(100) and not os.read(pipe.read_fd, 4096):
                self.error = link_lost(pipe.error_output().rpartition("\n")[2] or "the other end closed it")
        with self._telling:
            self._connection.close()
        return self.error

    def close(self) -> None:
        self.error = self.error or link_lost("haul closed it")

    @contextmanager
    def channel(self, cancel: Cancel, command: str = "sh", terminal: bool = False) -> Iterator[Shell]:
        def check() -> None:
            cancel.check()
            if self.error:
                raise self.error

        check()
        with closing(Shell(self._connection.arguments(command, terminal), self._connection.env, check)) as shell:
            try:
                yield shell
            except (LookupError, ValueError) as error:
                raise protocol_error(f"a malformed answer ({error!r})") from error

    @contextmanager
    def shell(self, cancel: Cancel, script: str) -> Iterator[Shell]:
        """A shell that has run `script`."""
        while not self._opening.acquire(timeout=0.05):
            cancel.check()
        opening = True
        try:
            with self.channel(cancel) as shell:
                shell.greet(script, self.connect_seconds)
                opening = False
                self._opening.release()
                yield shell
        finally:
            if opening:
                self._opening.release()
