"""Many files of under 8 KiB, a hundred to a folder."""

import os
import random
from collections.abc import Iterator

from bench.lab import Cost, Lab, compare
from bench.rows import Row
from tests.support.files import make_tree


def _push_small_files(lab: Lab, count: int) -> dict[str, Cost]:
    sizes = random.Random(1)
    files = {f"{n // 100}/{n}.bin": os.urandom(sizes.randrange(8192)) for n in range(count)}
    source = make_tree(lab.folder / str(count), files)

    def reset(_: str) -> None:
        lab.clear("tree")
        for name in files:
            os.utime(source / name)

    return compare(
        {"haul": lambda: lab.push(source, "tree"), "rsync": lambda: lab.rsync(f"{source}/", lab.remote("tree"))}, reset
    )


def run(lab: Lab) -> Iterator[Row]:
    few = _push_small_files(lab, 5000)
    yield Row("5,000 small files", few["haul"].seconds, "rsync", few["rsync"].seconds)
    many = _push_small_files(lab, 50_000)
    yield Row("50,000 small files", many["haul"].seconds, "rsync", many["rsync"].seconds)
    yield Row("50,000 small files", many["haul"].seconds, "10 times haul's 5,000", 10 * few["haul"].seconds)
