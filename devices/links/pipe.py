"""A byte pipe to a shell on a device, and the kind that is a child process."""

import os
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Protocol

from transfer.base.errors import HaulError, Unreachable, attempting

_KEPT_LINES = 24
_MAX_LINE = 1000


def timed_out(seconds: float) -> Unreachable:
    return Unreachable(
        "connect_timeout", f"no answer within {seconds:g} s", "Check that it is on, and that the network reaches it."
    )


class Pipe(Protocol):
    """The input and output of a shell on a device."""

    read_fd: int
    write_fd: int

    def take_descriptors(self) -> tuple[int, int]:
        """Hand over both descriptors; closing them is now the caller's job."""

    def error_output(self) -> str:
        """The last lines that came by another way than the pipe."""

    def failure(self, printed: str) -> HaulError:
        """Why the pipe ended before its shell answered, given the last it printed."""

    def silence(self, seconds: float) -> HaulError:
        """Why its shell has not answered for so long. The pipe is of no use afterwards."""

    def close(self, force: bool) -> None: ...


class ProcessPipe:
    """The standard streams of a child process. Its last error lines are kept to explain a failure."""

    def __init__(self, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        (stdin, self.write_fd), (self.read_fd, stdout) = os.pipe(), os.pipe()
        self._descriptors = [self.read_fd, self.write_fd]
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        try:
            with attempting(f"run {arguments[0]}"):
                # A session of its own has no terminal to prompt on, and gets no Ctrl-C meant for the daemon.
                self.process = subprocess.Popen(
                    arguments, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, env=env, start_new_session=True
                )
        except HaulError:
            self._close_descriptors()
            raise
        finally:
            os.close(stdin)
            os.close(stdout)
        self._reaper = threading.Thread(target=self._drain_and_reap, name="link-stderr", daemon=True)
        self._reaper.start()

    def _drain_and_reap(self) -> None:
        assert self.process.stderr
        with self.process.stderr as errors:
            for line in iter(lambda: errors.readline(_MAX_LINE), b""):
                self._lines.append(line.decode(errors="replace").strip())
        self.process.wait()

    def take_descriptors(self) -> tuple[int, int]:
        self._descriptors = []
        return self.read_fd, self.write_fd

    def error_output(self) -> str:
        self._reaper.join(1)
        return "\n".join(filter(None, list(self._lines)))

    def failure(self, printed: str) -> HaulError:
        said = self.error_output() or printed or "it printed nothing"
        return Unreachable("helper_failed", f"the helper did not start: {said}", "Check that `sh` runs on the device.")

    def silence(self, seconds: float) -> HaulError:
        return timed_out(seconds)

    def close_input(self) -> None:
        self._descriptors.remove(self.write_fd)
        os.close(self.write_fd)

    def close(self, force: bool) -> None:
        """Unforced, a local helper stays for as long as its durable commands run."""
        self._close_descriptors()
        if force:
            self.process.kill()

    def _close_descriptors(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())
