"""Which paths of a folder a transfer leaves alone."""

from __future__ import annotations

import fnmatch
import re
from typing import Sequence

STAGING_NAME = re.compile(r"\.haul-[0-9a-f]{16}\.part")


class Exclusions:
    """A set of globs.

    A glob matches a name at any depth; with a `/` inside, a path from the root; ending in `/`, folders only.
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
