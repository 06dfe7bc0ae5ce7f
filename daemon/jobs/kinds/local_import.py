"""The import job: a workstation file or folder into the store."""

from contextlib import closing

from daemon.api.views import ArtifactView
from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.jobs.local_source import read_local_source
from daemon.service.state import Daemon
from devices.sessions.session import Json
from transfer.portable.catalog import Catalog
from transfer.portable.listing import total_size
from transfer.store.importing import import_tree


@job_kind("import")
def import_local(daemon: Daemon, job: Job) -> Json:
    path, meter = job.params["path"], job.meter()
    tree = read_local_source(daemon, job, path)
    meter.total = total_size(tree.entries)
    with closing(Catalog(tree, daemon.index, job.cancel)) as catalog:
        artifact = import_tree(
            catalog, daemon.store, daemon.artifacts, job.params["name"] or tree.name, path, meter.advance
        )
    return {
        "sha256": artifact.sha256,
        "size": artifact.size,
        "bytes_sent": 0,
        "warnings": tree.warnings,
        "artifact": ArtifactView.of(artifact).model_dump(),
    }
