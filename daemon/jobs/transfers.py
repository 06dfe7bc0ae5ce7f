"""What the push, pull and import jobs share."""

import time
from typing import cast

from pydantic import BaseModel

from daemon.jobs.kind import Unchecked
from daemon.jobs.wording import ArtifactFacts, StoredResult, TransferResult
from devices.protocol.messages import TransferSummary
from devices.sessions.session import Meter
from transfer.portable.listing import FILE, Entry, total_size
from transfer.store.artifacts import Artifact


class TransferParameters(BaseModel):
    """The options of both push and pull. `path` is on the device."""

    path: str
    exclude: list[str]
    delete: bool
    dry_run: bool
    limit_rate: int | None
    copy_links: bool = False


class TransferNotes(BaseModel):
    """One device's result, once its transfer has succeeded."""

    result: Unchecked[TransferResult | None] = None


def artifact_facts(artifact: Artifact) -> ArtifactFacts:
    return ArtifactFacts(
        id=artifact.id,
        name=artifact.name,
        kind="file" if artifact.kind == FILE else "folder",
        size=artifact.size,
        sha256=artifact.sha256,
        files=artifact.files,
        source=artifact.source,
        created_at=artifact.created_at,
    )


def stored_result(artifact: ArtifactFacts, warnings: list[str]) -> StoredResult:
    return StoredResult(
        artifact=artifact, sha256=artifact["sha256"], size=artifact["size"], bytes_sent=0, warnings=warnings
    )


def transfer_result(
    entries: list[Entry], sha256: str | None, summary: TransferSummary, meter: Meter, started: float, dry_run: bool
) -> TransferResult:
    """`started` is a reading of the monotonic clock."""
    meter.done = meter.total = size = total_size(entries)
    about = {
        "sha256": sha256,
        "kind": entries[0].kind,
        "size": size,
        "files": sum(entry.kind == FILE for entry in entries),
        "bytes_sent": meter.wire_bytes,
        "seconds": round(time.monotonic() - started, 3),
        "dry_run": dry_run,
    }
    return cast(TransferResult, {**about, **summary})
