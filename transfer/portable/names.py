"""Names that a destination may be unable to hold or to tell apart.

No list of file systems and their rules would be right for long, so doubtful names are tried: they are made as
empty files in the staging folder, before any content is sent.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Sequence

from transfer.base.errors import Conflict, HaulError, Invalid
from transfer.portable.filesystem import below
from transfer.portable.listing import Entry
from transfer.portable.survey import Survey, loosely

# Printable ASCII without what FAT and NTFS forbid, and no longer than eCryptfs allows.
_SAFE_EVERYWHERE = re.compile(r"""[ !#-)+-.0-9;=@-\[\]-{}~]{1,143}(?<![. ])""")


def doubtful_names(entries: Sequence[Entry], found: Survey) -> list[list[str]]:
    """Groups of absolute paths in one folder. The last parts of each group must be able to stand side by side."""
    siblings = defaultdict(list)
    for entry in entries:
        folder, _, name = (entry.path or found.root).rpartition("/")
        siblings[folder if entry.path else None, loosely(name)].append(entry.path)
    groups: dict[tuple[str, ...], list[str]] = {}
    for paths in siblings.values():
        if any(path not in found.held or path in found.spellings for path in paths):
            names = tuple((path or found.root).rpartition("/")[2] for path in paths)
            if len(names) > 1 or not _SAFE_EVERYWHERE.fullmatch(names[0]):
                groups.setdefault(names, [below(found.root, path) for path in paths])
    return list(groups.values())


def twins_error(paths: Sequence[str]) -> HaulError:
    message = f"the destination's file system cannot tell these names apart: {' and '.join(paths[:5])}"
    return Conflict("same_name", message, "Rename one, or leave it out with --exclude. Nothing was changed.")


def refused_name_error(path: str, why: str) -> HaulError:
    message = f"the destination's file system cannot hold the name of {path}: {why}"
    return Invalid("bad_name", message, "Rename it, or leave it out with --exclude. Nothing was changed.")
