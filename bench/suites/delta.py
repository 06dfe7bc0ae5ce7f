"""Pushes of 1 GiB where the device holds all or most of it."""

import os
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench.lab import GIB, Lab, compare, measure, random_file, unseen
from bench.rows import Row


def _with_insertions(base: Path, edited: Path) -> Path:
    places = sorted(random.Random(1).sample(range(GIB), 16))
    with base.open("rb") as source, edited.open("wb") as target:
        for place in places:
            target.write(source.read(place - source.tell()))
            target.write(os.urandom(64 << 10))
        shutil.copyfileobj(source, target)
    return edited


def run(lab: Lab) -> Iterator[Row]:
    base = random_file(lab.folder / "base.bin", GIB)
    edited = _with_insertions(base, lab.folder / "edited.bin")

    def send(source: Path) -> dict:
        return {"haul": lambda: lab.push(source, "haul"), "rsync": lambda: lab.rsync(source, lab.remote("rsync"))}

    for deliver in send(base).values():
        deliver()
    costs = compare(send(base), rounds=7)
    yield Row("1 GiB unchanged", costs["haul"].seconds, "rsync", costs["rsync"].seconds)
    yield Row("1 GiB unchanged", costs["haul"].bytes, unit="B")
    copied = measure(lambda: lab.push(base, "copy"))
    yield Row("The same content to a new path", copied.bytes, unit="B")
    lab.clear("copy")

    def back_to_base(name: str) -> None:
        lab.clear(name)
        send(base)[name]()
        lab.run("cat", lab.sshd.home / name)
        unseen(edited)

    costs = compare(send(edited), back_to_base)
    work = "1 GiB with 16 insertions of 64 KiB"
    yield Row(work, costs["haul"].bytes, "rsync", costs["rsync"].bytes, "B")
    yield Row(work, costs["haul"].seconds, "rsync", costs["rsync"].seconds)

    def copy_base(name: str) -> None:
        lab.clear(name)
        shutil.copy2(base, lab.sshd.home / name)
        unseen(edited)

    costs = compare(send(edited), copy_base)
    work = "The same, over a file that haul never saw"
    yield Row(work, costs["haul"].bytes, "rsync", costs["rsync"].bytes, "B")
    yield Row(work, costs["haul"].seconds, "rsync", costs["rsync"].seconds)
