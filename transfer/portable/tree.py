"""Reading a local file or folder into a listing, with exclusions."""

from __future__ import annotations

import fnmatch
import os
import re
import stat
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Callable, Iterator, Sequence

from transfer.portable.errors import Conflict, Invalid, attempting
from transfer.portable.listing import FILE, FOLDER, LINK, MODE_BITS, Entry, require_entry_count

STAGING_NAME = re.compile(r"\.haul-[0-9a-f]{16}\.part")
_MAX_NAMED = 5
_PAGE = 65536


class Exclusions:
    """A glob matches a name at any depth; with a `/` inside, a path from the root; ending in `/`, folders only.

    As in rsync and git, only `**` crosses folders.
    """

    def __init__(self, globs: Sequence[str] = ()) -> None:
        self._rules = []
        for glob in globs:
            parts = [part for part in glob.split("/") if part not in ("", ".")]
            patterns = [None if part == "**" else re.compile(fnmatch.translate(part)) for part in parts]
            self._rules.append((patterns, "/" in glob.rstrip("/"), glob.endswith("/")))

    def match(self, path: str, name: str, is_folder: bool) -> bool:
        if is_folder and STAGING_NAME.fullmatch(name):
            return True
        return any(
            (is_folder or not folders_only) and _matches(patterns, path.split("/") if whole_path else [name])
            for patterns, whole_path, folders_only in self._rules
        )


def _matches(patterns: Sequence[re.Pattern[str] | None], names: list[str]) -> bool:
    """None stands for any number of names."""
    reached = [0]
    for pattern in patterns:
        if pattern:
            reached = [place + 1 for place in reached if place < len(names) and pattern.match(names[place])]
        else:
            reached = list(range(reached[0], len(names) + 1))
        if not reached:
            return False
    return len(names) in reached


def stamp_of(status: os.stat_result) -> str:
    """Differs after any write, even one that puts the mtime back."""
    return f"{status.st_size}:{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def settled_at(stamp: str) -> int:
    """From when on a write must change the stamp: file clocks tick coarsely, on FAT every two seconds."""
    ctime_ns = int(stamp.rpartition(":")[2])
    return ctime_ns + (20_000_000 if ctime_ns % 10_000_000 else 2_000_000_000)


@dataclass
class Tree:
    """A listing, and where each file's bytes are. A stamp is empty where they cannot change."""

    name: str
    entries: list[Entry] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    stamps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    listed_at_ns: int = field(default_factory=time.time_ns)
    on_mismatch: Callable[[Entry], None] = lambda entry: None  # a file's bytes did not have its listed digest

    def add(self, entry: Entry, path: str, stamp: str = "") -> None:
        self.entries.append(entry)
        self.paths.append(path)
        self.stamps.append(stamp)
        require_entry_count(len(self.entries))

    def without(self, exclusions: Exclusions) -> Tree:
        kept, folders = Tree(self.name, on_mismatch=self.on_mismatch), set()
        for entry, path, stamp in zip(self.entries, self.paths, self.stamps):
            parent, _, name = entry.path.rpartition("/")
            if not entry.path or (parent in folders and not exclusions.match(entry.path, name, entry.kind == FOLDER)):
                kept.add(entry, path, stamp)
                folders.add(entry.path)
        return kept

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A listed file that is gone has not been misspelt."""
        with attempting(f"read {self.paths[0]}"):
            try:
                yield
            except FileNotFoundError as error:
                raise source_changed(error.filename) from error

    def require_unchanged(self, number: int) -> None:
        path, stamp = self.paths[number], self.stamps[number]
        if stamp and (not os.path.exists(path) or stamp_of(os.stat(path)) != stamp):
            raise source_changed(path)


def source_changed(path: str) -> Conflict:
    hint = "Nothing was replaced. Wait until it is complete, --exclude it, or send a copy of it."
    return Conflict("source_changed", f"{path} changed while it was being read", hint)


def read_tree(root: str, exclude: Sequence[str] = ()) -> Tree:
    """A link at `root` is followed; links below it are listed as links."""
    tree = Tree(os.path.basename(os.path.abspath(root)))
    with attempting(f"read {root}"):
        status = os.stat(root)
        root = os.path.realpath(root)
        if not _add(tree, "", root, status):
            raise Invalid(
                "special_file", f"cannot read {root}: it is neither a file nor a folder", "Copy it to a file first."
            )
        if tree.entries[0].kind == FOLDER:
            _add_content(tree, root, Exclusions(exclude))
        elif not status.st_blocks:
            _require_true_size(root, status.st_size)
    return tree


def _require_true_size(path: str, size: int) -> None:
    """A file in /proc or /sys has no blocks, and a size that is made up."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        if size <= _PAGE and len(file.read(size + 1) or b"") != size:
            raise made_up_size(path)


def made_up_size(path: str) -> Invalid:
    message = f"cannot read {path}: it is made on demand, and has no true size"
    return Invalid("special_file", message, "Read it with `haul devices exec D -- cat PATH`.")


def _add_content(tree: Tree, root: str, exclusions: Exclusions) -> None:
    skipped = []
    folders = [("", root)]
    while folders:
        prefix, folder = folders.pop()
        # What a running program removes between the listing of its folder and its own was never there.
        with suppress(FileNotFoundError), os.scandir(folder) as children:
            for child in children:
                path = prefix + child.name
                is_folder = child.is_dir(follow_symlinks=False)
                if exclusions.match(path, child.name, is_folder):
                    continue
                with suppress(FileNotFoundError):
                    if not _add(tree, path, child.path, child.stat(follow_symlinks=False)):
                        skipped.append(path)
                    elif is_folder:
                        folders.append((path + "/", child.path))
    if skipped:
        tree.warnings.append(
            f"left out {len(skipped)} sockets, pipes or device files: {', '.join(skipped[:_MAX_NAMED])}"
        )


def _add(tree: Tree, path: str, location: str, status: os.stat_result) -> bool:
    mode = status.st_mode & MODE_BITS
    if stat.S_ISREG(status.st_mode):
        tree.add(Entry(path, FILE, status.st_size, mode, status.st_mtime_ns), location, stamp_of(status))
    elif stat.S_ISDIR(status.st_mode):
        tree.add(Entry(path, FOLDER, 0, mode, status.st_mtime_ns), location)
    elif stat.S_ISLNK(status.st_mode):
        tree.add(Entry(path, LINK, 0, 0o777, status.st_mtime_ns, target=os.readlink(location)), location)
    else:
        return False
    return True
