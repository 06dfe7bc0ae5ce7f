"""Reading what an artifact holds."""

import asyncio
import tarfile
from collections.abc import Iterator
from typing import Annotated, Literal

from aiohttp import web
from pydantic import BaseModel, Field

from daemon.api.call import Call
from daemon.api.fields import BOTH_TOOLSETS, DEVICE_OPS, ArtifactId, Cursor, Page, Path, Request, Size, page_limit
from daemon.api.paging import DEFAULT_WINDOW, Length, Offset, Window, page_of
from daemon.api.streams import reply_with
from daemon.api.table import operation
from daemon.state import Daemon
from transfer.artifacts import Artifact
from transfer.integrity import checked_blocks, require_intact
from transfer.portable.disk import read_blocks
from transfer.portable.errors import Invalid, NotFound
from transfer.portable.listing import FILE, FOLDER, LINK, MAX_ENTRIES, Entry, encode_manifest

_BYTES = "application/octet-stream"
_TAR_TYPES = {FILE: tarfile.REGTYPE, FOLDER: tarfile.DIRTYPE, LINK: tarfile.SYMTYPE}
InnerPath = Annotated[Path | None, Field(description="Which file, in a folder artifact.")]


class FileView(BaseModel):
    path: str
    kind: Literal["file", "folder", "link"]
    size: int
    sha256: str | None
    target: str | None


class Wanted(Request):
    entries: list[Annotated[int, Field(ge=0)]] = Field(
        max_length=MAX_ENTRIES, description="Line numbers in the manifest, from 0."
    )
    offsets: dict[int, Size] = Field({}, description="Where to start, for entries that are partly there.")


async def _one_file(call: Call, artifact: Artifact, path: str | None) -> Entry:
    entries = await asyncio.to_thread(call.daemon.artifacts.entries, artifact)
    entry = next((entry for entry in entries if entry.kind == FILE and entry.path == (path or "").strip("/")), None)
    if not entry:
        problem = f"has no file {path!r}" if path else "is a folder"
        raise NotFound("no_such_path", f"{artifact.name} {problem}", "Pass a `path` that get_artifacts_id_files lists.")
    return entry


async def _intact_blob(daemon: Daemon, artifact: Artifact, entry: Entry) -> str:
    await asyncio.to_thread(require_intact, daemon.store, daemon.index, entry.sha256, artifact.name)
    return daemon.store.path(entry.sha256)


def _file_blocks(path: str, start: int, end: int) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        yield from read_blocks(file.fileno(), start, end)


def _as_tar(daemon: Daemon, artifact: Artifact) -> Iterator[bytes]:
    with daemon.artifacts.opened(artifact) as tree:
        for entry in tree.entries[1:]:
            member = tarfile.TarInfo(entry.path)
            member.type, member.size, member.mode = _TAR_TYPES[entry.kind], entry.size, entry.mode
            member.mtime, member.linkname = entry.mtime_ns // 10**9, entry.target
            yield member.tobuf()
            if entry.kind == FILE:
                yield from checked_blocks(daemon.store, entry.sha256, artifact.name)
                yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


@operation("GET", "/api/artifacts/{id}/content", "artifacts:read", form="raw-reply", instead="get_artifacts_id_read")
async def get_content(call: Call, id: ArtifactId, path: InnerPath = None) -> web.StreamResponse:
    """A file's bytes, honouring `Range`, or a whole folder as a tar archive."""
    artifact = call.daemon.artifacts.find(id)
    if artifact.kind == FOLDER and not path:
        return await reply_with(call.request, _as_tar(call.daemon, artifact), {"Content-Type": "application/x-tar"})
    entry = await _one_file(call, artifact, path)
    headers = {"Content-Type": _BYTES, "Accept-Ranges": "bytes", "X-Haul-Sha256": entry.sha256}
    if "Range" in call.request.headers:
        return web.FileResponse(await _intact_blob(call.daemon, artifact, entry), headers=headers)
    blocks = checked_blocks(call.daemon.store, entry.sha256, artifact.name)
    return await reply_with(call.request, blocks, {**headers, "Content-Length": str(entry.size)})


@operation("GET", "/api/artifacts/{id}/read", "artifacts:read", toolsets=BOTH_TOOLSETS)
async def read_artifact(
    call: Call, id: ArtifactId, offset: Offset = 0, length: Length = DEFAULT_WINDOW, path: InnerPath = None
) -> Window:
    """Read part of an artifact, as text or else base64. Go on from `next_offset` until it is null."""
    artifact = call.daemon.artifacts.find(id)
    entry = await _one_file(call, artifact, path)
    blob = await _intact_blob(call.daemon, artifact, entry)
    start = max(entry.size + offset, 0) if offset < 0 else offset
    return Window.of(await asyncio.to_thread(b"".join, _file_blocks(blob, start, start + length)), start, entry.size)


@operation("GET", "/api/artifacts/{id}/files", "artifacts:read", toolsets=DEVICE_OPS)
async def list_artifact_files(
    call: Call, id: ArtifactId, cursor: Cursor = None, limit: Annotated[int, page_limit(50)] = 50
) -> Page[FileView]:
    """List what a folder artifact holds."""
    entries = await asyncio.to_thread(call.daemon.artifacts.entries, call.daemon.artifacts.find(id))
    listed, next_cursor = page_of(entries[entries[0].kind == FOLDER :], cursor, limit)
    views = [{**entry._asdict(), "sha256": entry.sha256 or None, "target": entry.target or None} for entry in listed]
    return Page(items=[FileView.model_validate(view) for view in views], next_cursor=next_cursor)


@operation("GET", "/api/artifacts/{id}/manifest", "artifacts:read", form="raw-reply", instead="get_artifacts_id_files")
async def get_manifest(call: Call, id: ArtifactId) -> web.StreamResponse:
    """An artifact's entries, a JSON array on each line: path, kind, size, mode, mtime_ns, SHA-256 and link target."""
    artifacts = call.daemon.artifacts
    manifest = await asyncio.to_thread(lambda: encode_manifest(artifacts.entries(artifacts.find(id))))
    return web.Response(body=manifest, content_type="application/x-ndjson")


@operation(
    "POST",
    "/api/artifacts/{id}/contents",
    "artifacts:read",
    form="raw-reply",
    instead="get_artifacts_id_read",
    read_only=True,
)
async def get_contents(call: Call, id: ArtifactId, body: Wanted) -> web.StreamResponse:
    """The bytes of many of an artifact's files, one after another, in a single reply."""
    daemon, artifact = call.daemon, call.daemon.artifacts.find(id)

    def blocks() -> Iterator[bytes]:
        with daemon.artifacts.opened(artifact) as tree:
            if any(number >= len(tree.entries) or tree.entries[number].kind != FILE for number in body.entries):
                raise Invalid(
                    "invalid_arguments", "an entry is not a file of this artifact", "Read its manifest again."
                )
            for number in body.entries:
                sha256 = tree.entries[number].sha256
                yield from checked_blocks(daemon.store, sha256, artifact.name, body.offsets.get(number, 0))

    return await reply_with(call.request, blocks(), {"Content-Type": _BYTES})
