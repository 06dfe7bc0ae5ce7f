"""What a shell-only device holds: names, kinds, sizes and digests. A request covers many paths at once."""

import heapq
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from devices.helper.wire import protocol_error
from devices.session import Json
from devices.shell.shell import Shell, encode
from transfer.portable.errors import Invalid
from transfer.portable.listing import FILE, FOLDER, LINK, MAX_ENTRIES, MAX_PATH, require_entry_count

SPECIAL = "special"
_KINDS = {"-": FILE, "d": FOLDER, "l": LINK}
_SETTLE_SECONDS = 2

# A path's stamp and SHA-256, so that the device does not hash an unchanged file twice.
KnownDigests = dict[str, tuple[str, str]]


class Status(NamedTuple):
    path: str
    kind: str
    size: int
    mode: int
    mtime: int
    disk: str
    stamp: str  # differs after any write; empty where the device cannot promise that


def piped(paths: Iterable[str], command: str) -> str:
    return f"list {shlex.join(paths)} | {command}"


def _mode(letters: str) -> int:
    bits = sum(0o400 >> place for place, letter in enumerate(letters[1:10]) if letter.islower())
    special = (0o4000 >> place for place, letter in enumerate(letters[3:10:3]) if letter in "sStT")
    return bits + sum(special)


def _status(record: str, now: int) -> Status:
    line, _, path = record.removesuffix("\n").partition("\n")
    letters, size, mtime, disk, *change = line.split(" ")
    # Where change times are whole seconds, a second write within one would not show.
    settled = change and (re.search(r"\.0*[1-9]", line) or int(change[0]) + _SETTLE_SECONDS < now)
    kind = _KINDS.get(letters[0], SPECIAL)
    return Status(
        path, kind, int(size) if kind == FILE else 0, _mode(letters), int(mtime), disk, line if settled else ""
    )


class Files:
    """`action` completes "cannot ..." in any error. The shell has read files.sh."""

    def __init__(self, shell: Shell, action: str, known: KnownDigests) -> None:
        self.shell = shell
        self.action = action
        self._known = known

    def ask(self, script: str) -> str:
        return self.shell.ask(self.action, script)

    def resolve(self, path: str, home: str) -> str:
        """`~` and relative paths start at the home folder. A final `/` is kept."""
        first, slash, rest = path.partition("/")
        if re.fullmatch(r"~[\w.-]*", first, re.ASCII):
            path = (home if first == "~" else self.ask(f"printf %s {first}")) + slash + rest
        return posixpath.join(home, path)

    def nearest_folder(self, path: str) -> tuple[str, str]:
        """The real path of the deepest folder on the way to `path`, and the rest."""
        rest, folder, _ = self.ask(f"nearest {shlex.quote(path)}").split("\0")
        return "/" + folder.lstrip("/"), rest.strip("/")

    def _statuses(self, script: str) -> list[Status]:
        now, *records = self.ask(script).split(f"{self.shell.mark} ")
        return [_status(record, int(now)) for record in records]

    def status(self, path: str, follow: bool) -> Status:
        return self._statuses(piped([path], "describe -L" if follow else "describe"))[0]._replace(path=path)

    def existing(self, paths: Sequence[str]) -> dict[str, Status]:
        found = self._statuses(piped(paths, "describe || true")) if paths else []
        return {status.path: status for status in found}

    def walk(self, root: str, descend: Callable[[str, Status], bool]) -> Iterator[tuple[str, Status]]:
        """Each path below `root`, a folder before its content. It takes one request for each level."""
        level, count = {root.rstrip("/"): ""}, 0
        while level:
            folders, deeper = shlex.join(f"{folder}/" for folder in level), {}
            for status in self._statuses(f"readable {folders}\nchildren {folders} | describe || true"):
                parent, _, name = status.path.rpartition("/")
                if parent not in level or name in ("", ".", "..") or len(status.path) > MAX_PATH:
                    raise protocol_error(f"it lists {status.path[:200]!r}, which lies outside the folder")
                require_entry_count(count := count + 1)
                path = level[parent] + name
                yield path, status
                if status.kind == FOLDER and descend(path, status):
                    deeper[status.path] = path + "/"
            level = deeper

    def link_targets(self, paths: Sequence[str]) -> dict[str, str]:
        records = self.ask(f"link_targets {shlex.join(paths)}").split(f"{self.shell.mark} ")[1:] if paths else []
        return {path: record.removesuffix("\n") for path, record in zip(paths, records, strict=True)}

    def hash(self, paths: Sequence[str], required: bool = False) -> dict[str, str]:
        """Unless they are required, files that cannot be read are left out."""
        # sha256sum prints some names in ways of its own, so those files go by number.
        odd = {f"- {number}": path for number, path in enumerate(paths) if re.search(r"[\\\r\n]", path)}
        plain = sorted(set(paths) - set(odd.values()))
        lines = [piped(plain, "xargs -0 sha256sum")] if plain else []
        lines += [f'sum=$(sha256sum <{shlex.quote(path)}); echo "$sum {label[2:]}"' for label, path in odd.items()]
        script = "\n".join(lines if required else ["set +e", *lines, "true"])
        found = re.findall(r"(?m)^([0-9a-f]{64})  (.*)$", self.ask(script)) if paths else []
        return {odd.get(name, name): sha256 for sha256, name in found}

    def digests(self, files: Sequence[Status], required: bool = False) -> dict[str, str]:
        remembered = {file.path: self._known.get(file.path, ("", "")) for file in files}
        found = {file.path: remembered[file.path][1] for file in files if remembered[file.path][0] == file.stamp != ""}
        found |= self.hash([file.path for file in files if file.path not in found], required)
        self.remember(files, found)
        return found

    def remember(self, files: Iterable[Status], digests: dict[str, str]) -> None:
        if len(self._known) > MAX_ENTRIES:
            self._known.clear()
        self._known.update((file.path, (file.stamp, digests[file.path])) for file in files if file.path in digests)

    def forget(self, path: str) -> None:
        self._known.pop(path, None)

    def list_folder(self, path: str, after: str, limit: int) -> Json:
        more = False
        if self.nearest_folder(path)[1]:
            statuses = [self.status(path, follow=False)]
        else:
            listed = self.ask(f"readable {shlex.quote(path)}; children {shlex.quote(path)}").split("\0")[:-1]
            paths = heapq.nsmallest(limit + 1, (child for child in listed if posixpath.basename(child) > after))
            statuses, more = list(self.existing(paths[:limit]).values()), len(paths) > limit
        targets = self.link_targets([status.path for status in statuses if status.kind == LINK])
        items = [
            {
                "name": posixpath.basename(status.path),
                "kind": status.kind,
                "size": status.size if status.kind == FILE else None,
                "mode": status.mode,
                "mtime": status.mtime,
                "target": targets.get(status.path),
            }
            for status in statuses
        ]
        return {"path": path, "items": items, "more": more}

    def read_window(self, path: str, offset: int, length: int) -> tuple[bytes, int, int]:
        status, quoted = self.status(path, follow=True), shlex.quote(path)
        if status.kind != FILE:
            raise Invalid("not_a_file", f"cannot read {path}: it is not a regular file", "For a folder, list it.")
        offset = max(status.size + offset, 0) if offset < 0 else offset
        # Files in /proc and /sys report no true size, and tail would believe it.
        source = f"tail -c +{offset + 1} {quoted}" if status.size > 65536 else f"cat {quoted} | tail -c +{offset + 1}"
        data = encode(self.ask(f"head -c 1 {quoted} >/dev/null; {source} | head -c {length + 1}"))
        reached_end = 0 < len(data) <= length
        return data[:length], offset, offset + len(data) if reached_end else max(status.size, offset + len(data))
