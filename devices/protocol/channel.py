"""One request's two-way stream of messages on a connection, with flow control."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from typing import Any, Callable, NamedTuple, Sequence, Union

from devices.protocol.messages import Message, Note, Shape, checked
from devices.protocol.wire import HEADER, Kind, decode_json, encode_json, protocol_error
from transfer.base.errors import Cancelled, HaulError, pack_error
from transfer.base.units import KIB, MIB

MIN_WINDOW = 128 * KIB
MAX_WINDOW = 8 * MIB
STREAM_WINDOW = 2 * MIB  # for a forwarded connection, of which many may wait for slow readers
# The window shrinks when messages queue for longer than this, so that a push on a slow link leaves room for a command.
_QUEUEING_SECONDS = 0.15
_MAX_BACKLOG = 4 * MAX_WINDOW
_SLOW_FOR_SECONDS = 3600


class OpenFile:
    """A descriptor that closes when the last reference goes, which may be a frame that is still queued."""

    fd = -1

    def __init__(self, path: str) -> None:
        self.fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def __del__(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)


class FileSlice(NamedTuple):
    """Bytes that go from a file to the link without passing through Python."""

    file: OpenFile
    offset: int
    length: int


Part = Union[bytes, bytearray, memoryview, FileSlice]


class Slowness:
    """Whether a connection has lately kept a sender waiting, so that the next need not find that out anew."""

    def __init__(self) -> None:
        self._until = 0.0

    def note(self) -> None:
        self._until = time.monotonic() + _SLOW_FOR_SECONDS

    def __bool__(self) -> bool:
        return time.monotonic() < self._until


class Channel:
    """One request's stream. Any thread may send, and one may receive; both block, and raise once it has ended.

    `on_note` is given unchecked JSON in the connection's reading thread, so it must not block. `on_end` is called once.
    `on_change` is called in that thread too, after each message or credit, for one who must not wait in `send`.
    """

    def __init__(
        self, id: int, enqueue: Callable[[int, Kind, Sequence[Part]], int], forget: Callable[[int], object]
    ) -> None:
        self.id = id
        self.on_note: Callable[[dict[str, Any]], object] = lambda note: None
        self.on_end: Callable[[], object] = lambda: None
        self.on_change: Callable[[], object] = lambda: None
        self.max_window = MAX_WINDOW
        self.error: HaulError | None = None  # set once the channel has ended
        self.answered = False
        self.was_closed_by_peer = False
        self.bytes_sent = self.bytes_received = 0
        # What the sender can tell about the link:
        self.window = 2 * MIN_WINDOW
        self.delivery_rate = 0.0
        self.peer_is_behind = False
        self.slowness = Slowness()  # a connection gives all its channels the same
        self._enqueue = enqueue
        self._forget = forget
        self._changed = threading.Condition()
        self._inbox: deque[tuple[Kind, bytearray]] = deque()
        self._backlog = 0
        self._in_flight: deque[tuple[int, float, int]] = deque()  # size, time sent, bytes in flight then
        self._flying = 0
        self._quickest = float("inf")

    @property
    def is_busy(self) -> bool:
        """Whether earlier messages are queueing for the link, and not just on their way."""
        with self._changed:
            return bool(self._in_flight) and time.monotonic() - self._in_flight[0][1] > 2 * self._quickest

    def can_send(self) -> bool:
        """Whether `send` would return or raise at once."""
        return self._flying < self.window or bool(self.error)

    def can_receive(self) -> bool:
        """Whether `receive` would return or raise at once."""
        return bool(self._inbox or self.error)

    def send(self, kind: Kind, *parts: Part) -> float:
        """Returns how many seconds it waited for the window."""
        started = time.monotonic()
        with self._changed:
            while not self.can_send():
                self._changed.wait()
            if self.error:
                raise self.error
            size, now = self._enqueue(self.id, kind, parts), time.monotonic()
            self._flying += size
            self._in_flight.append((size, now, self._flying))
            self.bytes_sent += size
        return now - started

    def send_message(self, message: Message) -> None:
        self.send(Kind.JSON, encode_json(message))

    def send_note(self, note: Note) -> None:
        """Never blocks, and does nothing once the channel has ended."""
        if not self.error:
            self._enqueue(self.id, Kind.NOTE, [encode_json(note)])

    def receive(self) -> tuple[Kind, bytearray]:
        """Messages that came before the channel's end are still delivered."""
        with self._changed:
            while not self._inbox:
                if self.error:
                    raise self.error
                self._changed.wait()
            kind, payload = self._inbox.popleft()
            self._backlog -= HEADER.size + len(payload)
            if not self.error:
                self._enqueue(self.id, Kind.CREDIT, [bytes([len(self._inbox) > 1])])
        return kind, payload

    def receive_message(self, shape: type[Shape]) -> Shape:
        """Raises a protocol error if the next message is of another shape."""
        return checked(shape, self.receive_json())

    def receive_json(self) -> dict[str, Any]:
        """Unchecked, for where more than one shape may come."""
        kind, payload = self.receive()
        if kind != Kind.JSON:
            raise protocol_error(f"{kind.name} came instead of JSON")
        return decode_json(payload)

    def close(self, error: HaulError | None = None) -> None:
        """End the channel from this side, dropping what has not been read."""
        if not self.error:
            self._enqueue(self.id, Kind.CLOSE, [encode_json(pack_error(error) if error else {})])
        with self._changed:
            self._inbox.clear()
        self.end(error)

    def end(self, error: HaulError | None) -> None:
        with self._changed:
            if self.error:
                return
            self.error = error or Cancelled("closed", "the other end stopped the request", "Try again.")
            self._changed.notify_all()
        self._forget(self.id)
        self.on_end()

    def accept(self, kind: Kind, payload: bytearray) -> None:
        """Called by the connection's reader, which must never block."""
        self.answered = True
        if kind == Kind.NOTE:
            self.on_note(decode_json(payload))
            return
        with self._changed:
            if kind == Kind.CREDIT:
                self._credit(any(payload))
            else:
                self._inbox.append((kind, payload))
                self._backlog += HEADER.size + len(payload)
                self.bytes_received += HEADER.size + len(payload)
                if self._backlog > _MAX_BACKLOG:
                    raise protocol_error("it ignores flow control")
            self._changed.notify_all()
        self.on_change()

    def _credit(self, peer_is_behind: bool) -> None:
        if not self._in_flight:
            raise protocol_error("credit for nothing")
        size, sent_at, ahead = self._in_flight.popleft()
        self._flying -= size
        seconds = max(time.monotonic() - sent_at, 1e-6)
        self._quickest = min(self._quickest, seconds)
        change = size if seconds < self._quickest + _QUEUEING_SECONDS else -size // 2
        self.window = max(MIN_WINDOW, min(self.max_window, self.window + change))
        self.peer_is_behind = peer_is_behind
        if size >= 4 * KIB:
            self.delivery_rate = ahead / seconds
