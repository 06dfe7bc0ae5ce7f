"""Rounds of 64 uploads, 8 pushes and 100 commands, all at once. Fails on any error, or if the daemon grows."""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from bench.lab import MIB, Lab
from tests.support.files import noise, sha256, write
from tests.support.programs import descendants, resident_memory

_ALLOWED_GROWTH = 1.1


def _upload(lab: Lab, number: int) -> None:
    data, haul = noise(MIB), lab.haul
    id = haul.post("/api/artifacts/uploads", name=f"soak-{number}", size=MIB, sha256=sha256(data))["id"]
    for offset in (MIB // 2, 0):
        piece = data[offset : offset + MIB // 2]
        assert haul.request("PUT", f"/api/artifacts/uploads/{id}/content", data=piece, offset=offset).status == 200
    artifact = haul.post(f"/api/artifacts/uploads/{id}/complete")
    assert haul.request("DELETE", f"/api/artifacts/{artifact['id']}").json["bytes_freed"] == MIB


def _push(lab: Lab, number: int) -> None:
    source = write(lab.folder / f"source-{number}", data := noise(8 * MIB))
    job = lab.haul.finish(lab.haul.post("/api/devices/board/push", local_path=str(source), path=f"soak-{number}"))
    assert not job["error"], job
    assert (lab.sshd.home / f"soak-{number}").read_bytes() == data


def _exec(lab: Lab, number: int) -> None:
    job = lab.haul.finish(lab.haul.post("/api/devices/board/exec", command=f"echo {number}"))
    assert job["result"]["stdout"] == f"{number}\n", job


def _reading(processes: dict[str, int]) -> dict[str, float]:
    time.sleep(0.5)  # tidying up follows the answers
    reading = {}
    for name, pid in processes.items():
        reading[f"{name} MB"] = resident_memory(pid) / 1e6
        reading[f"{name} descriptors"] = len(os.listdir(f"/proc/{pid}/fd"))
        reading[f"{name} children"] = len(descendants(pid))
    return reading


def main(seconds: float) -> None:
    readings, deadline = [], time.monotonic() + seconds
    with tempfile.TemporaryDirectory(prefix="haul-soak-") as folder, Lab(Path(folder)) as lab:
        processes = {"daemon": lab.haul.pid, "helper": lab.helper_pid()}
        tasks = [(work, n) for work, count in ((_upload, 64), (_push, 8), (_exec, 100)) for n in range(count)]
        while time.monotonic() < deadline:
            with ThreadPoolExecutor(len(tasks)) as threads:
                list(threads.map(lambda task: task[0](lab, task[1]), tasks))
            readings.append(_reading(processes))
    quarter = len(readings) // 4
    print(f"{len(readings)} rounds with no error. Medians of the second quarter and of the last:")
    grown = False
    for name in readings[0]:
        early, late = (median(r[name] for r in part) for part in (readings[quarter : 2 * quarter], readings[-quarter:]))
        print(f"  {name}: {early:.0f}, {late:.0f}")
        grown |= late > early * _ALLOWED_GROWTH
    sys.exit("Something grew." if grown else 0)


if __name__ == "__main__":
    main(float(sys.argv[1]))
