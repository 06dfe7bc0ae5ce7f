"""Many files of under 8 KiB, a hundred to a folder."""

import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.lab import Cost, Lab, compare
from bench.rows import Row
from tests.support.files import make_tree


def _contenders(lab: Lab, source: Path) -> dict[str, Callable[[], object]]:
    return {"haul": lambda: lab.push(source, "haul"), "rsync": lambda: lab.rsync(f"{source}/", lab.remote("rsync"))}


def _push_small_files(lab: Lab, count: int) -> dict[str, Cost]:
    sizes = random.Random(1)
    files = {f"{n // 100}/{n}.bin": os.urandom(sizes.randrange(8192)) for n in range(count)}
    source = make_tree(lab.folder / str(count), files)

    def reset(contender: str) -> None:
        lab.clear(contender)
        for name in files:
            os.utime(source / name)

    return compare(_contenders(lab, source), reset)


def run(lab: Lab) -> Iterator[Row]:
    few = _push_small_files(lab, 5000)
    yield Row("5,000 small files", few["haul"].seconds, "rsync", few["rsync"].seconds)
    many = _push_small_files(lab, 30_000)
    yield Row("30,000 small files", many["haul"].seconds, "rsync", many["rsync"].seconds)
    yield Row("30,000 small files", many["haul"].seconds, "6 times haul's 5,000", 6 * few["haul"].seconds)

    source = lab.folder / "30000"
    for send in _contenders(lab, source).values():
        send()
    edited = compare(_contenders(lab, source), lambda _: (source / "7/700.bin").write_bytes(os.urandom(4096)), rounds=7)
    yield Row("30,000 small files, one of them edited", edited["haul"].seconds, "rsync", edited["rsync"].seconds)
