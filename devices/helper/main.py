"""The helper's entry point: serves one connection on stdin and stdout, a thread for each request."""

from __future__ import annotations

import os
import resource
import signal
import threading
import time
import traceback
from contextlib import closing, suppress
from typing import Any, Callable

from devices.helper.browse import list_folder, read_window
from devices.helper.commands import run_command
from devices.helper.paths import resolve, state_path
from devices.helper.spool import Spool, expire_spools
from devices.protocol.channel import Channel
from devices.protocol.connection import Connection
from devices.protocol.receiver import Receiver
from devices.protocol.sender import Sender
from transfer.base.cancel import Cancel
from transfer.base.errors import HaulError, explain
from transfer.portable.catalog import Catalog
from transfer.portable.index import ContentIndex
from transfer.portable.staging import expire_staging
from transfer.portable.survey import Destination
from transfer.portable.tree import read_tree

_PROGRESS_SECONDS = 0.1
_SWEEP_SECONDS = 3600
_OPEN_FILES = 4096  # a command takes five


def _cancel_with(channel: Channel) -> Cancel:
    cancel = Cancel()
    channel.on_end = cancel.set
    channel.on_note = lambda note: cancel.set()
    if channel.error:
        cancel.set()
    return cancel


class Helper:
    def __init__(self) -> None:
        with suppress(OSError):
            os.makedirs(state_path(), 0o700, exist_ok=True)
        self._index = ContentIndex(state_path("index.db"))
        self._handlers: dict[str, Callable[[Channel, dict[str, Any]], dict[str, Any] | None]] = {
            "push": self._receive,
            "pull": self._send,
            "exec": run_command,
            "discard": self._discard,
            "list": lambda _, request: list_folder(resolve(request["path"]), request["after"], request["limit"]),
            "read": lambda _, request: read_window(resolve(request["path"]), request["offset"], request["length"]),
        }

    def accept(self, channel: Channel, request: dict[str, Any]) -> None:
        # Not a daemon thread: the process must outlive its link until durable commands have ended.
        threading.Thread(target=self._serve, args=[channel, request], name=request["op"], daemon=False).start()

    def _serve(self, channel: Channel, request: dict[str, Any]) -> None:
        try:
            reply = self._handlers[request["op"]](channel, request)
            if reply is not None:
                channel.send_json(**reply)
            channel.close()
        except HaulError as error:
            channel.close(error)
        except OSError as error:
            channel.close(explain(f"finish the {request['op']} on the device", error))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            message = f"the helper failed at {place.filename}:{place.lineno}: {error!r}"
            channel.close(HaulError("helper_error", message, "This is a fault in haul; please report it."))

    def _receive(self, channel: Channel, request: dict[str, Any]) -> dict[str, Any]:
        reported_at = 0.0

        def report(done: int, total: int) -> None:
            nonlocal reported_at
            if time.monotonic() - reported_at > _PROGRESS_SECONDS:
                reported_at = time.monotonic()
                channel.note(done=done)

        destination = Destination(**request["destination"])
        destination.path = resolve(destination.path)
        name, cancel = request["name"], _cancel_with(channel)
        return Receiver(
            channel, destination, name, self._index, cancel, report, lambda text: channel.note(note=text)
        ).run()

    def _send(self, channel: Channel, request: dict[str, Any]) -> None:
        tree = read_tree(resolve(request["path"]), request["exclude"], request["copy_links"], request["complete"])
        with closing(Catalog(tree, self._index, _cancel_with(channel))) as catalog:
            Sender(channel, catalog, request["dry_run"], request["limit_rate"]).run()

    def _discard(self, channel: Channel, request: dict[str, Any]) -> dict[str, Any]:
        Spool(request["id"]).discard()
        return {}

    def sweep(self) -> None:
        while True:
            expire_staging(self._index)
            expire_spools()
            time.sleep(_SWEEP_SECONDS)


def main(stall_seconds: float) -> None:
    # A handler rather than SIG_IGN, which commands would inherit.
    signal.signal(signal.SIGHUP, lambda *_: None)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    read_fd, write_fd = os.dup(0), os.dup(1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    helper = Helper()
    threading.Thread(target=helper.sweep, name="sweep", daemon=True).start()
    Connection(read_fd, write_fd, stall_seconds, helper.accept).watch()
    os.dup2(nowhere, 2)
