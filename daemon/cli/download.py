"""The client's side of a download: verified, atomic and resumable, like a pull."""

import hashlib
import sys
from collections.abc import Sequence
from contextlib import closing

from daemon.cli.base import absolute
from daemon.cli.output import say
from daemon.cli.progress import Bars
from daemon.client.http import Client, Json, route
from transfer.portable.cancel import Cancel
from transfer.portable.delivery import Delivery
from transfer.portable.disk import BLOCK
from transfer.portable.errors import Conflict
from transfer.portable.index import ContentIndex
from transfer.portable.listing import FILE, decode_manifest, last_part, total_size
from transfer.portable.survey import Destination
from transfer.portable.tree import Exclusions, Tree


def _damaged(artifact: Json) -> Conflict:
    message = f"{artifact['name']} did not arrive with its SHA-256: the stored copy is damaged"
    return Conflict("damaged_artifact", message, "Delete the artifact, then upload or fetch it again.")


def download_to_stdout(client: Client, artifact: Json) -> None:
    digest = hashlib.sha256()
    with client.stream("GET", route("/api/artifacts/{}/content", artifact["id"])) as reply:
        for block in reply.blocks():
            digest.update(block)
            sys.stdout.buffer.write(block)
    if artifact["kind"] == FILE and digest.hexdigest() != artifact["sha256"]:
        raise _damaged(artifact)


def download_to_path(
    client: Client,
    artifact: Json,
    path: str | None,
    exclude: Sequence[str] = (),
    delete: bool = False,
    name: str | None = None,
) -> str:
    """Returns the path written. `name` is what a file is called inside a folder, by default the artifact's."""
    tree = Tree(name or last_part(artifact["name"], artifact["id"]))
    with client.stream("GET", route("/api/artifacts/{}/manifest", artifact["id"])) as reply:
        for number, entry in enumerate(decode_manifest(reply.read().splitlines())):
            tree.add(entry, str(number))
    tree = tree.without(Exclusions(exclude))
    destination = Destination(absolute(path or f"./{tree.name}"), delete, exclude)
    total = total_size(tree.entries)
    client.home.create()
    with Bars() as bars, closing(ContentIndex(client.home.index)) as index:
        delivery = Delivery(
            destination, tree.name, tree.entries, index, Cancel(), lambda done: bars.show("downloading", done, total)
        )
        with delivery.opened():
            delivery.plan()
            delivery.reserve()
            # A second round fetches whatever a stale partial file or a changed local copy spoiled.
            for _ in range(2):
                _fetch_needs(client, artifact, tree, delivery)
                delivery.copy_held()
            if delivery.needs:
                raise _damaged(artifact)
            delivery.commit()
    for warning in delivery.summary()["warnings"]:
        say(f"warning: {warning}")
    return delivery.root


def _fetch_needs(client: Client, artifact: Json, tree: Tree, delivery: Delivery) -> None:
    needs = {int(tree.paths[number]): need for number, need in delivery.needs.items()}  # by line of the manifest
    if not needs:
        return
    wanted = {
        "entries": list(needs),
        "offsets": {line: need.partial_size for line, need in needs.items() if need.partial_size},
    }
    with client.stream("POST", route("/api/artifacts/{}/contents", artifact["id"]), body=wanted) as reply:
        for need in needs.values():
            entry = tree.entries[need.file]
            delivery.begin(need.file, resume=True)
            for offset in range(need.partial_size, entry.size, BLOCK):
                delivery.write(reply.read(min(BLOCK, entry.size - offset)))
            delivery.end(entry.sha256)
