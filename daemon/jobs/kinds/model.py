"""The model job: fetches one variant from a Hugging Face repository, and registers it."""

from daemon.benchmarks.models import KIND, variant_name
from daemon.benchmarks.variants import Variant, choose_variant, find_variants, worth_fetching
from daemon.jobs.job import Job
from daemon.jobs.kind import job_kind
from daemon.jobs.kinds.fetch import fetch_artifact, fetch_result
from daemon.service.state import Daemon
from devices.sessions.session import Json


@job_kind(KIND)
def fetch_model(daemon: Daemon, job: Job) -> Json:
    params, checkpoint = job.params, job.checkpoint

    def choose(sizes: dict[str, int]) -> list[str]:
        variants = find_variants(sizes)
        chosen = choose_variant(variants, params["file"], params["fetch"]["url"])
        name = params["name"] or variant_name(params["fetch"]["name"], variants, chosen)
        checkpoint.update(file=chosen.file, name=name, offered=variants)  # saved along with the fetch's own notes
        return worth_fetching(sizes, variants, chosen)

    artifact = fetch_artifact(daemon, job, choose)
    offered = [Variant(*variant) for variant in checkpoint.get("offered", ())]
    name = checkpoint.get("name", params["name"])
    model = daemon.models.register(artifact, checkpoint.get("file"), name, offered, job.id)
    return {"model_id": model.id, **fetch_result(job, artifact)}
