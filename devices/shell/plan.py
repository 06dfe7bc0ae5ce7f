"""Compares a listing with what a shell-only device holds, and writes the script that commits the difference."""

import posixpath
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from devices.shell.files import SPECIAL, Files, Status, piped
from transfer.portable.catalog import Catalog
from transfer.portable.commit import FEW_SYNCS
from transfer.portable.errors import Conflict
from transfer.portable.listing import FILE, FOLDER, LINK, MODE_BITS, Entry
from transfer.portable.staging import Staging
from transfer.portable.survey import Destination, Survey, meet_other_kind, spared_error
from transfer.portable.tree import Exclusions

_LAST_TIME = 253402300799  # the end of the year 9999


def mtime_of(entry: Entry) -> int:
    return max(0, min(entry.mtime_ns // 10**9, _LAST_TIME))


def staged_name(entry: Entry) -> str:
    return Staging.name_for(entry.path)


class Plan:
    """All keyed by entry number, as in a `Survey`."""

    def __init__(self, files: Files, catalog: Catalog, root: str, destination: Destination) -> None:
        self.entries = entries = catalog.page(0, len(catalog.tree.entries))
        self._files = files
        self._destination = destination
        self._root = root
        self._spared: set[str] = set()
        self._held = self._look()
        self.found = Survey()
        self.present: dict[int, Status] = {}
        for number, entry in enumerate(entries):
            self.found.targets.append(posixpath.join(root, entry.path) if number else root)
            status = self._held.get(entry.path)
            if status and status.kind == entry.kind:
                self.present[number] = status
            elif status:
                meet_other_kind(self.found, entry, status.kind.replace(SPECIAL, "special file"), destination)
        if destination.keep_mode and 0 in self.present:
            entries[0] = entries[0]._replace(mode=self.present[0].mode & MODE_BITS)
        listed = {entry.path for entry in entries}
        unlisted = [status for path, status in self._held.items() if destination.delete and path not in listed]
        in_the_way = tuple(f"{path}/" for path in self.found.obstacles)
        for path in self._spared:
            if path.startswith(in_the_way):
                raise spared_error(path)
        self.extras = [status for status in unlisted if not status.path.startswith(in_the_way)]
        self.deleted = [*self.found.obstacles, *(status.path for status in unlisted)]
        self.needed = self._needed_files(catalog)
        links = files.link_targets([status.path for status in self.present.values() if status.kind == LINK])
        self._links = [n for n, e in enumerate(entries) if e.kind == LINK and links.get(self._target(n)) != e.target]
        self._folders = [n for n, entry in enumerate(entries) if entry.kind == FOLDER and n not in self.present]
        changed = [*map(self._target, (*self.needed, *self._links, *self._folders)), *self.deleted]
        self._changed_folders = {posixpath.dirname(path) for path in changed}

    def _target(self, number: int) -> str:
        return self.found.targets[number]

    def _look(self) -> dict[str, Status]:
        """What is there, without what is excluded. Only deleting looks into folders that the listing lacks."""
        kinds = {entry.path: entry.kind for entry in self.entries}
        exclusions = Exclusions(self._destination.exclude)

        def counts(path: str, status: Status) -> bool:
            excluded = exclusions.match(path, posixpath.basename(path), status.kind == FOLDER)
            if excluded:
                self._spared.add(status.path)
            return path in kinds or (self._destination.delete and not excluded)

        def descend(path: str, status: Status) -> bool:
            return (self._destination.delete or kinds.get(path) == FOLDER) and counts(path, status)

        top = self._files.existing([self._root]).get(self._root)
        below = self._files.walk(self._root, descend) if top and top.kind == kinds[""] == FOLDER else ()
        return {"": top, **{path: status for path, status in below if counts(path, status)}} if top else {}

    def _needed_files(self, catalog: Catalog) -> list[int]:
        alike = {n: s for n, s in self.present.items() if s.kind == FILE and s.size == self.entries[n].size}
        digests = self._files.digests(list(alike.values()))
        kept = {number for number, status in alike.items() if digests.get(status.path) == catalog.digest(number)}
        return [number for number, entry in enumerate(self.entries) if entry.kind == FILE and number not in kept]

    def _changed_present_folders(self) -> list[Status]:
        return [s for s in self._held.values() if s.kind == FOLDER and s.path in self._changed_folders]

    def require_writable(self, stage: str) -> None:
        """Find out now, not halfway through, that a folder cannot take its files. Between disks, mv would copy."""
        folders = self._changed_present_folders()
        if not folders:
            return
        self._files.ask(f"changeable {shlex.join(folder.path for folder in folders)}")
        disk = self._files.status(stage, follow=False).disk
        for folder in folders:
            if folder.disk != disk:
                message = f"cannot replace files in {folder.path} atomically: it is on another file system"
                raise Conflict("other_file_system", message, "Push that folder by itself, and --exclude it here.")

    def commit_script(self, stage: str, untimed: Sequence[int]) -> str:
        """The staged files have their mtimes already, but for `untimed`. The script prints what was refused."""
        return "\n".join(self._commit_lines(stage, untimed))

    def _commit_lines(self, stage: str, untimed: Sequence[int]) -> Iterator[str]:
        entries, quote = self.entries, shlex.quote
        staged = {number: f"{stage}/{staged_name(entries[number])}" for number in self.needed}
        kept = {n: status for n, status in self.present.items() if status.kind == FILE and n not in staged}
        locked = [folder for folder in self._changed_present_folders() if not folder.mode & 0o200]
        yield "trap '' HUP PIPE"  # a link that is lost now must not leave the work half done
        yield from _metadata(
            [(path, entries[number].mode) for number, path in staged.items()]
            + [(status.path, entries[n].mode) for n, status in kept.items() if status.mode != entries[n].mode],
            [(staged[number], mtime_of(entries[number])) for number in untimed]
            + [(s.path, mtime_of(entries[n])) for n, s in kept.items() if s.mtime != mtime_of(entries[n])],
        )
        yield from _flush(list(staged.values()))
        yield from _metadata([(folder.path, folder.mode | 0o700) for folder in locked], [])
        yield from (f"rm -rf {quote(path)}" for path in self.found.obstacles)
        if self._folders:
            yield piped(map(self._target, self._folders), "xargs -0 mkdir")
        yield from (f"put {staged_name(entries[number])} {quote(self._target(number))}" for number in staged)
        # Links come last, so that no file is ever written through one.
        yield from (f"put_link {quote(entries[n].target)} {quote(self._target(n))}" for n in self._links)
        if paths := [status.path for status in self.extras if status.kind != FOLDER]:
            yield piped(paths, "xargs -0 rm -f")
        if paths := [status.path for status in reversed(self.extras) if status.kind == FOLDER]:
            yield piped(paths, "xargs -0 rmdir 2>/dev/null || true")  # some hold excluded files
        extras = set(self.deleted)
        yield from _metadata([(folder.path, folder.mode) for folder in locked if folder.path not in extras], [])
        yield "clear_stage; leave"
        yield from self._folder_metadata()
        yield from _flush(sorted(self._changed_folders - extras))

    def _folder_metadata(self) -> Iterator[str]:
        modes, times = [], []
        for number, entry in reversed(list(enumerate(self.entries))):
            target, old = self._target(number), self.present.get(number)
            # A root that was there, such as a home folder, takes content only.
            if entry.kind == FOLDER and (number or not old):
                if not old or old.mode & MODE_BITS != entry.mode:
                    modes.append((target, entry.mode | (old.mode & 0o2000 if old else 0)))
                if not old or old.mtime != mtime_of(entry) or target in self._changed_folders:
                    times.append((target, mtime_of(entry)))
        return _metadata(modes, times)


def _metadata(modes: list[tuple[str, int]], times: list[tuple[str, int]]) -> Iterator[str]:
    """One command for each distinct value."""
    paths_by_command = defaultdict(list)
    for path, mtime in times:
        paths_by_command[time.strftime("set_time %Y%m%d%H%M.%S", time.gmtime(mtime))].append(path)
    for path, mode in modes:
        paths_by_command[f"set_mode {mode:o}"].append(path)
    return (piped(paths, command) for command, paths in paths_by_command.items())


def _flush(paths: list[str]) -> Iterator[str]:
    if paths:
        yield f"flush {shlex.join(paths)}" if len(paths) <= FEW_SYNCS else "flush"
