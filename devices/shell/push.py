"""A push to a shell-only device: stage the needed files, check each SHA-256 there, then rename them into place."""

import posixpath
import re
import shlex
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from random import uniform

from devices.session import Json, Meter
from devices.shell.files import Files
from devices.shell.pace import paced
from devices.shell.plan import Plan, mtime_of, staged_name
from devices.shell.shell import Shell, decode, encode, failure, library
from transfer.portable.catalog import Catalog
from transfer.portable.commit import refusal_warnings
from transfer.portable.disk import read_blocks, require_space
from transfer.portable.errors import Conflict, HaulError, Invalid, TooLarge, attempting
from transfer.portable.listing import FOLDER, total_size
from transfer.portable.staging import Staging
from transfer.portable.survey import Destination
from transfer.portable.units import KIB, MIB

# Larger files go one at a time, since an old tar stops at 8 GiB or less.
_MAX_ARCHIVED = 256 * MIB
_DISK_BLOCK = 4 * KIB
_STEP = 128 * KIB
_MAX_NAMED = 20


class Push:
    """`open_shell` gives a further shell that has run a script. `client` tells this daemon's processes from others."""

    def __init__(
        self,
        files: Files,
        open_shell: Callable[[str], AbstractContextManager[Shell]],
        client: str,
        catalog: Catalog,
        destination: Destination,
        limit_rate: int | None,
        meter: Meter,
    ) -> None:
        self._files = files
        self._open_shell = open_shell
        self._catalog = catalog
        self._entries = catalog.tree.entries
        self._destination = destination
        self._limit_rate = limit_rate
        self._meter = meter
        self._folder, rest = files.nearest_folder(destination.path)
        self.root = self._root(rest)
        name = f".haul-{Staging.name_for(posixpath.basename(self.root))}.part"
        self._stage = posixpath.join(self._staging_parent(), name)
        self._prelude = (
            f"stage={shlex.quote(self._stage)} client={client}\n{library('files', 'push')}"
            f"note=$state/staging/{Staging.name_for(self._stage)}"
        )
        self._untimed: set[int] = set()
        self._new_bytes = 0

    def _root(self, rest: str) -> str:
        """As `Destination.root_for`."""
        path, name = self._destination.path, self._catalog.tree.name
        if self._entries[0].kind == FOLDER or (rest and not path.endswith(("/", "/."))):
            name = ""
        elif not name:
            raise Invalid("is_a_folder", f"cannot write {path}: it is a folder", "Add the file's name to the path.")
        return posixpath.normpath(posixpath.join(self._folder, rest, name))

    def _staging_parent(self) -> str:
        """Beside the destination, unless that is a folder into which nothing can be renamed from there."""
        parent = posixpath.dirname(self.root)
        if self.root != self._folder:
            return parent
        disks = {status.disk for status in self._files.existing([parent, self.root]).values()}
        closed = self._files.ask(f"[ -w {shlex.quote(parent)} ] || echo closed")
        return self.root if closed or len(disks) > 1 else parent

    def run(self) -> Json:
        self._files.shell.prepare(self._prelude)
        if self._destination.dry_run:
            return self._deliver()
        self._files.shell.prepare("trap leave EXIT")
        while self._files.ask("enter"):
            self._catalog.cancel.sleep(uniform(0.05, 0.3))
        try:
            return self._deliver()
        except HaulError as error:
            with suppress(HaulError):  # what arrived is kept for the next try, unless it is what fills the disk
                self._files.ask("clear_stage; leave" if isinstance(error, TooLarge) else "leave")
            raise

    def _deliver(self) -> Json:
        with attempting(f"read {self._catalog.tree.paths[0]}"):
            plan = Plan(self._files, self._catalog, self.root, self._destination)
            sizes, offsets = self._leftovers(plan.needed)
        needed = sum(-(-self._entries[n].size // _DISK_BLOCK) * _DISK_BLOCK - sizes.get(n, 0) for n in plan.needed)
        free, size = self._free_space(), total_size(self._entries)
        self._new_bytes = sum(self._entries[number].size - offsets.get(number, 0) for number in plan.needed)
        self._meter.done = size - self._new_bytes
        refused = ""
        if not self._destination.dry_run:
            require_space(needed, free, f"write {self.root}")
            plan.require_writable(self._stage)
            self._stage_files(plan.needed, offsets)
            refused = self._commit(plan)
        return {
            "path": self.root,
            "files_changed": len(plan.needed),
            "deleted": len(plan.deleted),
            "deleted_paths": plan.deleted[:_MAX_NAMED],
            "warnings": refusal_warnings(self.root, refused.split()) + self._catalog.tree.warnings,
            "space_needed": needed,
            "space_free": free,
            "bytes_new": self._new_bytes,
            "bytes_reused": size - self._new_bytes,
        }

    def _staged_path(self, number: int) -> str:
        return f"{self._stage}/{staged_name(self._entries[number])}"

    def _leftovers(self, needed: list[int]) -> tuple[dict[int, int], dict[int, int]]:
        """The sizes of what an earlier push staged, and of those files among it that the source starts with."""
        if not self._files.existing([self._stage]):
            return {}, {}
        left = {status.path: status.size for _, status in self._files.walk(self._stage, lambda *_: False)}
        sizes = {number: size for number in needed if (size := left.get(self._staged_path(number)))}
        digests = self._files.hash([self._staged_path(number) for number in sizes])
        return sizes, {
            number: size
            for number, size in sizes.items()
            if self._catalog.starts_with(number, size, digests.get(self._staged_path(number), ""))
        }

    def _free_space(self) -> int:
        report = self._files.ask(f"df -Pk {shlex.quote(self._folder)}")
        return int(re.findall(r" \d+ +\d+ +(\d+) +(?:\d+%|-) ", report)[0]) * KIB

    def _stage_files(self, needed: list[int], offsets: dict[int, int]) -> None:
        """A file that fails its digest is sent once more, whole."""
        for _ in range(2):
            complaints = self._send(needed, offsets)
            digests = self._files.hash([self._staged_path(number) for number in needed])
            needed = [n for n in needed if digests.get(self._staged_path(n)) != self._catalog.digest(n)]
            if not needed:
                return
            if complaints:
                raise failure(f"write {self.root}", complaints)
            for number in needed:
                self._catalog.tree.require_unchanged(number)
                self._meter.done -= self._entries[number].size
            offsets = {}
        self._catalog.forget(needed[0])
        raise Conflict(
            "digest_mismatch",
            f"{self._entries[needed[0]].path or self.root} arrived with the wrong SHA-256 twice",
            "Nothing was replaced. Check the source with `haul verify`, and the device's disk.",
        )

    def _send(self, needed: list[int], offsets: dict[int, int]) -> str:
        """Returns the complaints of the programs that wrote the files."""
        alone = {number for number in needed if number in offsets or self._entries[number].size > _MAX_ARCHIVED}
        archived = [number for number in needed if number not in alone]
        self._untimed |= alone
        complaints = self._feed("tar xof -", self._archive(archived)) if archived else ""
        for number in sorted(alone):
            offset = offsets.get(number, 0)
            if offset < self._entries[number].size:
                prepare = 'chmod 600 "$0" 2>/dev/null' if offset else 'rm -f "$0"'
                program = f"""sh -c '{prepare}; exec cat >>"$0"' {staged_name(self._entries[number])}"""
                complaints += self._feed(program, self._content(number, offset))
        return complaints

    def _feed(self, program: str, blocks: Iterable[bytes]) -> str:
        with self._open_shell(self._prelude) as shell, attempting(f"read {self._catalog.tree.paths[0]}"):
            shell.send(encode(f'{{ receive {program}; echo "$mark"; exit; }}\n'))
            complaint = shell.read_until(f"{shell.mark}\n")
            if not complaint:
                for block in paced(blocks, self._limit_rate, self._catalog.cancel):
                    if not shell.send(block):
                        break
                shell.close_input()
                complaint = shell.read_until(f"{shell.mark}\n")
            return decode(complaint)

    def _archive(self, numbers: list[int]) -> Iterator[bytes]:
        """Its members have the staged names, so that no tar ever sees an odd or long one."""
        for number in numbers:
            entry = self._entries[number]
            member = tarfile.TarInfo(staged_name(entry))
            member.size, member.mode, member.mtime = entry.size, 0o600, min(mtime_of(entry), 8**11 - 1)
            yield member.tobuf(tarfile.USTAR_FORMAT)
            yield from self._content(number, 0)
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _content(self, number: int, offset: int) -> Iterator[bytes]:
        size = self._entries[number].size
        if not self._entries[number].sha256:
            self._catalog.reading(number)  # hashes it meanwhile
        with open(self._catalog.tree.paths[number], "rb", buffering=0) as file:
            for block in read_blocks(file.fileno(), offset, size):
                for start in range(0, len(block), _STEP):
                    yield (piece := block[start : start + _STEP])
                    self._meter.done += len(piece)
                offset += len(block)
        if offset < size:
            self._catalog.tree.require_unchanged(number)
            raise Conflict("source_changed", f"{file.name} is shorter than it was", "Nothing was replaced. Try again.")

    def _commit(self, plan: Plan) -> str:
        """Returns what the file system refused."""
        refused = self._files.ask(plan.commit_script(self._stage, sorted(self._untimed)))
        digests = {plan.found.targets[number]: self._entries[number].sha256 for number in plan.needed}
        with suppress(HaulError):  # the files are in place, whatever becomes of the link now
            self._files.remember(self._files.existing(list(digests)).values(), digests)
        return refused
