"""Many channels on one byte pipe, with heartbeats. The daemon and the helper both use it.

One thread reads and one writes, so no other thread ever blocks on a dead link.
"""

from __future__ import annotations

import errno
import fcntl
import itertools
import os
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Callable, Sequence

from devices.protocol.channel import Channel, FileSlice, Part
from devices.protocol.wire import HEADER, Kind, decode_header, decode_json, encode_json
from transfer.base.errors import HaulError, Unreachable, unpack_error
from transfer.base.units import KIB, MIB
from transfer.portable.disk import write_all

_F_SETPIPE_SZ = 1031
_SMALL = 32 * KIB


def link_lost(why: str) -> Unreachable:
    return Unreachable(
        "link_lost", f"the connection was lost: {why}", "Check the device and the network, then try again."
    )


class Connection:
    """Owns both descriptors. The daemon opens channels; the helper gets them through `on_open`."""

    def __init__(
        self,
        read_fd: int,
        write_fd: int,
        stall_seconds: float,
        on_open: Callable[[Channel, dict[str, Any]], object] | None = None,
    ) -> None:
        self.error: HaulError | None = None
        self._ended = threading.Event()
        self._read_fd, self._write_fd = read_fd, write_fd
        self._stall_seconds = stall_seconds
        self._on_open = on_open
        self._lock = threading.Lock()
        self._channels: dict[int, Channel] = {}
        self._ids = itertools.count(1)
        self._outbox: queue.SimpleQueue[list[Part] | None] = queue.SimpleQueue()
        self._heard_at = time.monotonic()
        for fd in (read_fd, write_fd):
            with suppress(OSError):  # only Linux pipes have a size; a larger one means fewer wake-ups
                fcntl.fcntl(fd, _F_SETPIPE_SZ, MIB)
        threading.Thread(target=self._read, name="link-reader", daemon=True).start()
        threading.Thread(target=self._write, name="link-writer", daemon=True).start()

    def open(self, **request: Any) -> Channel:
        channel = self._add(next(self._ids))
        self._enqueue(channel.id, Kind.OPEN, [encode_json(request)])
        return channel

    def watch(self) -> HaulError:
        """Block until the connection ends, and end it if the other side falls silent."""
        while not self._ended.wait(self._stall_seconds / 6):
            if time.monotonic() - self._heard_at > self._stall_seconds:
                self.close(
                    Unreachable(
                        "link_stalled",
                        f"the connection was silent for {self._stall_seconds:g} s",
                        "Check the device and the network, then try again.",
                    )
                )
        assert self.error
        return self.error

    def close(self, error: HaulError) -> None:
        with self._lock:
            if self.error:
                return
            self.error = error
            channels = list(self._channels.values())
        self._outbox.put(None)
        for channel in channels:
            channel.end(error)
        self._ended.set()

    def _add(self, id: int) -> Channel:
        with self._lock:
            if self.error:
                raise self.error
            self._channels[id] = channel = Channel(id, self._enqueue, self._forget)
        return channel

    def _forget(self, id: int) -> None:
        with self._lock:
            self._channels.pop(id, None)

    def _enqueue(self, id: int, kind: Kind, parts: Sequence[Part]) -> int:
        length = sum(part.length if isinstance(part, FileSlice) else len(part) for part in parts)
        self._outbox.put([HEADER.pack(id, kind, length), *parts])
        return HEADER.size + length

    def _read(self) -> None:
        try:
            while not self.error:
                id, kind, length = decode_header(self._read_exactly(HEADER.size))
                self._route(id, kind, self._read_exactly(length))
        except HaulError as error:
            self.close(error)
        except Exception as error:
            self.close(link_lost(str(error)))
        finally:
            os.close(self._read_fd)

    def _route(self, id: int, kind: Kind, payload: bytearray) -> None:
        channel = self._channels.get(id)
        if kind == Kind.OPEN:
            if self._on_open:
                self._on_open(self._add(id), decode_json(payload))
        elif channel and kind == Kind.CLOSE:
            packed, channel.was_closed_by_peer = decode_json(payload), True
            channel.end(unpack_error(packed) if packed else None)
        elif channel and kind != Kind.PING:
            channel.accept(kind, payload)

    def _read_exactly(self, size: int) -> bytearray:
        data = bytearray(size)
        view = memoryview(data)
        while view:
            count = os.readv(self._read_fd, [view])
            if not count:
                raise link_lost("the other end closed it")
            self._heard_at = time.monotonic()
            view = view[count:]
        return data

    def _write(self) -> None:
        try:
            while not self.error:
                try:
                    frame = self._outbox.get(timeout=self._stall_seconds / 3)
                except queue.Empty:
                    frame = [HEADER.pack(0, Kind.PING, 0)]
                if frame:
                    self._write_frame(frame)
                del frame  # it may be what holds a file open
        except OSError as error:
            self.close(link_lost(error.strerror or str(error)))
        finally:
            os.close(self._write_fd)

    def _write_frame(self, parts: list[Part]) -> None:
        small = b""
        for part in parts:
            if not isinstance(part, FileSlice) and len(part) < _SMALL:
                small += part
                continue
            write_all(self._write_fd, small)
            small = b""
            if isinstance(part, FileSlice):
                self._write_slice(part)
            else:
                write_all(self._write_fd, part)
        if small:
            write_all(self._write_fd, small)

    def _write_slice(self, part: FileSlice) -> None:
        """A file that shrank or cannot be read is made up with zeros; its digest then fails, not the link."""
        fd, offset, end = part.file.fd, part.offset, part.offset + part.length
        try:
            while sys.platform == "linux" and offset < end:
                count = os.sendfile(self._write_fd, fd, offset, end - offset)
                if not count:
                    break
                offset += count
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.ECONNRESET):
                raise
        if offset < end:
            rest = b""
            with suppress(OSError):
                rest = os.pread(fd, end - offset, offset)
            write_all(self._write_fd, rest.ljust(end - offset, b"\0"))
