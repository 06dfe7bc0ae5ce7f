"""`haul devices push` and `haul devices pull`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from daemon.cli.artifacts import artifact_route, copy_links_option, exclude_option, fetch_options, url_source
from daemon.cli.base import HaulCommand, absolute, connect, is_fleet
from daemon.cli.deleting import confirm_deleting, yes_option
from daemon.cli.watching import report, run_job
from daemon.client.headers import TEMPORARY
from daemon.client.http import Client, route
from daemon.jobs.wording import TransferResult, describe_transfer
from transfer.base.errors import Conflict, Invalid
from transfer.base.units import parse_size
from transfer.sources.environment import is_url

if TYPE_CHECKING:
    from daemon.client.replies import JobOutcome, JobView
    from transfer.portable.listing import Deletions

F = TypeVar("F", bound=Callable[..., Any])


def _rate(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return (parse_size(text) or None) if text else None
    except Invalid as error:
        raise click.BadParameter(f"{error.message}. {error.hint}") from error


def _transfer_options(command: F) -> F:
    for option in (
        click.option("--detach", is_flag=True, help="Print the job's id and return."),
        click.option(
            "--limit-rate", metavar="R", callback=_rate, help="Bytes a second for each device, such as 500K or 10M."
        ),
        exclude_option,
        copy_links_option,
        yes_option,
        click.option(
            "--delete", is_flag=True, help="Remove what the destination folder holds and the source does not."
        ),
        click.option("--dry-run", is_flag=True, help="Only say what would be sent, and the space it needs."),
    ):
        command = option(command)
    return command


def _as_fields(options: Mapping[str, object]) -> dict[str, object]:
    """`copy_links` is sent only if it is wanted, so that all else works with a daemon that does not know it."""
    return {name: value for name, value in options.items() if value or name != "copy_links"}


def _transfer(client: Client, operation: str, body: Mapping[str, object], detach: bool, yes: bool) -> int:
    def dry_run() -> list[tuple[str, Deletions]]:
        job = run_job(client, operation, {**body, "dry_run": True})
        results = (job["result"] or {}).get("devices") or [{**(job["result"] or {}), "error": job["error"]}]
        if failed := next((result for result in results if result["error"]), None):
            # Were it to come right in the next moment, it would delete unasked.
            error, hint = failed["error"], "Leave that device out, or pass --yes to go on without being asked."
            raise Conflict(error["code"], error["message"], f"{error['hint']} {hint * (len(results) > 1)}".strip())
        names = job["devices"] if job["kind"] == "push" else [""]
        return [(f"{name}:{result['path']}".lstrip(":"), result) for name, result in zip(names, results, strict=True)]

    if body["delete"] and not body["dry_run"]:
        confirm_deleting(yes, dry_run)
    return report(run_job(client, operation, body, detach), client)


def _source(
    client: Client, source: str, exclude: Sequence[str], copy_links: bool, delete: bool
) -> Mapping[str, object]:
    if source.startswith("artifact:"):
        return {"artifact_id": source}
    if is_url(source):
        return url_source(client, source)
    if client.is_local:
        return {"local_path": absolute(source)}
    from daemon.cli.upload import upload_path

    # It passes through the store, where it must not take an artifact's name. The date keeps a repeat from expiring.
    name = os.path.basename(os.path.abspath(absolute(source)))
    artifact = upload_path(client, source, f"{TEMPORARY}push-{date.today()}", exclude, copy_links, complete=delete)
    return {"artifact_id": artifact["id"], "name": name}


@click.command(
    cls=HaulCommand,
    example="haul devices push orin model.onnx models/\n"
    "haul devices push arch=aarch64 artifact:engine '~/engine' --delete\n"
    "haul devices push all hf://HuggingFaceTB/SmolLM2-135M-Instruct models/smol",
)
@click.argument("devices")
@click.argument("source")
@click.argument("dest")
@_transfer_options
@fetch_options
def push(devices: str, source: str, dest: str, detach: bool, yes: bool, **options: Any) -> int:
    """Put a file or folder on devices, sending only what they lack.

    DEVICES is a name, a,b,c, all, or a label such as arch=aarch64. SOURCE is a path, artifact:NAME, or a URL
    (https://, hf://, s3://), which is fetched once for all devices.
    A file goes to DEST, or into it if DEST is a folder or ends in /. A folder's content becomes DEST's content.
    """
    client = connect()
    body = {
        "path": dest,
        **_source(client, source, options["exclude"], options["copy_links"], options["delete"]),
        **_as_fields(options),
    }
    if is_fleet(devices):
        return _transfer(client, "/api/fleet/push", {"devices": devices, **body}, detach, yes)
    return _transfer(client, route("/api/devices/{}/push", devices), body, detach, yes)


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
