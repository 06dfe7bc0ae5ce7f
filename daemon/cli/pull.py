"""`haul devices pull`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import click

from daemon.cli.artifacts import artifact_route
from daemon.cli.base import HaulCommand, absolute, connect, is_fleet
from daemon.cli.transfers import _as_fields, _transfer, _transfer_options
from daemon.cli.watching import report, run_job
from daemon.client.headers import TEMPORARY
from daemon.client.http import Client, route
from daemon.jobs.wording import TransferResult, describe_transfer

if TYPE_CHECKING:
    from daemon.client.replies import JobOutcome, JobView


@click.command(
    cls=HaulCommand, example="haul devices pull orin results/ ./results\nhaul devices pull orin result.json - | jq ."
)
@click.argument("device")
@click.argument("path")
@click.argument("local", required=False)
@_transfer_options
def pull(device: str, path: str, local: str | None, detach: bool, yes: bool, **options: Any) -> int:
    """Bring a file or folder from a device to LOCAL, by default under its own name here, or to stdout (-)."""
    from transfer.portable.listing import last_part

    if is_fleet(device):
        raise click.UsageError("A pull takes one device.")
    options = _as_fields(options)
    local = "-" if local == "/dev/stdout" else local  # the daemon has another
    client, name, operation = connect(), last_part(path, device), route("/api/devices/{}/pull", device)
    if client.is_local and local != "-":
        body = {"path": path, "local_path": absolute(local or f"./{name}"), "overwrite": True, **options}
        return _transfer(client, operation, body, detach, yes)
    if detach:
        raise click.UsageError(
            "This pull cannot be detached: with stdout, an API key or a remote daemon, this command writes the files."
            " `haul call post_devices_id_pull id=DEVICE path=PATH wait=0` pulls into the store instead."
        )
    return _pull_through_store(client, operation, path, local, name, yes, options)


def _report_pulled(job: JobView, result: TransferResult) -> int:
    lines = describe_transfer(result, result["path"])
    outcome: JobOutcome = {
        "device": "",
        "state": job["state"],
        "lines": lines,
        "gist": "",
        "warnings": result["warnings"],
        "error": None,
    }
    return report({**job, "result": dict(result)}, outcome=outcome)


def _pull_through_store(
    client: Client, operation: str, path: str, local: str | None, name: str, yes: bool, options: Mapping[str, Any]
) -> int:
    """The daemon cannot write where this process can, so the files pass through a short-lived artifact.

    In a dry run, only their listing does.
    """
    from daemon.cli.download import deliver, download_to_stdout, try_delivering
    from daemon.cli.manifest import artifact_tree, stored_listing
    from transfer.portable.survey import Destination

    body = {"path": path, "name": f"{TEMPORARY}pull-{os.urandom(4).hex()}", **options}
    job = run_job(client, operation, body | ({"store_listing": True} if options["dry_run"] and local != "-" else {}))
    result = cast(TransferResult, job["result"])
    if job["error"]:
        return report(job)
    if options["dry_run"] and local == "-":
        return _report_pulled(job, {**result, "path": local})
    artifact = result.pop("listing") if options["dry_run"] else result.pop("artifact")
    try:
        if local == "-":
            download_to_stdout(client, artifact)
            return 0
        destination = Destination(absolute(local or f"./{name}"), options["delete"], options["exclude"])
        if options["dry_run"]:
            summary = try_delivering(client, stored_listing(client, artifact, name), destination)
        else:
            summary = deliver(client, artifact, artifact_tree(client, artifact, (), name), destination, yes)
        return _report_pulled(
            job, cast(TransferResult, {**result, **summary, "warnings": result["warnings"] + summary["warnings"]})
        )
    finally:
        client.delete(artifact_route(artifact["id"]))
