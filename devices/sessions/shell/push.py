"""A push to a shell-only device: stage the needed files, check each SHA-256 there, then rename them into place."""

import posixpath
import shlex
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress

from devices.sessions.results import TransferSummary
from devices.sessions.session import Meter
from devices.sessions.shell.commit import ShellCommit, whole_seconds
from devices.sessions.shell.files import ShellFileSystem
from devices.sessions.shell.pace import paced
from devices.sessions.shell.pieces import Piece, in_batches, pieces_of
from devices.sessions.shell.shell import Shell, decode, encode, failure
from devices.sessions.shell.staging import ShellStaging
from transfer.base.errors import Conflict, HaulError, TooLarge
from transfer.base.units import KIB, MIB
from transfer.portable.catalog import Catalog
from transfer.portable.difference import changed_since, destination_changed
from transfer.portable.disk import read_blocks
from transfer.portable.filesystem import below
from transfer.portable.hard_links import plan_hard_links
from transfer.portable.listing import FILE, MODE_BITS, total_size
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
        facts = self._staging.facts(entries)
        self._links = plan_hard_links(entries, first, self._destination, facts)
        with self._catalog.tree.reading():
            needed = self._needed_files(first)
            sizes, offsets = self._leftovers(needed)
        plan = plan_commit(entries, set(needed), self._links.firsts, first, self._destination, facts)
        room, size = self._staging.room(), total_size(entries)
        with self._catalog.tree.reading():
            new_bytes = sum(end - start for n in needed for _, start, end in self._pieces(n, offsets.get(n, 0)))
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

    def _pieces(self, number: int, offset: int) -> Iterable[Piece]:
        """What must be sent of a file from `offset` on."""
        entry, path = self._entries[number], self._catalog.tree.paths[number]
        return pieces_of(number, path, offset, entry.size) if entry.holes else [Piece(number, offset, entry.size)]

    def _needed_files(self, found: Survey) -> list[int]:
        files = {number: found.held.get(entry.path) for number, entry in enumerate(self._entries) if entry.kind == FILE}
        files = {n: None if n in self._links.anew else old for n, old in files.items() if n not in self._links.firsts}
        alike = {n: old for n, old in files.items() if old and old.kind == FILE and old.size == self._entries[n].size}
        alike = {n: old for n, old in alike.items() if not self._destination.must_replace(old, self._entries[n])}
        digests = self._files.digests({self._target(number): old.stamp for number, old in alike.items()})
        return [n for n in files if n not in alike or digests.get(self._target(n)) != self._catalog.digest(n)]

    def _leftovers(self, needed: list[int]) -> tuple[dict[int, int], dict[int, int]]:
        """The room that each file of an earlier push takes, and the sizes of those that the source starts with."""
        left = self._staging.leftovers()
        partial = {n: file for n in needed if (file := left.get(self._staged_path(n))) and file.size}
        digests = self._files.hash([self._staged_path(number) for number, file in partial.items() if file.names == 1])
        return {number: file.size - file.holes for number, file in partial.items()}, {
            number: file.size
            for number, file in partial.items()
            if self._catalog.starts_with(number, file.size, digests.get(self._staged_path(number), ""))
        }

    def _put_in_place(self, needed: list[int], first: Survey, facts: StagingFacts) -> CommitPlan:
        """A file that was right at first and has been changed since is sent after all, once."""
        for is_last_try in (False, True):
            with commit_turn(self._client, self.root, self._catalog.cancel):
                now = self._surveyor.survey()
                spoiled = changed_since(first, now, self._listed, {*needed, *self._links.firsts})
                if not spoiled:
                    firsts = self._links.firsts
                    plan = plan_commit(self._listed, set(needed), firsts, now, self._destination, facts, first)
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
        sparse = {number for number in needed if self._entries[number].holes}
        alone = {n for n in needed if n not in sparse and (n in offsets or self._entries[n].size > _MAX_ARCHIVED)}
        self._untimed |= alone | sparse
        archived = {
            staged_name(self._entries[number].path): Piece(number, 0, self._entries[number].size)
            for number in needed
            if number not in alone and number not in sparse
        }
        complaints = self._feed("tar xof -", self._archive(archived)) if archived else ""
        if sparse and not complaints:
            complaints = self._send_sparse(sorted(sparse), offsets)
        for number in sorted(alone):
            offset = offsets.get(number, 0)
            if offset < self._entries[number].size:
                prepare = 'chmod 600 "$0" 2>/dev/null' if offset else 'rm -f "$0"'
                program = f"""sh -c '{prepare}; exec cat >>"$0"' {staged_name(self._entries[number].path)}"""
                complaints += self._feed(program, self._content(Piece(number, offset, self._entries[number].size)))
        return complaints

    def _send_sparse(self, numbers: list[int], offsets: dict[int, int]) -> str:
        """Each batch of pieces is joined to its files before the next is sent, so a repeat goes on from there."""
        names = {number: staged_name(self._entries[number].path) for number in numbers}
        paths = {number: shlex.quote(self._staged_path(number)) for number in numbers}
        self._files.ask(
            "\n".join(f"chmod 600 {paths[n]} || true" if n in offsets else f"rm -f {paths[n]}" for n in numbers)
        )
        with self._catalog.tree.reading():
            for batch in in_batches(piece for n in numbers for piece in self._pieces(n, offsets.get(n, 0))):
                members = {f"{names[piece.file]}-{piece.start}": piece for piece in batch}
                if complaints := self._feed("tar xof -", self._archive(members)):
                    return complaints
                lines = (f"add_piece {names[piece.file]} {piece.start}" for piece in batch)
                self._files.ask("\n".join(["umask 077", *lines]))
        return ""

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

    def _archive(self, members: dict[str, Piece]) -> Iterator[bytes]:
        """Its members have the staged names, so that no tar ever sees an odd or long one."""
        for name, piece in members.items():
            member, mtime = tarfile.TarInfo(name), whole_seconds(self._entries[piece.file].mtime_ns)
            member.size, member.mode, member.mtime = piece.end - piece.start, 0o600, min(mtime, 8**11 - 1)
            yield member.tobuf(tarfile.USTAR_FORMAT)
            yield from self._content(piece)
            yield bytes(-member.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _content(self, piece: Piece) -> Iterator[bytes]:
        number, offset, end = piece
        if not self._entries[number].sha256:
            self._catalog.reading(number)  # hashes it meanwhile
        with open(self._catalog.tree.paths[number], "rb", buffering=0) as file:
            for block in read_blocks(file.fileno(), offset, end):
                for start in range(0, len(block), _STEP):
                    yield (data := block[start : start + _STEP])
                    self._meter.done += len(data)
                offset += len(block)
        if offset < end:
            self._catalog.tree.require_unchanged(number)
            raise Conflict("source_changed", f"{file.name} is shorter than it was", "Nothing was replaced. Try again.")
