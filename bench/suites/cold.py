"""1 GiB of random bytes that the other side has never seen, over loopback."""

import subprocess
from collections.abc import Iterator

from bench.lab import GIB, Lab, compare, random_file, unseen
from bench.rows import Row


def run(lab: Lab) -> Iterator[Row]:
    source = random_file(lab.folder / "model.bin", GIB)
    aes = f"{' '.join(lab.ssh)} -c aes128-gcm@openssh.com"

    def before_push(_: str) -> None:
        lab.clear("model.bin")
        unseen(source)

    def checked() -> None:
        lab.rsync("--fsync", source, lab.remote("model.bin"))
        with subprocess.Popen(["openssl", "sha256", source], stdout=subprocess.DEVNULL):
            lab.run(*lab.ssh, "board", "openssl", "sha256", lab.sshd.home / "model.bin")

    costs = compare(
        {
            "haul": lambda: lab.push(source, "model.bin"),
            "scp": lambda: lab.scp(source, lab.remote("model.bin")),
            "rsync": lambda: lab.rsync(source, lab.remote("model.bin")),
            "tuned": lambda: lab.rsync("--fsync", "-e", aes, source, lab.remote("model.bin")),
            "checked": checked,
        },
        before_push,
    )
    haul = costs["haul"].seconds
    for peer in ("scp", "rsync"):
        yield Row("Push 1 GiB, cold", haul, peer, costs[peer].seconds)
    yield Row("Push 1 GiB, cold", haul, "rsync --fsync with haul's cipher", costs["tuned"].seconds)
    yield Row("Push 1 GiB, cold", haul, "rsync --fsync, then SHA-256 at both ends", costs["checked"].seconds)

    def before_pull(_: str) -> None:
        source.unlink()
        unseen(lab.sshd.home / "model.bin")

    costs = compare(
        {
            "haul": lambda: lab.cli("devices", "pull", "board", "model.bin", source),
            "scp": lambda: lab.scp(lab.remote("model.bin"), source),
        },
        before_pull,
    )
    yield Row("Pull 1 GiB, cold", costs["haul"].seconds, "scp", costs["scp"].seconds)
