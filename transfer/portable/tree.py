"""Reading a local file or folder into a listing, with exclusions."""

from __future__ import annotations

import fnmatch
import os
import re
import stat
import time
from dataclasses import dataclass, field
from typing import Callable, Sequence

from transfer.portable.errors import Conflict, Invalid, attempting
from transfer.portable.listing import FILE, FOLDER, LINK, MODE_BITS, Entry, require_entry_count

STAGING_NAME = re.compile(r"\.haul-[0-9a-f]{16}\.part")
_MAX_NAMED = 5


class Exclusions:
    """A glob matches a name at any depth; with a `/` inside, a path from the root; ending in `/`, folders only."""

    def __init__(self, globs: Sequence[str] = ()) -> None:
        self._rules = []
        for glob in globs:
            pattern = glob.rstrip("/")
            whole_path = "/" in pattern
            pattern = re.sub(r"^\.?/", "", pattern)
            for variant in {pattern, re.sub(r"^\*\*/", "", pattern)}:
                self._rules.append((re.compile(fnmatch.translate(variant)), whole_path, glob.endswith("/")))

    def match(self, path: str, name: str, is_folder: bool) -> bool:
        if is_folder and STAGING_NAME.fullmatch(name):
            return True
        for pattern, whole_path, folders_only in self._rules:
            if (is_folder or not folders_only) and pattern.match(path if whole_path else name):
                return True
        return False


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

    def require_unchanged(self, number: int) -> None:
        path, stamp = self.paths[number], self.stamps[number]
        if stamp and (not os.path.exists(path) or stamp_of(os.stat(path)) != stamp):
            raise Conflict(
                "source_changed",
                f"{path} changed while it was being read",
                "Nothing was replaced. Wait until it is complete, or send a copy of it.",
            )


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
    return tree


def _add_content(tree: Tree, root: str, exclusions: Exclusions) -> None:
    skipped = []
    folders = [("", root)]
    while folders:
        prefix, folder = folders.pop()
        with os.scandir(folder) as children:
            for child in children:
                path = prefix + child.name
                is_folder = child.is_dir(follow_symlinks=False)
                if exclusions.match(path, child.name, is_folder):
                    continue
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
