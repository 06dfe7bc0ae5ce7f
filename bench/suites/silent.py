"""A daemon with a thousand devices, most of them silent: how quick a live one stays, and on how many threads."""

import os
import time
from collections.abc import Iterator
from contextlib import closing

from bench.lab import Lab, compare
from bench.rows import Row
from tests.support.programs import wait_until
from tests.support.silent import SilentPort

LIVE, SILENT = 100, 900
_WATCHING_SECONDS = 10


def run(lab: Lab) -> Iterator[Row]:
    haul = lab.haul

    def command_seconds() -> float:
        def command() -> None:
            assert haul.post("/api/devices/board/exec", command="true")["state"] == "succeeded"

        return compare({"command": command}, rounds=101)["command"].seconds

    def most_threads() -> int:
        pid, counts = haul.pid, []
        for _ in range(_WATCHING_SECONDS * 20):
            counts.append(len(os.listdir(f"/proc/{pid}/task")))
            time.sleep(0.05)
        return max(counts)

    usual, usual_threads = command_seconds(), most_threads()

    port = lab.enter_context(closing(SilentPort()))
    for number in range(1, LIVE):
        haul.post("/api/devices", name=f"live-{number}", target="board", ssh_config=str(lab.sshd.config))
    for number in range(SILENT):
        haul.post("/api/devices", name=f"silent-{number}", target=port.target, ssh_config=os.devnull, check=False)
    haul.stop()  # at its next start, the daemon connects to them all
    threads = most_threads()
    wait_until(lambda: len(haul.get("/api/devices", status="online", limit=LIVE)["items"]) == LIVE, 300)
    wait_until(lambda: port.calls)
    among = f"{LIVE + SILENT:,} devices, {SILENT} of them silent"
    yield Row(f"{among}: a command on a live one", command_seconds(), "with one device", usual)
    yield Row(f"{among}: most threads at start-up", threads, "with one device", usual_threads, "threads")
    yield Row(f"{among}: most threads afterwards", most_threads(), "with one device", usual_threads, "threads")

    everyone = haul.post("/api/fleet/exec", devices="all", command="true", wait=0)
    yield Row(f"{among}: most threads in a job on all", most_threads(), "with one device", usual_threads, "threads")
    haul.run("jobs", "cancel", everyone["id"])
