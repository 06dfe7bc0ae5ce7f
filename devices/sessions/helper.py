"""A session with a device that runs the helper."""

import base64
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from devices.links.pipe import Pipe
from devices.protocol.channel import Channel
from devices.protocol.connection import Connection, link_lost
from devices.protocol.receiver import Receiver
from devices.protocol.sender import Sender
from devices.protocol.wire import OUTPUT, Kind, decode_json, protocol_error
from devices.sessions.session import Command, CommandInput, Json, Meter, OnOutput
from transfer.base.cancel import Cancel, cancelled
from transfer.base.errors import HaulError
from transfer.portable.catalog import Catalog
from transfer.portable.index import ContentIndex
from transfer.portable.listing import Entry, last_part
from transfer.portable.survey import Destination

_VERDICT_SECONDS = 60


class _ChannelInput:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def write(self, data: bytes) -> None:
        self._channel.send(Kind.DATA, data)

    def close(self) -> None:
        self._channel.send_json()

    def resize(self, rows: int, columns: int) -> None:
        self._channel.note(size=[rows, columns])


class HelperSession:
    lacks: tuple[str, ...] = ()

    def __init__(self, pipe: Pipe, stall_seconds: float) -> None:
        self._pipe = pipe
        self._connection = Connection(*pipe.take_descriptors(), stall_seconds)

    @property
    def alive(self) -> bool:
        return not self._connection.error

    def watch(self) -> HaulError:
        error = self._connection.watch()
        self._pipe.close(force=error.code != "link_lost")
        return error

    def close(self) -> None:
        self._connection.close(link_lost("haul closed it"))

    @contextmanager
    def _request(
        self, cancel: Cancel, meter: Meter | None = None, may_abandon: Callable[[], bool] = lambda: True, **request: Any
    ) -> Iterator[Channel]:
        cancel.check()
        channel = self._connection.open(**request)
        giving_up = threading.Timer(_VERDICT_SECONDS, channel.close, [cancelled()])
        giving_up.daemon = True

        def stop() -> None:
            if may_abandon():
                channel.close(cancelled())
            else:  # only the device knows whether it is too late
                channel.note(cancel=True)
                giving_up.start()

        try:
            with cancel.calling(stop):
                yield channel
        except (LookupError, TypeError, ValueError, struct.error) as error:
            raise protocol_error(f"a malformed message ({error!r})") from error
        finally:
            giving_up.cancel()
            channel.close()
            if meter:
                meter.reached |= channel.answered
                meter.wire_bytes += channel.bytes_sent if request["op"] == "push" else channel.bytes_received

    def push(self, catalog: Catalog, destination: Destination, limit_rate: int | None, meter: Meter) -> Json:
        request = {"op": "push", "destination": asdict(destination), "name": catalog.tree.name}
        sender: Sender | None = None

        def on_note(note: Json) -> None:
            meter.done, meter.note = int(note.get("done", meter.done)), str(note.get("note", meter.note))

        with self._request(catalog.cancel, meter, lambda: not (sender and sender.has_sent_all), **request) as channel:
            channel.on_note = on_note
            sender = Sender(channel, catalog, destination.dry_run, limit_rate)
            try:
                return sender.run()
            except HaulError:
                # Only the device's own word, a verdict or an error, says what became of a commit.
                unanswered = not channel.was_closed_by_peer
                meter.may_have_committed |= sender.has_sent_all and unanswered and not destination.dry_run
                raise

    def pull(
        self,
        path: str,
        destination: Destination,
        limit_rate: int | None,
        index: ContentIndex,
        meter: Meter,
        cancel: Cancel,
    ) -> tuple[list[Entry], Json]:
        def on_progress(done: int, total: int) -> None:
            meter.done, meter.total = done, total

        request: Json = {
            "path": path,
            "exclude": destination.exclude,
            "copy_links": destination.copy_links,
            "complete": destination.delete,
            "dry_run": destination.dry_run,
            "limit_rate": limit_rate,
        }
        with self._request(cancel, meter, op="pull", **request) as channel:
            receiver = Receiver(channel, destination, last_part(path, "pulled"), index, cancel, on_progress, meter.say)
            summary = receiver.run()
            with suppress(HaulError):  # the files are in place, whatever becomes of the link now
                channel.send_json()
            return receiver.delivery.entries, summary

    def run(
        self, command: Command, on_start: Callable[[CommandInput], None], on_output: OnOutput, cancel: Cancel
    ) -> Json:
        with self._request(cancel, op="exec", **vars(command)) as channel:
            channel.receive_json()
            on_start(_ChannelInput(channel))
            while True:
                kind, payload = channel.receive()
                if kind != Kind.DATA:
                    status = decode_json(payload)
                    signal = status["signal"] and int(status["signal"])
                    return {
                        "exit_code": int(status["exit_code"]),
                        "signal": signal,
                        "timed_out": bool(status["timed_out"]),
                    }
                stream, cursor = OUTPUT.unpack_from(payload)
                on_output(stream, cursor, bytes(memoryview(payload)[OUTPUT.size :]))

    def discard(self, command_id: str, cancel: Cancel) -> None:
        with self._request(cancel, op="discard", id=command_id) as channel:
            channel.receive_json()

    def list_folder(self, path: str, after: str, limit: int, cancel: Cancel) -> Json:
        with self._request(cancel, op="list", path=path, after=after, limit=limit) as channel:
            return channel.receive_json()

    def read_window(self, path: str, offset: int, length: int, cancel: Cancel) -> tuple[bytes, int, int]:
        with self._request(cancel, op="read", path=path, offset=offset, length=length) as channel:
            reply = channel.receive_json()
            return base64.b64decode(reply["data"])[:length], int(reply["offset"]), int(reply["size"])
