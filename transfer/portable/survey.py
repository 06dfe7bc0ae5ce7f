"""Compares a listing with what its destination holds now, and refuses what could not be committed."""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass, field
from typing import Sequence

from transfer.portable.cancel import Cancel
from transfer.portable.disk import hash_file
from transfer.portable.errors import Conflict, Denied, Invalid
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, FOLDER, LINK, Entry
from transfer.portable.staging import can_rename
from transfer.portable.tree import Exclusions, stamp_of


@dataclass
class Destination:
    """Where a listing goes, and what may happen to what is already there."""

    path: str
    delete: bool = False
    exclude: Sequence[str] = ()
    overwrite: bool = True
    dry_run: bool = False
    metadata: bool = True
    keep_mode: bool = False  # a file that is replaced keeps its own mode

    def root_for(self, name: str, kind: str) -> str:
        """A file goes to the path, or into it if it is a folder or ends in `/`. A folder is the path itself."""
        if kind == FOLDER:
            return os.path.realpath(self.path)
        path = self.path
        if path.endswith(("/", "/.")) or os.path.isdir(path):
            if not name:
                raise Invalid("is_a_folder", f"cannot write {path}: it is a folder", "Add the file's name to the path.")
            path = os.path.join(path, name)
        parent, name = os.path.split(path)
        return os.path.join(os.path.realpath(parent), name)


@dataclass
class Survey:
    """All keyed by entry number."""

    targets: list[str] = field(default_factory=list)
    present: dict[int, os.stat_result] = field(default_factory=dict)  # there already, as the same kind
    digests: dict[int, str] = field(default_factory=dict)  # of present files, where known or worth computing
    unindexed: set[int] = field(default_factory=set)
    obstacles: list[str] = field(default_factory=list)  # a folder where a file must go, or the reverse, and its content
    extras: list[str] = field(default_factory=list)  # there, but not in the listing


def survey(
    root: str, entries: Sequence[Entry], destination: Destination, index: ContentIndex, cancel: Cancel
) -> Survey:
    found = Survey()
    known = index.under(root)
    folders: dict[str, str] = {}
    prefix = root.rstrip("/") + "/"
    for number, entry in enumerate(entries):
        target = prefix + entry.path if number else root
        found.targets.append(target)
        if number and entry.path.rpartition("/")[0] not in folders:
            continue
        try:
            status = os.lstat(target)
        except FileNotFoundError:
            continue
        kind = _kind_of(status)
        if kind != entry.kind:
            meet_other_kind(found, entry, kind, destination)
            continue
        found.present[number] = status
        if kind == FOLDER:
            folders[entry.path] = target
        elif kind == FILE:
            stamp, sha256 = known.get(target, ("", ""))
            if stamp == stamp_of(status):
                found.digests[number] = sha256
            elif status.st_size == entry.size and os.access(target, os.R_OK):
                found.digests[number] = hash_file(target, entry.size, cancel).hexdigest()
                found.unindexed.add(number)
    if destination.delete:
        exclusions = Exclusions(destination.exclude)
        found.extras, _ = _unlisted(folders, {entry.path for entry in entries}, exclusions)
        in_the_way = {path[len(prefix) :]: path for path in found.obstacles if stat.S_ISDIR(os.lstat(path).st_mode)}
        content, spared = _unlisted(in_the_way, set(), exclusions)
        if spared:
            raise spared_error(spared[0])
        found.obstacles += content
    return found


def _kind_of(status: os.stat_result) -> str:
    kinds = {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK}
    return kinds.get(stat.S_IFMT(status.st_mode), "special file")


def meet_other_kind(found: Survey, entry: Entry, kind: str, destination: Destination) -> None:
    target = found.targets[-1]
    if not destination.overwrite:
        raise exists_error(target)
    if {kind, entry.kind} == {FILE, LINK}:
        return  # the rename replaces it
    if not (entry.path and destination.delete):
        remedy = (
            "Pass --delete to replace it, or move it away." if entry.path else "Move it away, or choose another path."
        )
        raise Conflict("in_the_way", f"cannot put a {entry.kind} at {target}: a {kind} is there", remedy)
    found.obstacles.append(target)


def exists_error(target: str) -> Conflict:
    return Conflict("exists", f"{target} exists already", "Pass overwrite=true to replace it, or choose another path.")


def spared_error(path: str) -> Conflict:
    message = f"a file must take the place of a folder, but that holds the excluded {path}"
    return Conflict("in_the_way", message, "Move it away, or do not exclude it. Nothing was changed.")


def _unlisted(folders: dict[str, str], listed: set[str], exclusions: Exclusions) -> tuple[list[str], list[str]]:
    """The paths to delete, each folder before its content, and the excluded ones, which are not the transfer's."""
    extras, spared = [], []
    pending = list(folders.items())
    while pending:
        prefix, folder = pending.pop()
        with os.scandir(folder) as children:
            for child in children:
                path = f"{prefix}/{child.name}" if prefix else child.name
                is_folder = child.is_dir(follow_symlinks=False)
                if path in listed:
                    continue
                if exclusions.match(path, child.name, is_folder):
                    spared.append(child.path)
                    continue
                extras.append(child.path)
                if is_folder:
                    pending.append((path, child.path))
    return extras, spared


def require_writable(folders: set[str], staging: str) -> None:
    """Find out now, not halfway through the renames, that a folder cannot take its files."""
    for folder in folders:
        if not os.access(folder, os.W_OK | os.X_OK) and os.stat(folder).st_uid != os.geteuid():
            raise Denied(
                "permission_denied", f"cannot write in {folder}: Permission denied", "Check its owner and mode."
            )
        if not can_rename(staging, folder):
            raise Conflict(
                "other_file_system",
                f"cannot replace files in {folder} atomically: it is on another file system than the destination",
                "Send that folder by itself, and leave it out here with --exclude.",
            )
