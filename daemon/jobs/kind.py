"""The table of job kinds."""

from collections.abc import Callable

from daemon.jobs.job import Job
from daemon.service.state import Daemon
from devices.sessions.session import Json

Work = Callable[[Daemon, Job], Json]
WORK: dict[str, Work] = {}


def job_kind(name: str) -> Callable[[Work], Work]:
    def declare(work: Work) -> Work:
        WORK[name] = work
        return work

    return declare
