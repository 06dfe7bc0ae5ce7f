"""The pull job: from a device to a workstation path, or into the store."""

import os
import time
from collections.abc import Sequence

from daemon.jobs.kind import DeviceJobKind, DeviceStep, Nothing
from daemon.jobs.tracks import DeviceTrack
from daemon.jobs.transfers import TransferNotes, TransferParameters, artifact_facts, transfer_result
from daemon.jobs.wording import TransferResult, describe_artifact, describe_transfer
from devices.sessions.session import Session
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, Entry, encode_manifest, last_part
from transfer.portable.survey import Destination
from transfer.store.artifacts import Artifact, file_entry


class PullParameters(TransferParameters):
    """With no `local_path`, the files become the artifact `name`."""

    local_path: str | None
    overwrite: bool
    name: str | None
    store_listing: bool = False  # a dry run stores the listing instead


OnDevice = DeviceTrack[TransferNotes]


class PullJob(DeviceJobKind[PullParameters, Nothing, TransferNotes, TransferResult], name="pull"):
    """A pull into the store is delivered to the job's scratch folder first, and moved from there."""

    def __init__(self, parameters: PullParameters) -> None:
        super().__init__(parameters)
        self._started = time.monotonic()

    @property
    def summary(self) -> str:
        return f"{self.parameters.path} to {self.parameters.local_path or 'the store'}"

    @property
    def is_dry_run(self) -> bool:
        return self.parameters.dry_run

    @property
    def only_looks(self) -> bool:
        return True

    def device_steps(self) -> Sequence[DeviceStep[TransferNotes]]:
        return [DeviceStep("collect", self._collect)]

    def _collect(self, track: OnDevice, session: Session) -> None:
        given = self.parameters
        destination = Destination(
            given.local_path or str(track.scratch / "pulled"),
            given.delete,
            given.exclude,
            given.overwrite,
            given.dry_run,
            metadata=bool(given.local_path),
            copy_links=given.copy_links,
            stall_seconds=track.daemon.config.devices.stall_seconds,
        )
        index = track.daemon.index if given.local_path else ContentIndex()
        entries, summary = session.pull(given.path, destination, given.limit_rate, index, track.meter, track.cancel)
        result = transfer_result(entries, summary, track.meter, self._started, given.dry_run)
        if not given.local_path:
            root = result.pop("path")
            if not given.dry_run:
                result["artifact"] = artifact_facts(self._store(track, root, entries))
            elif given.store_listing:
                result["listing"] = artifact_facts(self._store_listing(track, entries))
        track.notes.result = result

    def _store(self, track: OnDevice, root: str, entries: list[Entry]) -> Artifact:
        files = {e.sha256: os.path.join(root, e.path) if e.path else root for e in entries if e.kind == FILE}
        with track.holdings.store.pinned(files):
            track.holdings.store.adopt(files)
            return self._add(track, entries)

    def _store_listing(self, track: OnDevice, entries: list[Entry]) -> Artifact:
        with track.holdings.store.batch() as batch:
            sha256, size = batch.add([encode_manifest(entries)])
            batch.commit()
            return self._add(track, [file_entry(sha256, size)])

    def _add(self, track: OnDevice, entries: list[Entry]) -> Artifact:
        given = self.parameters
        name = given.name or last_part(given.path, track.name)
        return track.holdings.artifacts.add(name, entries, f"{track.name}:{given.path}")

    def device_result(self, track: OnDevice) -> TransferResult | None:
        return track.notes.result

    def lines(self, device: str, result: TransferResult) -> list[str]:
        if "path" in result:
            return describe_transfer(result, result["path"])
        return [describe_artifact(result["artifact"])] if "artifact" in result else []
