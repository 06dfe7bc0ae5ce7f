"""A pull from a shell-only device: list, hash there, then read all that is needed as one stream."""

import hashlib
import re
from collections.abc import Iterator

from devices.sessions.results import TransferSummary
from devices.sessions.session import Meter
from devices.sessions.shell.files import ShellFileSystem, piped, read_from, read_up_to
from devices.sessions.shell.pace import paced
from transfer.base.cancel import Cancel
from transfer.base.errors import NotFound
from transfer.portable.delivery import Delivery, Need
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, FOLDER, Entry, check_listing, total_size
from transfer.portable.survey import Destination
from transfer.portable.tree import SourceChoice, TreeReader, made_up_size, source_changed

_EMPTY = hashlib.sha256().hexdigest()
_NOTHING = memoryview(b"")


class Pull:
    """One pull of the absolute path `root`."""

    def __init__(self, files: ShellFileSystem, root: str, limit_rate: int | None, cancel: Cancel) -> None:
        self._files = files
        self._root = root
        self._limit_rate = limit_rate
        self._cancel = cancel
        self._paths: list[str] = []
        self._warnings: list[str] = []

    def run(
        self, destination: Destination, name: str, index: ContentIndex, meter: Meter
    ) -> tuple[list[Entry], TransferSummary]:
        entries = self._listing(SourceChoice(destination.exclude, destination.copy_links, destination.delete))
        meter.total = size = total_size(entries)
        delivery = Delivery(
            destination, name, entries, index, self._cancel, lambda done: setattr(meter, "done", done), meter.say
        )
        with delivery.opened():
            needs = self._with_true_partials(delivery.plan())
            delivery.reserve()
            new_bytes = sum(entries[need.file].size - need.partial_size for need in needs)
            if not destination.dry_run:
                self._receive(delivery, needs)
                while not delivery.commit():
                    self._receive(delivery, list(delivery.needs.values()))
        summary = delivery.summary()
        summary["warnings"] += self._warnings
        return delivery.entries, {**summary, "bytes_new": new_bytes, "bytes_reused": size - new_bytes}

    def _listing(self, selection: SourceChoice) -> list[Entry]:
        if self._files.status(self._root, follow=True).kind == FOLDER:
            self._root = self._files.nearest_folder(self._root)[0]
        elif re.match(r"/(proc|sys)/", self._root):
            raise made_up_size(self._root)
        tree = TreeReader(self._files, self._root, selection).read()
        self._paths, self._warnings = tree.paths, tree.warnings
        located = list(zip(tree.paths, tree.entries, strict=True))
        stamps = {path: stamp for (path, entry), stamp in zip(located, tree.stamps, strict=True) if entry.size}
        try:
            if selection.complete and tree.entries[0].kind == FOLDER:
                self._files.require_listable([path for path, entry in located if entry.kind == FOLDER])
            digests = self._files.digests(stamps, required=True)
        except NotFound as error:
            raise source_changed(self._root) from error
        return check_listing(
            entry._replace(sha256=digests[path] if entry.size else _EMPTY) if entry.kind == FILE else entry
            for path, entry in located
        )

    def _with_true_partials(self, needs: list[Need]) -> list[Need]:
        """What an earlier pull left counts only if the device's file still starts with it."""
        partial = [need for need in needs if need.partial_size]
        lines = [f"{read_up_to(self._paths[need.file], need.partial_size)} | sha256sum" for need in partial]
        answers = self._files.ask("\n".join(lines)).splitlines() if lines else []
        true = {need for need, line in zip(partial, answers, strict=True) if line.startswith(need.partial_sha256)}
        return [need if need in true else Need(need.file) for need in needs]

    def _content(self, resumed: list[Need], fresh: list[Need]) -> Iterator[memoryview]:
        lines = [read_from(self._paths[need.file], need.partial_size) for need in resumed]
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
                raise source_changed(self._paths[need.file])
        if block or next(content, _NOTHING):
            raise source_changed(self._root)
