"""Dropbear with only BusyBox, beside the pipe that people write for such boards, which checks and syncs nothing."""

import shlex
from collections.abc import Iterator
from contextlib import closing

from bench.lab import MIB, Lab, compare, random_file
from bench.rows import Row
from tests.support.dropbear import Dropbear
from tests.support.files import make_tree, noise


def run(lab: Lab) -> Iterator[Row]:
    server = lab.enter_context(closing(Dropbear(lab.folder / "dropbear")))
    lab.cli("devices", "add", "small", "board", "--ssh-config", server.config)
    ssh = ["ssh", "-F", str(server.config), "board"]
    large = make_tree(lab.folder / "large", {})
    random_file(large / "model.bin", 256 * MIB)
    many = make_tree(lab.folder / "many", {f"{number % 20}/{number}": noise(4096) for number in range(1800)})

    for work, source in (("256 MiB", large), ("1,800 small files", many)):
        pipe = f"tar c -C {shlex.quote(str(source))} . | {shlex.join([*ssh, 'mkdir out && tar x -C out'])}"
        costs = compare(
            {
                "haul": lambda source=source: lab.cli("devices", "push", "small", source, "out"),
                "tar": lambda pipe=pipe: lab.run("sh", "-c", pipe),
            },
            lambda _: lab.run("rm", "-rf", server.home / "out"),
        )
        yield Row(f"Push {work} to a shell-only device", costs["haul"].seconds, "tar over ssh", costs["tar"].seconds)

    costs = compare(
        {"haul": lambda: lab.cli("devices", "exec", "small", "--", "true"), "ssh": lambda: lab.run(*ssh, "true")},
        rounds=9,
    )
    yield Row("`true` on a shell-only device", costs["haul"].seconds, "ssh", costs["ssh"].seconds)
