"""1 GiB into the store, from a local nginx and from a file, beside the commands that do the same by hand."""

from collections.abc import Iterator
from contextlib import closing

from bench.lab import GIB, Lab, compare, random_file, unseen
from bench.rows import Row
from tests.support.nginx import Nginx

_RATE_MIB = 40


def run(lab: Lab) -> Iterator[Row]:
    nginx = lab.enter_context(closing(Nginx(lab.folder / "nginx", f"{_RATE_MIB}m")))
    source, copy = random_file(nginx.files / "model.bin", GIB), lab.folder / "copy.bin"

    def reset(_: str) -> None:
        copy.unlink(missing_ok=True)
        for artifact in lab.haul.get("/api/artifacts")["items"]:
            lab.haul.request("DELETE", f"/api/artifacts/{artifact['id']}")
        unseen(source)

    def checked(*command: object) -> None:
        lab.run(*command)
        lab.run("openssl", "sha256", copy)
        lab.run("sync", copy)

    url = f"{nginx.url}/model.bin"
    costs = compare(
        {"haul": lambda: lab.cli("artifacts", "fetch", url), "curl": lambda: checked("curl", "-fsSo", copy, url)}, reset
    )
    yield Row("Fetch 1 GiB", costs["haul"].seconds, "curl, openssl sha256, sync", costs["curl"].seconds)

    costs = compare(
        {"haul": lambda: lab.cli("artifacts", "upload", source), "cp": lambda: checked("cp", source, copy)}, reset
    )
    yield Row("Upload 1 GiB", costs["haul"].seconds, "cp, openssl sha256, sync", costs["cp"].seconds)

    slow = f"{nginx.url}/slow/model.bin"
    costs = compare(
        {"haul": lambda: lab.cli("artifacts", "fetch", slow), "curl": lambda: lab.run("curl", "-fsSo", copy, slow)},
        reset,
        rounds=1,  # the server sets the pace
    )
    work = f"Fetch 1 GiB at {_RATE_MIB} MiB/s a connection"
    yield Row(work, GIB / costs["haul"].seconds, "curl", GIB / costs["curl"].seconds, "B/s")
