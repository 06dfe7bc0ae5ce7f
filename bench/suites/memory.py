"""Peak resident memory over a push, a second push of an edited version, and a pull."""

from collections.abc import Iterator

from bench.lab import GIB, Lab, random_file
from bench.rows import Row
from tests.support.programs import peak_memory


def run(lab: Lab) -> Iterator[Row]:
    for size in (1, 10):
        lab.haul.stop()
        source = random_file(lab.folder / "model.bin", size * GIB)
        lab.push(source, "model.bin")
        with source.open("r+b") as file:
            file.write(b"an edit")
        lab.push(source, "model.bin")
        source.unlink()
        lab.cli("devices", "pull", "board", "model.bin", source)
        yield Row(f"Daemon's memory, {size} GiB", peak_memory(lab.haul.pid), unit="B")
        yield Row(f"Helper's memory, {size} GiB", peak_memory(lab.helper_pid()), unit="B")
        lab.clear("model.bin")
