"""The client's side of an upload: hash, open a session, send what is missing, complete."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from daemon.cli.output import say
from daemon.cli.progress import Bars
from daemon.client.http import Client, route
from transfer.base.cancel import Cancel
from transfer.base.errors import HaulError, Unreachable, attempting
from transfer.base.timing import Backoff
from transfer.base.units import MIB
from transfer.portable.catalog import LARGE, Catalog
from transfer.portable.disk import BLOCK, read_blocks
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, encode_manifest, total_size
from transfer.portable.tree import Tree, read_tree, settled_at

if TYPE_CHECKING:
    from daemon.client.replies import ArtifactView, Digests, UploadView

_RETRIES = 7  # about half a minute in all
# In a folder, larger files get a session of their own, so that they can resume.
_OWN_SESSION_FROM = 16 * MIB
_DIGESTS_PER_REQUEST = 50_000
_FOLDER_TRIES = 5


def upload_path(
    client: Client,
    path: str,
    name: str | None,
    exclude: Sequence[str] = (),
    copy_links: bool = False,
    complete: bool = False,
) -> ArtifactView:
    tree = read_tree(os.path.expanduser(path), exclude, copy_links, complete)
    for warning in tree.warnings:
        say(f"warning: {warning}")
    client.home.create()
    return upload_tree(client, tree, name or tree.name, ContentIndex(client.home.index))


def upload_stdin(client: Client, name: str) -> ArtifactView:
    """The size and digest must come first, so the input waits in a temporary file."""
    client.home.create()
    with (
        attempting("hold stdin for the upload"),
        tempfile.NamedTemporaryFile(dir=client.home.state_folder, prefix="stdin-") as spool,
    ):
        shutil.copyfileobj(sys.stdin.buffer, spool, BLOCK)
        spool.flush()
        os.chmod(spool.name, 0o644)
        return upload_tree(client, read_tree(spool.name), name, ContentIndex())


def upload_tree(client: Client, tree: Tree, name: str, index: ContentIndex) -> ArtifactView:
    with Bars() as bars, closing(index), closing(Catalog(tree, index, Cancel())) as catalog:
        uploader = _TreeUpload(client, tree, name, bars)
        if client.is_local and _may_go_unhashed(catalog):
            try:
                artifact = uploader.send()
                catalog.learn(0, artifact["sha256"])
                return artifact
            except HaulError as error:
                # The digest may show that the store has this content already, and then no space is needed.
                if error.code not in ("hash_first", "no_space", "over_quota"):
                    raise
        _hash(catalog, bars)
        catalog.save()
        return uploader.send()


def _may_go_unhashed(catalog: Catalog) -> bool:
    """Whether this is one large file, of unknown digest and not just changed, that the daemon alone can hash.

    Hashing it here as well would double the time of a local upload.
    """
    root, tree = catalog.page(0, 1)[0], catalog.tree
    return root.size >= _OWN_SESSION_FROM and not root.sha256 and settled_at(tree.stamps[0]) < tree.listed_at_ns


def _hash(catalog: Catalog, bars: Bars) -> None:
    entries = catalog.page(0, len(catalog.tree.entries))
    waiting = {number: entry.size for number, entry in enumerate(entries) if entry.size >= LARGE and not entry.sha256}
    done, total = 0, sum(waiting.values())
    for number, size in waiting.items():
        reading = catalog.reading(number)
        while not reading.finishes_within(0.2):
            bars.show("hashing", done + reading.position, total)
        reading.wait()
        done += size
    bars.clear()


class _TreeUpload:
    """The upload of one file or folder, which sends only what the store lacks."""

    def __init__(self, client: Client, tree: Tree, name: str, bars: Bars) -> None:
        self._client = client
        self._tree = tree
        self._name = name
        self._bars = bars
        self._done = 0
        self._total = total_size(tree.entries)
        self._reached = False

    def send(self) -> ArtifactView:
        """Tries again when the connection is lost, provided that the daemon has answered before."""
        backoff = Backoff(first=0.25, longest=15)
        for _ in range(_RETRIES):
            try:
                return self._run()
            except Unreachable as error:
                if not self._reached:
                    raise
                say(f"{error.message}; trying again")
                time.sleep(backoff.next_delay())
        return self._run()

    def _run(self) -> ArtifactView:
        self._done = 0
        return self._send_file(0, part=False) if self._tree.entries[0].kind == FILE else self._send_folder()

    def _blocks(self, number: int, start: int, end: int) -> Iterator[bytes]:
        path = self._tree.paths[number]
        with attempting(f"read {path}"), open(path, "rb", buffering=0) as file:
            for block in read_blocks(file.fileno(), start, end):
                yield block
                self._done += len(block)
                self._bars.show("uploading", self._done, self._total)

    def _send_file(self, number: int, part: bool) -> ArtifactView:
        client, entry = self._client, self._tree.entries[number]
        name = entry.sha256 if part else self._name
        facts = {"name": name, "size": entry.size, "mode": entry.mode, "mtime_ns": entry.mtime_ns}
        upload: UploadView
        if entry.sha256:
            upload = client.post("/api/artifacts/uploads", **facts, sha256=entry.sha256, part=part)
        else:
            origin = hashlib.sha256(os.fsencode(f"{self._tree.stamps[number]} {self._tree.paths[number]}"))
            upload = client.post("/api/admin/uploads", **facts, origin=origin.hexdigest())
        self._reached = True
        self._done += upload["received"]
        session = route("/api/artifacts/uploads/{}", upload["id"])
        while upload["missing"]:
            start, length = upload["missing"][0]["offset"], upload["missing"][0]["length"]
            upload = client.request(
                "PUT", f"{session}/content", {"offset": start}, raw=self._blocks(number, start, start + length)
            )
            try:
                self._tree.require_unchanged(number)
            except HaulError:
                client.delete(session)  # it now holds bytes of another version
                raise
        if upload["artifact"]:
            return upload["artifact"]
        return client.post(f"{session}/complete")

    def _send_folder(self) -> ArtifactView:
        """Content that was left out, since the store had it, may be gone by the end. Another round sends it."""
        for _ in range(_FOLDER_TRIES - 1):
            try:
                return self._send_lacking()
            except HaulError as error:
                if not error.details.get("lacks_content"):
                    raise
        return self._send_lacking()

    def _send_lacking(self) -> ArtifactView:
        entries = self._tree.entries
        numbers = {entry.sha256: number for number, entry in enumerate(entries) if entry.kind == FILE}
        digests, missing = list(numbers), []
        for start in range(0, len(digests), _DIGESTS_PER_REQUEST):
            reply: Digests = self._client.post(
                "/api/artifacts/missing", sha256=digests[start : start + _DIGESTS_PER_REQUEST]
            )
            missing += [numbers[sha256] for sha256 in reply["sha256"]]
        self._reached = True
        self._done = self._total - sum(entries[number].size for number in missing)
        for number in missing:
            if entries[number].size >= _OWN_SESSION_FROM:
                self._send_file(number, part=True)
        small = [number for number in missing if entries[number].size < _OWN_SESSION_FROM]
        return self._client.request(
            "POST", "/api/artifacts/folders", {"name": self._name}, raw=self._folder_body(small)
        )

    def _folder_body(self, numbers: list[int]) -> Iterator[bytes]:
        pending = bytearray(encode_manifest(self._tree.entries) + b"\n")
        for number in numbers:
            entry = self._tree.entries[number]
            pending += f"{entry.sha256}\n".encode()
            for block in self._blocks(number, 0, entry.size):
                pending += block
                if len(pending) >= BLOCK:
                    yield bytes(pending)
                    pending.clear()
            self._tree.require_unchanged(number)
        yield bytes(pending)
