"""`haul devices push`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, TypeVar

import click

from daemon.cli.artifacts import copy_links_option, exclude_option, fetch_options, url_source
from daemon.cli.base import HaulCommand, absolute, connect, is_fleet
from daemon.cli.deleting import confirm_deleting, yes_option
from daemon.cli.watching import report, run_job
from daemon.client.headers import TEMPORARY
from daemon.client.http import Client, route
from transfer.base.errors import Conflict, Invalid
from transfer.base.hints import cli_hint_of
from transfer.base.units import parse_size
from transfer.sources.environment import is_url

if TYPE_CHECKING:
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
            raise Conflict(error["code"], error["message"], f"{cli_hint_of(error)} {hint * (len(results) > 1)}".strip())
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
