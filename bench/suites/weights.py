"""Real BF16 weights: to a device that has none, and to one that has their base."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy

from bench.lab import Lab, compare, shaped, unseen
from bench.rows import Row
from tests.support.models import smollm_weights

_RSYNC = "rsync -z --zc=zstd"


def prepare() -> tuple[Path, Path]:
    return smollm_weights("SmolLM2-135M"), smollm_weights()


def _header_and_numbers(path: Path) -> tuple[dict, numpy.ndarray]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        return header, (numpy.fromfile(file, "<u2").astype("<u4") << 16).view("<f4")


def _checkpoint(base: Path, tuned: Path, path: Path) -> Path:
    """A hundredth of the way from one to the other, rounded to the nearest BF16, with a longer header."""
    (header, start), (other, end) = _header_and_numbers(base), _header_and_numbers(tuned)
    assert header == other
    bits = (start + (end - start) / 100).view("<u4")
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2")
    text = json.dumps(header | {"__metadata__": {"format": "pt", "step": "100"}}).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + rounded.tobytes())
    return path


def _rows(lab: Lab, work: str, rate: str, new: Path, old: Path | None = None) -> Iterator[Row]:
    """The source is overwritten in place, as training does."""
    source = lab.folder / "model.safetensors"
    contenders = {
        "haul": lambda: lab.push(source, "haul"),
        "rsync": lambda: lab.rsync("-z", "--zc=zstd", source, lab.remote("rsync")),
    }

    def reset(name: str) -> None:
        lab.clear("haul", "rsync")
        if old and name == "haul":
            shutil.copyfile(old, source)
            contenders[name]()
        elif old:
            shutil.copy2(old, lab.sshd.home / name)
        shutil.copyfile(new, source)
        unseen(source)

    with shaped(rate):
        costs = compare(contenders, reset)
    if rate == "200mbit":
        yield Row(work, costs["haul"].bytes, "the file", new.stat().st_size, "B")
        yield Row(work, costs["haul"].bytes, _RSYNC, costs["rsync"].bytes, "B")
    yield Row(work, costs["haul"].seconds, _RSYNC, costs["rsync"].seconds)


def run(lab: Lab) -> Iterator[Row]:
    base, tuned = prepare()
    checkpoint = _checkpoint(base, tuned, lab.folder / "checkpoint")
    yield from _rows(lab, "BF16 weights at 1 Gbit/s", "1gbit", tuned)
    yield from _rows(lab, "BF16 weights at 200 Mbit/s", "200mbit", tuned)
    yield from _rows(lab, "A fine-tune over its base, 200 Mbit/s", "200mbit", tuned, base)
    yield from _rows(lab, "A checkpoint over its base, 200 Mbit/s", "200mbit", checkpoint, base)
