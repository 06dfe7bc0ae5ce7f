"""The daemon is killed halfway through a push, and the command is repeated."""

import time
from collections.abc import Iterator

from bench.lab import GIB, Lab, interface_bytes, measure, random_file
from bench.rows import Row
from tests.support.files import sha256


def run(lab: Lab) -> Iterator[Row]:
    source = random_file(lab.folder / "model.bin", GIB)

    def interrupted_push() -> None:
        halfway = interface_bytes() + GIB // 2
        first = lab.haul.spawn("devices", "push", "board", source, "model.bin")
        while interface_bytes() < halfway:
            time.sleep(0.005)
        lab.haul.kill()
        first.communicate()
        assert first.returncode, "the push ended before the kill"
        lab.push(source, "model.bin")

    cost = measure(interrupted_push)
    assert sha256(lab.sshd.home / "model.bin") == sha256(source)
    yield Row("Daemon killed halfway, command repeated", cost.bytes, "the file", GIB, "B")
