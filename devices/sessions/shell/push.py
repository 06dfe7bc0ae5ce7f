"""A push to a shell-only device: stage the needed files, check each SHA-256 there, then rename them into place."""

import posixpath
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress

from devices.sessions.results import TransferSummary
from devices.sessions.session import Meter
from devices.sessions.shell.commit import ShellCommit, whole_seconds
from devices.sessions.shell.files import ShellFileSystem
from devices.sessions.shell.pace import paced
from devices.sessions.shell.shell import Shell, decode, encode, failure
from devices.sessions.shell.staging import ShellStaging
from transfer.base.errors import Conflict, HaulError, TooLarge
from transfer.base.units import KIB, MIB
from transfer.portable.catalog import Catalog
from transfer.portable.difference import changed_since, destination_changed
from transfer.portable.disk import read_blocks
from transfer.portable.filesystem import below
from transfer.portable.listing import FILE, LINK, MODE_BITS, total_size
from transfer.portable.names import doubtful_names
from transfer.portable.plan import CommitPlan, StagingFacts, staged_name
from transfer.portable.planner import plan_commit
from transfer.portable.survey import Destination, Survey, Surveyor
from transfer.portable.turns import commit_turn

# Larger files go one at a time, since an old tar stops at 8 GiB or less.
_MAX_ARCHIVED = 256 * MIB
_STEP = 128 * KIB


class Push:
    """One push to the absolute path of `destination`.

    `open_shell` gives a further shell that has run a script. `client` tells this daemon's processes from others'.
    """

    def __init__(
        self,
        files: ShellFileSystem,
        open_shell: Callable[[str], AbstractContextManager[Shell]],
        client: str,
        catalog: Catalog,
        destination: Destination,
        limit_rate: int | None,
        meter: Meter,
    ) -> None:
        self._files = files
        self._open_shell = open_shell
        self._client = client
        self._catalog = catalog
        self._entries = catalog.tree.entries
        self._destination = destination
        self._limit_rate = limit_rate
        self._meter = meter
        folder, rest = files.nearest_folder(destination.path)
        inside = destination.takes_name(catalog.tree.name, self._entries[0].kind, is_folder=not rest)
        self.root = posixpath.normpath(posixpath.join(folder, rest, catalog.tree.name if inside else ""))
        home = files.ask('cd -P "$HOME" 2>/dev/null && printf %s "$PWD" || true') if destination.delete else ""
        self._surveyor = Surveyor(files, self.root, self._entries, destination, home)
        self._staging = ShellStaging(files, self.root, folder, client)
        self._commit = ShellCommit(files, self._staging)
        self._untimed: set[int] = set()  # staged files that did not get their mtime from tar

    def run(self) -> TransferSummary:
        if not self._destination.compares:
            self._staging.require_writable()
        if self._destination.dry_run:
            return self._deliver()
        self._staging.acquire(self._catalog.cancel, self._destination.stall_seconds, self._meter.say)
        try:
            return self._deliver()
        except HaulError as error:
            with suppress(HaulError):  # what arrived is kept for the next try, unless it is what fills the disk
                self._staging.release(keep_partial=not (isinstance(error, TooLarge) or self._destination.edits))
            raise

    def _deliver(self) -> TransferSummary:
        entries = self._catalog.page(0, len(self._entries))
        first = self._surveyor.survey()
        old_root = first.held.get("")
        if self._destination.keep_mode and old_root and old_root.kind == FILE:
            entries[0] = entries[0]._replace(mode=old_root.mode & MODE_BITS)
        self._listed = entries  # a copy, since other devices of the job have other modes to keep
        with self._catalog.tree.reading():
            needed = self._needed_files(first)
            sizes, offsets = self._leftovers(needed)
        facts = self._staging.facts(has_links=any(entry.kind == LINK for entry in entries))
        plan = plan_commit(entries, set(needed), first, self._destination, facts)
        room, size = self._staging.room(), total_size(entries)
        new_bytes = sum(entries[number].size - offsets.get(number, 0) for number in needed)
        self._meter.done = size - new_bytes
        if not self._destination.dry_run:
            plan.require_room(room, sum(sizes.values()), len(sizes))
            self._staging.try_names(doubtful_names(entries, first))
            self._stage_files(needed, offsets)
            plan = self._put_in_place(needed, first, facts)
        summary = plan.summary(room, sum(sizes.values()), self._commit.refused)
        summary["warnings"] += self._catalog.tree.warnings
        return {**summary, "bytes_new": new_bytes, "bytes_reused": size - new_bytes}

    def _target(self, number: int) -> str:
        return below(self.root, self._entries[number].path)

    def _staged_path(self, number: int) -> str:
        return f"{self._staging.path}/{staged_name(self._entries[number].path)}"

    def _needed_files(self, found: Survey) -> list[int]:
        files = {number: found.held.get(entry.path) for number, entry in enumerate(self._entries) if entry.kind == FILE}
        alike = {n: old for n, old in files.items() if old and old.kind == FILE and old.size == self._entries[n].size}
        alike = {n: old for n, old in alike.items() if not self._destination.must_replace(old, self._entries[n])}
        digests = self._files.digests({self._target(number): old.stamp for number, old in alike.items()})
        return [n for n in files if n not in alike or digests.get(self._target(n)) != self._catalog.digest(n)]

    def _leftovers(self, needed: list[int]) -> tuple[dict[int, int], dict[int, int]]:
        """The sizes of what an earlier push staged, and of those files among it that the source starts with."""
        left = self._staging.sizes()
        sizes = {number: size for number in needed if (size := left.get(self._staged_path(number)))}
        digests = self._files.hash([self._staged_path(number) for number in sizes])
        return sizes, {
            number: size
            for number, size in sizes.items()
            if self._catalog.starts_with(number, size, digests.get(self._staged_path(number), ""))
        }

    def _put_in_place(self, needed: list[int], first: Survey, facts: StagingFacts) -> CommitPlan:
        """A file that was right at first and has been changed since is sent after all, once."""
        for is_last_try in (False, True):
            with commit_turn(self._client, self.root, self._catalog.cancel):
                now = self._surveyor.survey()
                spoiled = changed_since(first, now, self._listed, set(needed))
                if not spoiled:
                    plan = plan_commit(self._listed, set(needed), now, self._destination, facts, first)
                    staged = {self._staged_path(number): self._listed[number] for number in needed}
                    self._commit.run(plan, staged, {self._staged_path(n) for n in self._untimed}, self._meter)
                    self._remember(needed)
                    return plan
            if not is_last_try:
                self._meter.done -= sum(self._entries[number].size for number in spoiled)
                self._stage_files(spoiled, {})
                needed = needed + spoiled
        raise destination_changed(self._target(spoiled[0]))

    def _remember(self, delivered: list[int]) -> None:
        """A file that no longer has the mtime that it was given has been written since its rename."""
        digests = {self._target(number): self._entries[number].sha256 for number in delivered}
        mtimes = {self._target(number): whole_seconds(self._entries[number].mtime_ns) * 10**9 for number in delivered}
        with suppress(HaulError):  # the files are in place, whatever becomes of the link now
            found = self._files.look(list(digests))
            stamps = {path: file.stamp for path, file in found.items() if file.mtime_ns == mtimes[path]}
            self._files.remember(stamps, digests)

    def _stage_files(self, needed: list[int], offsets: dict[int, int]) -> None:
        """A file that fails its digest is sent once more, whole."""
        for _ in range(2):
            complaints = self._send(needed, offsets)
            digests = self._files.hash([self._staged_path(number) for number in needed])
            needed = [n for n in needed if digests.get(self._staged_path(n)) != self._catalog.digest(n)]
            if not needed:
                return
            if complaints:
                raise self._staging.naming_inodes(failure(f"write {self.root}", complaints))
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
                program = f"""sh -c '{prepare}; exec cat >>"$0"' {staged_name(self._entries[number].path)}"""
                complaints += self._feed(program, self._content(number, offset))
        return complaints

    def _feed(self, program: str, blocks: Iterable[bytes]) -> str:
        with self._open_shell(self._staging.prelude) as shell, self._catalog.tree.reading():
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
            member = tarfile.TarInfo(staged_name(entry.path))
            member.size, member.mode, member.mtime = entry.size, 0o600, min(whole_seconds(entry.mtime_ns), 8**11 - 1)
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
