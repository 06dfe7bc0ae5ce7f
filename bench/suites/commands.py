"""How soon a command answers, and what a flood of output costs."""

from collections.abc import Iterator

from bench.lab import GIB, MIB, Lab, compare
from bench.rows import Row
from tests.support.programs import peak_memory


def run(lab: Lab) -> Iterator[Row]:
    shared = [*lab.ssh, "-S", lab.folder / "master"]
    lab.run(*shared, "-MNf", "board")
    try:
        costs = compare(
            {
                "cli": lambda: lab.cli("devices", "exec", "board", "--", "true"),
                "ssh": lambda: lab.run(*lab.ssh, "board", "true"),
                "rest": lambda: lab.haul.post("/api/devices/board/exec", command="true"),
                "shared": lambda: lab.run(*shared, "board", "true"),
            },
            rounds=25,
        )
    finally:
        lab.run(*shared, "-q", "-O", "exit", "board")
    yield Row("`devices exec D -- true`", costs["cli"].seconds, "ssh", costs["ssh"].seconds)
    yield Row("The same over REST", costs["rest"].seconds, "ssh, shared connection", costs["shared"].seconds)

    def memory_after(size: int) -> int:
        lab.cli("devices", "exec", "board", "--", f"head -c {size} /dev/zero")
        return peak_memory(lab.haul.pid) + peak_memory(lab.helper_pid())

    small = memory_after(100 * MIB)
    large = memory_after(GIB)
    flood = f"head -c {512 * MIB} /dev/zero"
    costs = compare(
        {
            "haul": lambda: lab.cli("devices", "exec", "board", "--", flood),
            "ssh": lambda: lab.run(*lab.ssh, "board", flood),
        }
    )
    yield Row("512 MiB of output", costs["haul"].seconds, "ssh", costs["ssh"].seconds)
    yield Row("1 GiB of output: daemon's and helper's memory", large, "at 100 MiB", small, "B")
