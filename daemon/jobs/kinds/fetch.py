"""The fetch job: a URL into the store. Other jobs fetch through `fetch_artifact` too."""

import os
import time
from contextlib import suppress

from daemon.api.views import ArtifactView
from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.service.state import Daemon
from devices.sessions.session import Json
from transfer.base.errors import Interrupted, NotFound
from transfer.sources.environment import overlaid, relevant
from transfer.sources.fetching import Chooser, Fetch, Order
from transfer.store.artifacts import Artifact


def fetch_artifact(daemon: Daemon, job: Job, choose: Chooser | None = None) -> Artifact:
    """Carries out what `plan_fetch` planned. After a restart it goes on with the same version, or is done already."""
    params, secrets = job.params["fetch"], job.private.get("fetch", {})
    if "fetched" in job.checkpoint:
        with suppress(NotFound):
            return daemon.artifacts.find(job.checkpoint["fetched"])
    if params["has_secrets"] and not secrets:
        raise Interrupted(
            "interrupted",
            f"the daemon stopped while fetching {params['url']}, and does not store headers, tokens or signed links",
            "Ask for it again; the fetch continues from what arrived.",
        )

    def remember(**facts: object) -> None:
        job.checkpoint.update(facts)
        daemon.jobs.save_checkpoint(job)

    order = Order(
        secrets.get("url") or job.checkpoint.get("fetch_url", params["url"]),
        secrets.get("headers", {}),
        **{name: params[name] for name in ("name", "sha256", "include", "exclude")},
        choose=choose,
    )
    environment = overlaid(relevant(os.environ), {**params["environment"], **secrets.get("environment", {})})
    policy = daemon.config.fetch.policy(params["url"], environment, params["by_owner"])
    fetch = Fetch(order, policy, daemon.store, daemon.db, job.meter(), lambda url: remember(fetch_url=url))
    artifact = fetch.run(daemon.artifacts, job.cancel)
    remember(fetched=artifact.id, fetch_warnings=fetch.warnings)
    return artifact


def fetch_result(job: Job, artifact: Artifact) -> Json:
    return {
        "artifact": ArtifactView.of(artifact).model_dump(),
        "bytes_fetched": job.meter().wire_bytes,
        "warnings": job.checkpoint["fetch_warnings"],
    }


@job_kind("fetch")
def fetch(daemon: Daemon, job: Job) -> Json:
    started = time.monotonic()
    artifact = fetch_artifact(daemon, job)
    return {
        "sha256": artifact.sha256,
        "size": artifact.size,
        "bytes_sent": 0,
        "seconds": round(time.monotonic() - started, 3),
        **fetch_result(job, artifact),
    }
