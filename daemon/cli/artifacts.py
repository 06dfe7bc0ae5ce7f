"""`haul artifacts`."""

import click

from daemon.cli.base import Group, connect
from daemon.cli.output import local_time, print_fields, print_line, print_table, say, show
from daemon.cli.watching import describe_artifact
from daemon.client.http import route
from transfer.portable.units import format_size

exclude_option = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Leave these out of a folder. Repeatable."
)


def artifact_route(reference: str) -> str:
    """The prefix keeps a name such as `uploads` from being taken for another route."""
    return route("/api/artifacts/{}", "artifact:" + reference.removeprefix("artifact:"))


@click.group(cls=Group, example="haul artifacts upload model.onnx")
def artifacts() -> None:
    """Keep files and folders in the workstation's store."""


@artifacts.command(
    example="haul artifacts upload model.onnx\ntar c results | haul artifacts upload - --name results.tar"
)
@click.argument("path")
@click.option("--name", help="The artifact's name. An earlier artifact of that name is kept.")
@exclude_option
def upload(path: str, name: str | None, exclude: tuple[str, ...]) -> None:
    """Store a file, a folder or stdin (-). An upload that was cut off continues where it stopped."""
    from daemon.cli.upload import upload_path, upload_stdin

    artifact = (
        upload_stdin(connect(restart=True), name or "stdin")
        if path == "-"
        else upload_path(connect(restart=True), path, name, exclude)
    )
    show(artifact, lambda: print_line(describe_artifact(artifact)))


@artifacts.command("list", example="haul artifacts list onnx")
@click.argument("search", required=False)
def list_artifacts(search: str | None) -> None:
    """List the artifacts, newest first."""
    items = list(connect().items("/api/artifacts", q=search))
    rows = (
        (a["id"], a["name"], a["kind"], format_size(a["size"]), a["sha256"][:12], local_time(a["created_at"]))
        for a in items
    )
    empty = "No artifacts. Store one with `haul artifacts upload PATH`."
    show(
        {"items": items, "next_cursor": None},
        lambda: print_table(("ID", "NAME", "KIND", "SIZE", "SHA-256", "CREATED"), rows, empty),
    )


@artifacts.command(example="haul artifacts get model.onnx")
@click.argument("artifact")
def get(artifact: str) -> None:
    """Show an artifact, given by name, id or SHA-256."""
    found = connect().get(artifact_route(artifact))
    show(found, lambda: print_fields(found))


@artifacts.command(example="haul artifacts download model.onnx out/\nhaul artifacts download results - | tar t")
@click.argument("artifact")
@click.argument("path", required=False)
@exclude_option
@click.option("--delete", is_flag=True, help="Remove what PATH holds and the folder artifact does not.")
def download(artifact: str, path: str | None, exclude: tuple[str, ...], delete: bool) -> None:
    """Copy an artifact to PATH, by default under its own name, or to stdout (-), where a folder is a tar archive."""
    from daemon.cli.download import download_to_path, download_to_stdout

    client = connect()
    found = client.get(artifact_route(artifact))
    if path == "-":
        download_to_stdout(client, found)
        return
    written = download_to_path(client, found, path, exclude, delete)
    show({**found, "path": written}, lambda: print_line(f"{written}: {format_size(found['size'])}, verified"))


@artifacts.command(example="haul artifacts delete model.onnx")
@click.argument("artifact")
def delete(artifact: str) -> None:
    """Delete an artifact. A name means its newest artifact, and then the one before."""
    deleted = connect().delete(artifact_route(artifact))
    show(
        deleted,
        lambda: say(f"Deleted {deleted['name']} ({deleted['id']}), freeing {format_size(deleted['bytes_freed'])}."),
    )
