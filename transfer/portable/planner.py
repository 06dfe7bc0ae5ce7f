"""The rules of a commit: from a listing and a survey to the steps that make the destination match, each with its undo.

Nothing here touches a file, so one set of rules serves every kind of device, in both directions. What can be known
to fail is refused here. Until the last step is done and synced, all that is replaced or deleted waits in the staging
folder, from where it can be put back.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import stat
from dataclasses import dataclass, field
from typing import AbstractSet, NamedTuple, Sequence, TypedDict

from transfer.base.errors import Conflict, Denied, HaulError, Invalid, TooLarge, some_of
from transfer.portable.disk import require_space
from transfer.portable.filesystem import Found, Room, below
from transfer.portable.listing import FILE, FOLDER, LINK, MAX_PATH, MODE_BITS, Entry
from transfer.portable.steps import Action, Change, Step
from transfer.portable.survey import Destination, Survey

_MAX_NAMED = 20
_DISK_BLOCK = 4096


def staged_name(path: str) -> str:
    """What a listing's path is called in the staging folder. It is short and plain, so any file system holds it."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def staging_path(root: str, inside: bool) -> str:
    """Beside the destination, or inside one into which nothing can be renamed from there."""
    parent, name = posixpath.split(root)
    return below(root if inside else parent, f".haul-{staged_name(name)}.part")


class StagingFacts(NamedTuple):
    """What the planner must know of the staging folder."""

    path: str
    attempt: str = ""  # tells the files that this commit sets aside from those that an earlier one left
    status: Found | None = None  # its user and group are those of the staged files; a dry run has none
    holds_links: bool = True


class DeliverySummary(TypedDict):
    """What a delivery did, or in a dry run would do."""

    path: str
    files_changed: int
    deleted: int
    deleted_paths: list[str]  # the first few
    kept: int  # of the entries that were there
    warnings: list[str]
    space_needed: int
    space_free: int | None


@dataclass
class CommitPlan:
    """An executor does `changes` in order, and then syncs.

    If any of that fails, it undoes those that were done, last first, and then does `after_undo`.
    """

    root: str
    changes: list[Change] = field(default_factory=list)
    after_undo: list[Step] = field(default_factory=list)
    to_sync: list[str] = field(default_factory=list)
    disks: list[str] = field(default_factory=list)  # a path on each file system, for when `to_sync` is long
    deleted: list[str] = field(default_factory=list)
    kept: int = 0
    files_changed: int = 0
    space_needed: int = 0
    inodes_needed: int = 0
    skips_links: bool = False
    warnings: list[str] = field(default_factory=list)

    def require_room(self, room: Room, staged_bytes: int, staged_files: int) -> None:
        """What an earlier try has staged needs no further room."""
        require_space(self.space_needed - staged_bytes, room.bytes, f"write {self.root}")
        if self.inodes_needed - staged_files > room.inodes:
            needed = f"{self.inodes_needed - staged_files:,} needed, {room.inodes:,.0f} free"
            raise out_of_inodes(f"cannot write {self.root}: not enough inodes: {needed}")

    def summary(self, room: Room, staged_bytes: int, warnings: Sequence[str]) -> DeliverySummary:
        return {
            "path": self.root,
            "files_changed": self.files_changed,
            "deleted": len(self.deleted),
            "deleted_paths": self.deleted[:_MAX_NAMED],
            "kept": self.kept,
            "warnings": [*self.warnings, *warnings],
            "space_needed": max(self.space_needed - staged_bytes, 0),
            "space_free": None if room.bytes == float("inf") else int(room.bytes),
        }


def out_of_inodes(message: str) -> HaulError:
    return TooLarge("no_space", message, "Delete some files there, of any size, then try again.")


def closed_folder_error(folder: str) -> HaulError:
    return Denied(
        "permission_denied",
        f"cannot write in {folder}: Permission denied",
        "The folder must be writable, even to change a file of your own, since haul replaces files by renaming them."
        " Check its owner and mode.",
    )


def destination_changed(path: str) -> HaulError:
    message = f"{path} was changed by something else during the transfer"
    return Conflict("destination_changed", message, "Nothing was replaced. Try again once that has finished.")


def exists_error(target: str) -> HaulError:
    return Conflict("exists", f"{target} exists already", "Pass overwrite=true to replace it, or choose another path.")


def changed_since(first: Survey, now: Survey, entries: Sequence[Entry], incoming: AbstractSet[int]) -> list[int]:
    """The files that had the right content at the first survey, and may have lost it."""
    return [
        number
        for number, entry in enumerate(entries)
        if entry.kind == FILE and number not in incoming and now.held.get(entry.path) != first.held[entry.path]
    ]


def plan_commit(
    entries: Sequence[Entry],
    incoming: AbstractSet[int],
    found: Survey,
    destination: Destination,
    staging: StagingFacts,
    first: Survey | None = None,
) -> CommitPlan:
    """`incoming` are the numbers of the files that are staged, or will be; the others are in place already.

    Given the `first` survey of this transfer, nothing is deleted that has come since.
    """
    return _Planner(entries, incoming, found, destination, staging, first or found).plan()


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


class _Planner:
    """One run of `plan_commit`."""

    def __init__(
        self,
        entries: Sequence[Entry],
        incoming: AbstractSet[int],
        found: Survey,
        destination: Destination,
        staging: StagingFacts,
        first: Survey,
    ) -> None:
        self._entries = entries
        self._incoming = incoming
        self._found = found
        self._held = found.held
        self._destination = destination
        self._staging = staging
        self._first = first
        self._plan = CommitPlan(found.root, files_changed=len(incoming))
        self._new_folders: list[str] = []
        self._arriving: list[Entry] = []  # the files and links that are renamed into place
        self._in_place: list[Entry] = []  # the files that have the right content
        self._obstacles: set[str] = set()  # a folder where a file must go, or the reverse
        self._opened: set[str] = set()  # read-only folders that are made writable for the time being
        self._respelled = found.spellings if destination.overwrite else {}

    def plan(self) -> CommitPlan:
        self._sort_entries()
        in_the_way, extras = self._deletions()
        moved = [*self._respelled, *in_the_way, *extras, *(entry.path for entry in self._arriving)]
        changing = {_parent(path) for path in (*moved, *self._new_folders) if path}
        folders = [path for path, there in self._held.items() if path in changing and there.kind == FOLDER]
        self._require_possible(moved, folders)
        gone = {*in_the_way, *extras}

        self._stage_links_and_owners()
        self._opened = {path for path in folders if path in self._found.read_only}
        for path in sorted(self._opened):
            self._set(Action.SET_MODE, path, f"{self._held[path].mode | 0o700:o}", f"{self._held[path].mode:o}")
        blocked = set(self._obstacles)
        for path in self._new_folders:
            if path and _parent(path) in blocked:
                blocked.add(path)
        self._make_folders([path for path in self._new_folders if path not in blocked])
        self._respell()
        self._delete(in_the_way)
        self._make_folders([path for path in self._new_folders if path in blocked])
        self._put_in_place(gone, is_all=len(moved) == 1)
        self._delete(extras)
        self._finish(changing, gone)

        self._plan.after_undo = [
            Step(Action.SET_TIME, self._at(path), str(self._held[path].mtime_ns)) for path in folders
        ]
        self._account([*in_the_way, *extras], changing - gone)
        return self._plan

    def _at(self, path: str) -> str:
        return below(self._found.root, path)

    def _staged(self, path: str) -> str:
        return f"{self._staging.path}/{staged_name(path)}"

    def _aside(self, path: str) -> str:
        return f"{self._staging.path}/old-{self._staging.attempt}-{staged_name(path)}"

    # What is to happen, and whether it can.

    def _sort_entries(self) -> None:
        for number, entry in enumerate(self._entries):
            there = self._held.get(entry.path)
            if entry.kind == FOLDER:
                if there and there.kind == FOLDER:
                    continue
                self._new_folders.append(entry.path)
            elif entry.kind == FILE and number not in self._incoming:
                self._in_place.append(entry)
                continue
            elif entry.kind == LINK and there and there.target == entry.target:
                continue
            elif entry.kind == LINK and not self._staging.holds_links:
                self._plan.skips_links = True
                continue
            else:
                self._arriving.append(entry)
            if there:
                self._meet(entry, there)
            elif len(entry.path) * 4 + len(self._found.root) * 4 >= MAX_PATH - 1:  # a character has at most 4 bytes
                self._require_short(self._at(entry.path))

    def _meet(self, entry: Entry, there: Found) -> None:
        """Something else is at the place of `entry`."""
        if not self._destination.overwrite:
            raise exists_error(self._at(entry.path))
        if {there.kind, entry.kind} <= {FILE, LINK}:
            return  # the rename replaces it
        message = f"cannot put a {entry.kind} at {self._at(entry.path)}: a {there.kind} is there"
        if not entry.path or entry.path in self._found.sheltered:
            raise Conflict("in_the_way", message, "Move it away, or choose another path.")
        if not self._destination.delete:
            raise Conflict("in_the_way", message, "Pass --delete to replace it, or move it away.")
        if entry.path not in self._first.held:
            raise destination_changed(self._at(entry.path))
        self._obstacles.add(entry.path)

    @staticmethod
    def _require_short(target: str) -> None:
        size = len(os.fsencode(target))
        if size >= MAX_PATH:
            message = (
                f"the path {target[:100]}...{target[-60:]} would have {size:,} bytes; the limit is {MAX_PATH - 1:,}"
            )
            raise Invalid("name_too_long", message, "Choose a shorter destination. Nothing was changed.")

    def _deletions(self) -> tuple[list[str], list[str]]:
        """The obstacles with their content, and all else that the listing lacks. A folder precedes its content."""
        if not self._destination.delete:
            return [], []
        listed = {entry.path for entry in self._entries}
        unlisted = [path for path in self._held if path not in listed]
        newcomers = {path for path in unlisted if path not in self._first.held}
        staying: set[str] = set()
        for spared in (*self._found.excluded, *self._found.hidden, *newcomers):
            path = spared
            while path and path not in staying:
                if path in self._obstacles and spared in newcomers:
                    raise destination_changed(self._at(spared))
                if path in self._obstacles:
                    message = f"a file must take the place of a folder, but that holds the excluded {self._at(spared)}"
                    raise Conflict("in_the_way", message, "Move it away, or do not exclude it. Nothing was changed.")
                staying.add(path)
                path = _parent(path)
        in_the_way: dict[str, None] = {}
        for path in self._held if self._obstacles else ():
            if path in self._obstacles or _parent(path) in in_the_way:
                in_the_way[path] = None
        return list(in_the_way), [path for path in unlisted if path not in staying and path not in in_the_way]

    def _elsewhere(self) -> set[str]:
        """The folders that nothing can be renamed into from the staging folder."""
        elsewhere: set[str] = set()
        for path, there in self._held.items():
            if path and there.kind == FOLDER:
                other_disk = there.disk != self._held[""].disk or self._at(path) in self._found.mounts
                if other_disk or _parent(path) in elsewhere:
                    elsewhere.add(path)
        return elsewhere

    def _require_possible(self, moved: list[str], folders: list[str]) -> None:
        elsewhere = self._elsewhere()
        for path in folders:
            if path in self._found.closed:
                raise closed_folder_error(self._at(path))
            if path in elsewhere:
                raise Conflict(
                    "other_file_system",
                    f"cannot replace files in {self._at(path)} atomically: it is on another file system",
                    "Send that folder by itself, and leave it out here with --exclude.",
                )
        for path in moved if self._found.mounts else ():
            if self._at(path) in self._found.mounts:
                message = f"cannot replace or delete {self._at(path)}: it is a mount point"
                raise Conflict(
                    "mount_point", message, "Unmount it, or leave it out with --exclude. Nothing was changed."
                )

    # The steps, in the order in which `plan` asks for them.

    def _add(self, place: str, step: Step, *undo: Step) -> None:
        self._plan.changes.append(Change(step, undo, place))

    def _set(self, action: Action, path: str, value: str, old_value: str | None) -> None:
        target = self._at(path)
        undo = [Step(action, target, old_value)] if old_value else []
        self._add(target, Step(action, target, value), *undo)

    def _move(self, place: str, source: str, target: str) -> None:
        self._add(place, Step(Action.MOVE, source, target), Step(Action.MOVE, target, source))

    def _stage_links_and_owners(self) -> None:
        ours = self._staging.status
        for entry in self._arriving:
            old = self._held.get(entry.path)
            if entry.kind == LINK:
                self._add("", Step(Action.MAKE_LINK, self._staged(entry.path), entry.target))
            elif ours and old and old.kind == FILE and (old.owner, old.group) != (ours.owner, ours.group):
                self._add("", Step(Action.SET_OWNER, self._staged(entry.path), f"{old.owner}:{old.group}"))
                self._plan.to_sync.append(self._at(entry.path))
            if old and old.kind == LINK:  # a link is kept as a copy, since not every `ln` can name it twice
                self._add("", Step(Action.MAKE_LINK, self._aside(entry.path), old.target))

    def _make_folders(self, paths: list[str]) -> None:
        for target in map(self._at, paths):
            self._add(target, Step(Action.MAKE_FOLDER, target), Step(Action.REMOVE_FOLDER, target))

    def _respell(self) -> None:
        """Through a third name, as a rename that changes only the case may do nothing."""
        for path, old_name in self._respelled.items():
            folder = self._at(_parent(path))
            old, between = below(folder, old_name), below(folder, f".haul-{staged_name(path)}.renamed")
            self._move(old, old, between)
            self._move(old, between, self._at(path))

    def _delete(self, paths: list[str]) -> None:
        """Only what the survey saw goes: a folder is emptied name by name, and never moved whole."""
        for path in reversed(paths):
            target, old = self._at(path), self._held[path]
            if old.kind != FOLDER:
                self._move(target, target, self._aside(path))
                continue
            mode = old.mode | (0o700 if path in self._opened else 0)
            self._add(
                target,
                Step(Action.REMOVE_FOLDER, target),
                Step(Action.MAKE_FOLDER, target),
                Step(Action.SET_OWNER, target, f"{old.owner}:{old.group}"),
                Step(Action.SET_MODE, target, f"{mode:o}"),
                Step(Action.SET_TIME, target, str(old.mtime_ns)),
            )

    def _put_in_place(self, gone: set[str], is_all: bool) -> None:
        """Links come last, so that no file is ever written through one."""
        # With no hard links, a file that is kept leaves its place for a moment. A lone one need not risk that.
        keep = Action.KEEP_IN_PLACE if is_all else Action.KEEP
        for entry in sorted(self._arriving, key=lambda entry: entry.kind == LINK):
            staged, target, old = self._staged(entry.path), self._at(entry.path), self._held.get(entry.path)
            if not old or entry.path in gone:
                self._move(target, staged, target)
                continue
            aside = self._aside(entry.path)
            replace, put_back = Step(Action.REPLACE, staged, target), Step(Action.PUT_BACK, aside, target)
            if old.kind == FILE and keep == Action.KEEP:
                self._add(target, Step(keep, target, aside), put_back)
                self._add(target, replace)
                continue
            if old.kind == FILE:
                self._add("", Step(keep, target, aside))
            self._add(target, replace, put_back)

    def _finish(self, changing: set[str], gone: set[str]) -> None:
        """Modes and mtimes of files that stay, and of folders, whose content has changed them."""
        modes = {path: self._held[path].mode for path in self._opened - gone}
        tick = self._found.tick_ns
        folders = [entry for entry in reversed(self._entries) if entry.kind == FOLDER]
        for entry in (*self._in_place, *folders) if self._destination.metadata else ():
            old = None if entry.path in gone else self._held.get(entry.path)
            # A root folder that was there, such as a home, takes content only.
            if old and not (self._destination.overwrite and (entry.path or entry.kind == FILE)):
                continue
            if (
                not old
                or old.mtime_ns // tick != entry.mtime_ns // tick
                or (entry.kind == FOLDER and entry.path in changing)
            ):
                self._set(Action.SET_TIME, entry.path, str(entry.mtime_ns), str(old.mtime_ns) if old else None)
            if not old or old.mode & MODE_BITS != entry.mode:
                inherited = self._set_group_bit(entry.path, gone) if entry.kind == FOLDER else 0
                modes[entry.path] = entry.mode | inherited
        for path in sorted(modes, reverse=True):  # a folder after its content, which its mode may shut off
            old = None if path in gone else self._held.get(path)
            before = old.mode | (0o700 if path in self._opened else 0) if old else 0o700
            self._set(Action.SET_MODE, path, f"{modes[path]:o}", f"{before:o}")

    def _set_group_bit(self, folder: str, gone: set[str]) -> int:
        """A shared folder keeps that bit, and hands it down to new folders."""
        while folder and (folder not in self._held or folder in gone):
            folder = _parent(folder)
        around = self._held.get(folder, self._staging.status)
        return around.mode & stat.S_ISGID if around else 0

    def _account(self, deleted: list[str], changing: set[str]) -> None:
        """What was in place already is synced too: whoever wrote it may not have done so."""
        plan, found = self._plan, self._found
        folders = {entry.path for entry in self._entries if entry.kind == FOLDER} | changing
        plan.to_sync += map(self._at, (*(entry.path for entry in self._in_place), *sorted(folders)))
        plan.to_sync.append(posixpath.dirname(found.root))
        elsewhere = self._elsewhere() & folders
        plan.disks = [self._staging.path, *(self._at(path) for path in elsewhere if _parent(path) not in elsewhere)]
        plan.deleted = [self._at(path) for path in deleted]
        plan.kept = max(len(self._held) - 1, 0) - len(deleted) + len(found.excluded) + len(found.hidden)
        sizes = (self._entries[number].size for number in self._incoming)
        plan.space_needed = sum(-(-size // _DISK_BLOCK) * _DISK_BLOCK for size in sizes)
        plan.inodes_needed = len(self._arriving) + len(self._new_folders)
        if found.hidden:
            plan.warnings.append(
                f"a home folder's hidden entries are never deleted, so these stay: {some_of(found.hidden)}"
            )
