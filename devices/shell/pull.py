"""A pull from a shell-only device: list, hash there, then read all that is needed as one stream."""

import hashlib
import re
import shlex
from collections.abc import Iterator

from devices.session import Json, Meter
from devices.shell.files import SPECIAL, Files, Status, piped
from devices.shell.pace import paced
from transfer.portable.cancel import Cancel
from transfer.portable.delivery import Delivery, Need
from transfer.portable.errors import Conflict, Invalid
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, FOLDER, LINK, MODE_BITS, Entry, check_listing, total_size
from transfer.portable.survey import Destination
from transfer.portable.tree import Exclusions, made_up_size

_EMPTY = hashlib.sha256().hexdigest()
_NOTHING = memoryview(b"")
_MAX_NAMED = 5


class Pull:
    def __init__(self, files: Files, root: str, limit_rate: int | None, cancel: Cancel) -> None:
        self._files = files
        self._root = root
        self._limit_rate = limit_rate
        self._cancel = cancel
        self._paths: list[str] = []
        self._warnings: list[str] = []

    def run(self, destination: Destination, name: str, index: ContentIndex, meter: Meter) -> tuple[list[Entry], Json]:
        entries = self._listing(Exclusions(destination.exclude))
        meter.total = size = total_size(entries)
        delivery = Delivery(destination, name, entries, index, self._cancel, lambda done: setattr(meter, "done", done))
        with delivery.opened():
            needs = self._with_true_partials(delivery.plan())
            delivery.reserve()
            new_bytes = sum(entries[need.file].size - need.partial_size for need in needs)
            if not destination.dry_run:
                self._receive(delivery, needs)
                delivery.copy_held()
                self._receive(delivery, list(delivery.needs.values()))
                delivery.commit()
        summary = delivery.summary()
        summary["warnings"] += self._warnings
        return delivery.entries, {**summary, "bytes_new": new_bytes, "bytes_reused": size - new_bytes}

    def _listing(self, exclusions: Exclusions) -> list[Entry]:
        def wanted(path: str, status: Status) -> bool:
            return not exclusions.match(path, path.rpartition("/")[2], status.kind == FOLDER)

        top = self._files.status(self._root, follow=True)
        if top.kind == SPECIAL:
            message = f"cannot read {self._root}: it is neither a file nor a folder"
            raise Invalid("special_file", message, "Copy it to a file first.")
        if top.kind == FILE and re.match(r"/(proc|sys)/", self._root):
            raise made_up_size(self._root)
        below = self._files.walk(self._root, wanted) if top.kind == FOLDER else ()
        found = [("", top), *(pair for pair in below if wanted(*pair))]
        if special := [path for path, status in found if status.kind == SPECIAL]:
            names = ", ".join(special[:_MAX_NAMED])
            self._warnings.append(f"left out {len(special)} sockets, pipes or device files: {names}")
        found = [(path, status) for path, status in found if status.kind != SPECIAL]
        self._paths = [status.path for _, status in found]
        targets = self._files.link_targets([status.path for _, status in found if status.kind == LINK])
        digests = self._files.digests([status for _, status in found if status.size], required=True)
        return check_listing(
            Entry(
                path,
                status.kind,
                status.size,
                status.mode & MODE_BITS,
                status.mtime * 10**9,
                digests[status.path] if status.size else _EMPTY if status.kind == FILE else "",
                targets.get(status.path, ""),
            )
            for path, status in found
        )

    def _with_true_partials(self, needs: list[Need]) -> list[Need]:
        """What an earlier pull left counts only if the device's file still starts with it."""
        partial = [need for need in needs if need.partial_size]
        lines = [f"head -c {need.partial_size} {shlex.quote(self._paths[need.file])} | sha256sum" for need in partial]
        answers = self._files.ask("\n".join(lines)).splitlines() if lines else []
        true = {need for need, line in zip(partial, answers, strict=True) if line.startswith(need.partial_sha256)}
        return [need if need in true else Need(need.file) for need in needs]

    def _content(self, resumed: list[Need], fresh: list[Need]) -> Iterator[memoryview]:
        lines = [f"tail -c +{need.partial_size + 1} {shlex.quote(self._paths[need.file])}" for need in resumed]
        lines += [piped((self._paths[need.file] for need in fresh), "xargs -0 cat")] if fresh else []
        if lines:
            blocks = self._files.shell.stream(self._files.action, "\n".join(lines))
            yield from (memoryview(block) for block in paced(blocks, self._limit_rate, self._cancel))

    def _receive(self, delivery: Delivery, needs: list[Need]) -> None:
        """The sizes in the listing say where each file ends. If one has changed, a digest fails."""
        entries = delivery.entries
        resumed = [need for need in needs if 0 < need.partial_size < entries[need.file].size]
        fresh = [need for need in needs if 0 == need.partial_size < entries[need.file].size]
        whole = [need for need in needs if need.partial_size == entries[need.file].size]
        content, block = self._content(resumed, fresh), _NOTHING
        for need in (*whole, *resumed, *fresh):
            delivery.begin(need.file, resume=need.partial_size > 0)
            left = entries[need.file].size - need.partial_size
            while left and (block := block or next(content, _NOTHING)):
                piece, block = block[:left], block[left:]
                delivery.write(piece)
                left -= len(piece)
            if not delivery.end(entries[need.file].sha256):
                self._files.forget(self._paths[need.file])
                raise self._changed(self._paths[need.file])
        if block or next(content, _NOTHING):
            raise self._changed(self._root)

    def _changed(self, path: str) -> Conflict:
        hint = "Nothing was replaced. Wait until it is complete, or pull a copy of it."
        return Conflict("source_changed", f"{path} changed while it was being read", hint)
