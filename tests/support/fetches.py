"""Starting fetches, and looking at what they stored."""

import json
from contextlib import suppress

from tests.support.files import sha256

EXTERNAL = "/api/artifacts/external"


def start(haul, url, sender=None, **options):
    """`sender` is the request's own headers, such as a key's."""
    reply = haul.request("POST", EXTERNAL, {"url": url, "wait": 0, **options}, headers=sender)
    assert reply.status == 200, reply.body
    return reply.json


def fetched(haul, url, **options):
    """The result of a fetch that succeeds."""
    job = haul.finish(start(haul, url, **options))
    assert job["state"] == "succeeded", job["error"]
    return job["result"]


def failure(haul, url, **options):
    job = haul.finish(start(haul, url, **options))
    assert job["state"] == "failed", job
    return job["error"]


def content(haul, artifact):
    return haul.request("GET", f"/api/artifacts/{artifact['id']}/content").body


def assert_holds(haul, result, data):
    assert (result["sha256"], result["size"]) == (sha256(data), len(data))
    assert sha256(content(haul, result["artifact"])) == sha256(data)


def digests(haul, result):
    """Of a fetched folder's files, by path."""
    lines = haul.request("GET", f"/api/artifacts/{result['artifact']['id']}/manifest").body.splitlines()
    return {entry[0]: entry[5] for entry in map(json.loads, lines) if entry[1] == "file"}


def digests_of(files):
    return {path: sha256(data) for path, data in files.items()}


def saved_bytes(haul):
    """How much of its partial fetches a daemon would still have after a power cut."""
    total = 0
    for record in (haul.home / "incoming").glob("fetch-*/record.json"):
        with suppress(FileNotFoundError, ValueError):
            total += sum(end - start for start, end in json.loads(record.read_bytes())[2])
    return total


def assert_not_on_disk(haul, secret):
    for path in haul.home.rglob("*"):
        with suppress(FileNotFoundError):
            assert not path.is_file() or secret.encode() not in path.read_bytes(), path
