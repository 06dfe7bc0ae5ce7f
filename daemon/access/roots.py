"""Which workstation paths a member or an API key may read or write."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from transfer.base.errors import Denied


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))


def _folded(path: Path) -> Path:
    """Some file systems ignore case, so what is forbidden is compared without it."""
    return Path(str(path).casefold())


class FileRoots:
    """The folders that keys may use, less haul's private files and the home folder's hidden entries.

    A transfer never follows a link below its root. So a folder is safe if nothing forbidden can lie inside it.
    """

    def __init__(self, roots: Iterable[str], private: Iterable[str]) -> None:
        self._roots = [_real(root) for root in roots]
        self._private = [_real(path) for path in private]
        self._home = _real(os.path.expanduser("~"))

    @property
    def folders(self) -> list[str]:
        return [str(root) for root in self._roots]

    def refusal(self, path: str) -> Denied | None:
        places = [_real(path)]
        if not os.path.isdir(path):  # a link to a file is followed when it is read, and replaced when it is written
            parent, name = os.path.split(path)
            places.append(Path(os.path.normpath(_real(parent) / name)))
        for place in places:
            if found := self._objection(place):
                return Denied("path_not_allowed", f"only the owner may use {path}: {found[0]}", found[1])
        return None

    def _objection(self, place: Path) -> tuple[str, str] | None:
        widen = "The daemon's owner can add a folder to `roots` under [files] in config.toml."
        narrow = "Name a file or folder inside it instead."
        roots = [root for root in self._roots if place.is_relative_to(root)]
        if not roots:
            return f"it lies outside the allowed folders ({', '.join(self.folders) or 'none'})", widen
        folded, home = _folded(place), _folded(self._home)
        if any(folded.is_relative_to(_folded(private)) for private in self._private):
            return "it is haul's own state, or a file that haul signs in with", "Choose another path."
        if home.is_relative_to(folded):
            return "it holds the home folder's hidden entries", narrow
        if any(_folded(private).is_relative_to(folded) for private in self._private):
            return "it holds haul's own state, or a file that haul signs in with", narrow
        # A hidden entry that is a link, as to a folder of dotfiles, hides what it leads to as well.
        hidden = self._hidden_targets()
        if folded.is_relative_to(home) and (name := folded.relative_to(home).parts[0]).startswith("."):
            hidden.append(home / name)
        for entry in hidden:
            if any(_folded(root).is_relative_to(entry) for root in roots):
                continue
            if folded.is_relative_to(entry):
                return "it is one of the home folder's hidden entries, or lies in one", widen
            if entry.is_relative_to(folded):
                return "it holds what one of the home folder's hidden entries links to", narrow
        return None

    def _hidden_targets(self) -> list[Path]:
        targets = []
        with suppress(OSError), os.scandir(self._home) as entries:
            targets = [_real(entry.path) for entry in entries if entry.name.startswith(".") and entry.is_symlink()]
        return [_folded(target) for target in targets if not self._home.is_relative_to(target)]
