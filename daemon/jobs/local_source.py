"""Listing a workstation path for a job, within what its starter may read."""

from daemon.access.callers import OWNER
from daemon.jobs.job import Job
from daemon.service.state import Daemon
from transfer.portable.tree import Tree, read_tree


def read_local_source(daemon: Daemon, job: Job, path: str) -> Tree:
    """For a key, each link that is followed must lead to a place that the key could have named."""
    roots = None if job.started_by == OWNER.id else daemon.file_roots()

    def require_allowed(target: str) -> None:
        if roots and (refusal := roots.refusal(target)):
            raise refusal

    params = job.params
    return read_tree(
        path, params["exclude"], params.get("copy_links", False), params.get("delete", False), require_allowed
    )
