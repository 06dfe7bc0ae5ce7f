"""What can be asked of a connected device, whatever the link. Every call blocks its thread."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from transfer.base.cancel import Cancel
from transfer.base.errors import HaulError
from transfer.portable.catalog import Catalog
from transfer.portable.index import ContentIndex
from transfer.portable.listing import Entry
from transfer.portable.survey import Destination

Json = dict[str, Any]


@dataclass
class Meter:
    """One device's progress in one job, across reconnections."""

    done: int = 0
    total: int | None = None
    wire_bytes: int = 0
    reached: bool = False  # the device has answered, so a lost link is worth waiting out
    note: str = ""
    may_have_committed: bool = False  # contact was lost while the device was putting the files in place

    def advance(self, count: int) -> None:
        self.done += count

    def say(self, note: str) -> None:
        self.note = note


@dataclass(frozen=True)
class Command:
    id: str
    command: str | list[str]  # a script for `sh`, or exact arguments
    cwd: str = ""
    env: dict[str, str] = field(default_factory=dict)
    stdin: str = ""
    timeout: float | None = None
    tty: tuple[int, int] | None = None  # rows and columns
    streams_stdin: bool = False
    durable: bool = False
    # For collecting a durable command after a lost link:
    started: bool = False
    cursor: int = 0


class CommandInput(Protocol):
    def write(self, data: bytes) -> None: ...
    def close(self) -> None: ...
    def resize(self, rows: int, columns: int) -> None: ...


OnOutput = Callable[[int, int, bytes], None]  # stream, cursor, data; blocking holds the command back


class Session(Protocol):
    lacks: tuple[str, ...]  # features that this device goes without

    @property
    def alive(self) -> bool: ...

    def watch(self) -> HaulError:
        """Block until the link has ended and is cleaned up; returns why."""

    def close(self) -> None: ...

    def push(self, catalog: Catalog, destination: Destination, limit_rate: int | None, meter: Meter) -> Json:
        """Returns the summary of `Delivery`, with `bytes_new` and `bytes_reused`."""

    def pull(
        self,
        path: str,
        destination: Destination,
        limit_rate: int | None,
        index: ContentIndex,
        meter: Meter,
        cancel: Cancel,
    ) -> tuple[list[Entry], Json]:
        """Returns the listing with its digests, and a summary as for `push`."""

    def run(
        self, command: Command, on_start: Callable[[CommandInput], None], on_output: OnOutput, cancel: Cancel
    ) -> Json:
        """Returns `exit_code`, `signal` and `timed_out`. Cancelling ends the command, unless it is durable."""

    def discard(self, command_id: str, cancel: Cancel) -> None:
        """End a durable command if it still runs, and remove its record from the device."""

    def list_folder(self, path: str, after: str, limit: int, cancel: Cancel) -> Json:
        """Returns `path`, `items` and `more`."""

    def read_window(self, path: str, offset: int, length: int, cancel: Cancel) -> tuple[bytes, int, int]:
        """Returns the bytes, their offset and the file's size."""
