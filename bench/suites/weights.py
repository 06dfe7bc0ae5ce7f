"""Real BF16 weights over a link of 200 Mbit/s."""

import shutil
from collections.abc import Iterator

from bench.lab import Lab, compare, shaped, unseen
from bench.rows import Row
from tests.support.models import smollm_weights

prepare = smollm_weights


def run(lab: Lab) -> Iterator[Row]:
    source = lab.folder / "model.safetensors"
    shutil.copy(smollm_weights(), source)

    def reset(_: str) -> None:
        lab.clear("model")
        unseen(source)

    with shaped("200mbit"):
        costs = compare(
            {
                "haul": lambda: lab.push(source, "model"),
                "rsync": lambda: lab.rsync("-z", "--zc=zstd", source, lab.remote("model")),
            },
            reset,
        )
    work = "BF16 weights at 200 Mbit/s"
    yield Row(work, costs["haul"].bytes, "the file", source.stat().st_size, "B")
    yield Row(work, costs["haul"].bytes, "rsync -z --zc=zstd", costs["rsync"].bytes, "B")
    yield Row(work, costs["haul"].seconds, "rsync -z --zc=zstd", costs["rsync"].seconds)
