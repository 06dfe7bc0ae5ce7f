"""The push job: one source, read once, to one device or many."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import closing
from typing import NotRequired, TypedDict

from pydantic import BaseModel

from daemon.jobs.fetching import FetchNotes, FetchParameters, FetchSecrets, fetch_artifact
from daemon.jobs.kind import DeviceJobKind, DeviceStep, JobStep
from daemon.jobs.tracks import DeviceTrack, Track
from daemon.jobs.transfers import TransferNotes, TransferParameters, read_local_source, transfer_result
from daemon.jobs.wording import ArtifactFacts, TransferResult, describe_transfer
from devices.sessions.session import Session
from transfer.base.errors import HaulError, Interrupted
from transfer.base.units import format_size
from transfer.portable.exclusions import Exclusions
from transfer.portable.listing import FILE, last_part, total_size
from transfer.portable.survey import Destination
from transfer.portable.tree import Tree
from transfer.store.artifacts import file_entry
from transfer.store.chunking import ChunkingCatalog


class PushParameters(TransferParameters):
    """The source is `local_path`, `artifact_id` or `fetch`, or else text, which is secret."""

    local_path: str | None = None
    artifact_id: str | None = None
    fetch: FetchParameters | None = None
    mode: int | None
    name: str | None  # of a file inside `path`
    fleet: bool


class PushSecrets(BaseModel):
    """The part of the source that is not stored."""

    text: str | None = None
    fetch: FetchSecrets | None = None


class FleetPushResult(TypedDict):
    """What stands beside the devices' own results."""

    sha256: str | None
    size: int
    bytes_sent: int
    artifact: NotRequired[ArtifactFacts]
    bytes_fetched: NotRequired[int]
    warnings: NotRequired[list[str]]


OnDevice = DeviceTrack[TransferNotes]


class PushJob(DeviceJobKind[PushParameters, FetchNotes, TransferNotes, TransferResult], name="push"):
    """`source_name` is how the summary names the source."""

    changed = "delivered to"

    def __init__(self, parameters: PushParameters, secrets: PushSecrets | None = None, source_name: str = "") -> None:
        super().__init__(parameters)
        self._secrets = secrets or PushSecrets()
        self._source_name = source_name
        self._size = 0
        self._delivered: list[TransferResult] = []

    @property
    def secrets(self) -> PushSecrets:
        return self._secrets

    @property
    def summary(self) -> str:
        return f"{self._source_name} to {self.parameters.path}"

    @property
    def is_dry_run(self) -> bool:
        return self.parameters.dry_run

    @property
    def is_fleet(self) -> bool:
        return self.parameters.fleet

    def steps(self) -> Sequence[JobStep[FetchNotes]]:
        return [JobStep("open the source", self._open_source, recorded=False)]

    def device_steps(self) -> Sequence[DeviceStep[TransferNotes]]:
        return [DeviceStep("deliver", self._deliver)]

    def _open_source(self, track: Track[FetchNotes]) -> None:
        given, tree = self.parameters, self._source(track)
        tree.name = last_part(given.name or "", tree.name)
        if given.mode is not None and tree.entries[0].kind == FILE:
            tree.entries[0] = tree.entries[0]._replace(mode=given.mode)
        catalog = ChunkingCatalog(tree, track.daemon.index, track.holdings.chunks, track.cancel)
        self._catalog, self._fetch_notes = self.resources.enter_context(closing(catalog)), track.notes
        self._size, self._started = total_size(tree.entries), time.monotonic()
        for name in track.job.devices.values():
            track.job.meter(name).total = self._size

    def _source(self, track: Track[FetchNotes]) -> Tree:
        given, artifacts = self.parameters, track.holdings.artifacts
        if given.local_path:
            return read_local_source(track, given.local_path, given.exclude, given.copy_links, complete=given.delete)
        if given.fetch:
            artifact = fetch_artifact(track, given.fetch, self._secrets.fetch)
        elif given.artifact_id:
            artifact = artifacts.find(given.artifact_id)
        else:
            return self._text(track)
        return self.resources.enter_context(artifacts.opened(artifact)).without(Exclusions(given.exclude))

    def _text(self, track: Track[FetchNotes]) -> Tree:
        if self._secrets.text is None:
            message = "the daemon stopped during the push, and does not store the text"
            raise Interrupted("interrupted", message, "Push it again.")
        data, path = self._secrets.text.encode("utf-8", "surrogateescape"), track.scratch / "text"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        tree = Tree("")
        tree.add(file_entry(hashlib.sha256(data).hexdigest(), len(data)), str(path))
        return tree

    def _deliver(self, track: OnDevice, session: Session) -> None:
        given, fetched = self.parameters, self._fetch_notes
        destination = Destination(
            given.path,
            given.delete,
            given.exclude,
            dry_run=given.dry_run,
            keep_mode=self._secrets.text is not None and given.mode is None,
            stall_seconds=track.daemon.config.devices.stall_seconds,
        )
        summary = session.push(self._catalog, destination, given.limit_rate, track.meter)
        result = transfer_result(self._catalog.tree.entries, summary, track.meter, self._started, given.dry_run)
        if fetched.artifact and not given.fleet:
            result["artifact"], result["bytes_fetched"] = fetched.artifact, fetched.bytes_fetched
            result["warnings"] = fetched.fetch_warnings + result["warnings"]
        track.notes.result = result

    def ended_on(self, track: OnDevice, error: HaulError | None) -> HaulError | None:
        """A push that fails leaves the destination as it was, unless the device's verdict was lost."""
        if result := track.notes.result:  # which may be an earlier daemon's
            self._delivered.append(result)
            track.meter.done = track.meter.total = self._size = result["size"]
            track.meter.wire_bytes = result["bytes_sent"]
        if not (error and track.meter.may_have_committed):
            return error
        message = f"{track.name} had all the files and may have put them in place, but never said so: {error.message}"
        return Interrupted("outcome_unknown", message, "Push again: that finishes it, or finds it done.")

    def device_result(self, track: OnDevice) -> TransferResult | None:
        return track.notes.result

    def result(self, track: Track[FetchNotes]) -> FleetPushResult:
        notes = track.notes
        result = FleetPushResult(
            sha256=self._delivered[0]["sha256"] if self._delivered else None,
            size=self._size,
            bytes_sent=sum(meter.wire_bytes for name, meter in track.job.meters.items() if name),
        )
        if notes.artifact:
            result.update(
                {"artifact": notes.artifact, "bytes_fetched": notes.bytes_fetched, "warnings": notes.fetch_warnings}
            )
        return result

    def lines(self, device: str, result: TransferResult) -> list[str]:
        return describe_transfer(result, f"{device}:{result['path']}")

    def gist(self, result: TransferResult) -> str:
        if result["dry_run"]:
            return f"{result['path']}: would send {format_size(result['bytes_new'])}"
        return f"{result['path']}: verified; sent {format_size(result['bytes_sent'])}"
