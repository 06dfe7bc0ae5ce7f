"""A port on loopback that accepts connections and says nothing, as a board does that hangs while it boots."""

import socket
from contextlib import suppress


class SilentPort:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._listener.setblocking(False)
        self._callers = []
        self.target = f"ssh://127.0.0.1:{self._listener.getsockname()[1]}"

    @property
    def calls(self):
        """How many connections it has had."""
        with suppress(BlockingIOError):
            while True:
                self._callers.append(self._listener.accept()[0])
        return len(self._callers)

    def close(self):
        for end in (self._listener, *self._callers):
            end.close()
