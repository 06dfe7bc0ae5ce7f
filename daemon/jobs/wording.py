"""The results that several kinds share, and their words. The CLI imports this, so it stays light."""

from typing import Literal, NotRequired, TypedDict

from transfer.base.units import format_size


class ArtifactFacts(TypedDict):
    """An artifact, as a result names it."""

    id: str
    name: str
    kind: Literal["file", "folder"]
    size: int
    sha256: str
    files: int
    source: str
    created_at: str


class StoredResult(TypedDict):
    """Of a job that makes an artifact."""

    artifact: ArtifactFacts
    sha256: str
    size: int
    bytes_sent: int
    warnings: list[str]


class TransferResult(TypedDict):
    """Of a push to one device, or a pull."""

    path: NotRequired[str]  # where it landed, unless that is the store
    artifact: NotRequired[ArtifactFacts]  # what was pulled into the store, or fetched for a push
    listing: NotRequired[ArtifactFacts]
    sha256: str | None
    kind: str
    size: int
    files: int
    files_changed: int
    deleted: int
    deleted_paths: list[str]
    kept: int
    space_needed: int
    space_free: int | None
    bytes_new: int
    bytes_reused: int
    bytes_sent: int
    bytes_fetched: NotRequired[int]
    seconds: float
    dry_run: bool
    warnings: list[str]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def describe_artifact(artifact: ArtifactFacts) -> str:
    return f"{artifact['name']}  {format_size(artifact['size'])}  id {artifact['id']}  sha256 {artifact['sha256']}"


def describe_transfer(result: TransferResult, place: str) -> list[str]:
    what = format_size(result["size"])
    if result["kind"] == "folder":
        what = f"{counted(result['files'], 'file')}, {what}"
    new, reused, sent, deleted = result["bytes_new"], result["bytes_reused"], result["bytes_sent"], result["deleted"]
    if result["dry_run"]:
        needed, free = result["space_needed"], result["space_free"]
        parts = [what, f"would send {format_size(new)} and reuse {format_size(reused)}", f"needs {format_size(needed)}"]
        if free is not None:
            parts[-1] += f" of {format_size(free)} free" + " (not enough)" * (needed > free)
        parts += [f"would delete {deleted}"] if deleted else []
        return [f"{place}: {'; '.join(parts)}", *(f"  would delete {path}" for path in result["deleted_paths"])]
    savings = [
        f"{format_size(count)} {how}"
        for count, how in ((reused, "reused"), (new - sent, "saved by compression"))
        if count > 0
    ]
    line = f"{place}: {what}, verified; sent {format_size(sent)} in {result['seconds']:.1f} s"
    return [line + (f" ({', '.join(savings)})" if savings else "") + (f"; deleted {deleted}" if deleted else "")]
