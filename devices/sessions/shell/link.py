"""The one SSH connection to a shell-only device. Each piece of work opens a shell on it, as a channel."""

import itertools
import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from devices.links.handshake import await_shell
from devices.links.sharing import SharedConnection
from devices.protocol.connection import link_lost
from devices.protocol.wire import protocol_error
from devices.sessions.shell.shell import Shell, encode, library
from transfer.base.cancel import Cancel
from transfer.base.errors import HaulError
from transfer.portable.disk import write_all
from transfer.portable.staging import EXPIRY_SECONDS

# A channel that the server refuses becomes a connection of its own, and Dropbear lets five sign in at a time.
_OPENING_AT_ONCE = 4
_OPENING_TRIES = 6
OPENED = "haul-channel-open"


class Link:
    """The connection's own shell runs guard.sh."""

    def __init__(
        self, connection: SharedConnection, connect_seconds: float, stall_seconds: float, cancel: Cancel
    ) -> None:
        self.error: HaulError | None = None
        self._connect_seconds = connect_seconds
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
    def channel(self, cancel: Cancel, script: str, terminal: bool = False) -> Iterator[Shell]:
        """Runs a line that any login shell can quote. It prints OPENED, and only then gets input."""

        def check() -> None:
            cancel.check()
            if self.error:
                raise self.error

        arguments = self._connection.arguments(f"exec sh -c '{script}'", terminal)
        with closing(self._open(arguments, check)) as shell:
            try:
                yield shell
            except (LookupError, ValueError) as error:
                raise protocol_error(f"a malformed answer ({error!r})") from error

    @contextmanager
    def shell(self, cancel: Cancel, script: str) -> Iterator[Shell]:
        """A shell that has run `script`."""
        with self.channel(cancel, f"echo {OPENED}; exec sh") as shell:
            shell.prepare(script)
            yield shell

    def _open(self, arguments: list[str], check: Callable[[], None]) -> Shell:
        """Some releases of Dropbear close a new channel if another one's process ends just then."""
        while not self._opening.acquire(timeout=0.05):
            check()
        try:
            for tries in itertools.count(1):
                check()
                shell = Shell(arguments, self._connection.env, check)
                try:
                    shell.pass_over(f"{OPENED}\n", self._connect_seconds)
                    break
                except HaulError as error:
                    shell.close()
                    if error.code != "link_lost" or tries == _OPENING_TRIES:
                        raise
        finally:
            self._opening.release()
        return shell
