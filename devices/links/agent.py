"""The `agent:` link. The device dials in, and whoever answers relays its bytes through a socket pair."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from devices.links.pipe import timed_out
from transfer.base.cancel import Cancel
from transfer.base.errors import HaulError, Unreachable
from transfer.base.units import MIB

TARGET = "agent:"
_HINT = "Check that it is on and reaches the daemon; its log is ~/.local/share/haul-agent-*/log."


class AgentPipe:
    """`far_end` stands for the device's shell."""

    def __init__(self, python: str) -> None:
        self.python = python  # the one that the agent runs on, which need not be on its PATH
        self.taken = self.ended = False
        self._near_end, self.far_end = socket.socketpair()
        self._near_copy = self._near_end.dup()  # each direction is polled by itself
        self.read_fd, self.write_fd = self._near_end.fileno(), self._near_copy.fileno()
        for end in (self._near_end, self.far_end):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)

    def take_descriptors(self) -> tuple[int, int]:
        return os.dup(self.read_fd), os.dup(self.write_fd)

    def error_output(self) -> str:
        return ""

    def silence(self, seconds: float) -> HaulError:
        return timed_out(seconds)

    def failure(self, printed: str) -> HaulError:
        return Unreachable("link_lost", f"its agent hung up before the helper had started. {printed}".strip(), _HINT)

    def hang_up(self) -> None:
        """Both ends read the end of the stream."""
        self.ended = True
        with suppress(OSError):
            self.far_end.shutdown(socket.SHUT_RDWR)

    def close(self, force: bool) -> None:
        self.ended = True
        with suppress(OSError):
            self._near_end.shutdown(socket.SHUT_RDWR)
        self._near_end.close()
        self._near_copy.close()


class Switchboard:
    """Holds the newest call of each agent."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._calls: dict[str, AgentPipe] = {}

    @contextmanager
    def answering(self, device_id: str, python: str) -> Iterator[AgentPipe]:
        """An agent calls again only once it has given up its last call, so that one is ended."""
        pipe = AgentPipe(python)
        with self._changed:
            self.hang_up(device_id)
            self._calls[device_id] = pipe
            self._changed.notify_all()
        try:
            yield pipe
        finally:
            with self._changed:
                if self._calls.get(device_id) is pipe:
                    del self._calls[device_id]
                pipe.far_end.close()
                if not pipe.taken:
                    pipe.close(force=True)

    def hang_up(self, device_id: str) -> None:
        with self._changed:
            if pipe := self._calls.pop(device_id, None):
                pipe.hang_up()

    def take(self, device_id: str, timeout: float, cancel: Cancel) -> AgentPipe:
        """Waits for the agent to call, as it does every few seconds while it is not connected."""
        deadline = time.monotonic() + timeout
        with self._changed:
            while True:
                cancel.check()
                pipe = self._calls.get(device_id)
                if pipe and not pipe.taken:
                    pipe.taken = True
                    return pipe
                if time.monotonic() > deadline:
                    raise Unreachable("agent_offline", f"its agent has not called within {timeout:g} s", _HINT)
                self._changed.wait(0.2)
