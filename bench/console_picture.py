"""Takes docs/console.png: the first page of a throwaway daemon.

Its devices are real SSH servers on loopback. Their models and sensors come from stand-ins for a board's /sys and /proc.
"""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from PIL import Image

from tests.support.access import ANY_PORT, bearer
from tests.support.browser import chromium, new_page
from tests.support.files import MIB, make_tree, noise, write
from tests.support.haul import Haul
from tests.support.members import Member
from tests.support.programs import ROOT, wait_until
from tests.support.sshd import Sshd

_ORIN, _PI = "NVIDIA Jetson AGX Orin", "Raspberry Pi 5 Model B"
# Each with its model, labels, degrees and load.
_BOARDS = {
    "orin1": (_ORIN, {"room": "b2", "soc": "orin"}, 47, 0.42),
    "orin2": (_ORIN, {"room": "b2", "soc": "orin"}, 68, 1.61),
    "orin3": (_ORIN, {"room": "b4", "soc": "orin"}, 45, 0.08),
    "pi1": (_PI, {"room": "b2", "soc": "bcm2712"}, 83, 1.87),
    "pi2": (_PI, {"room": "b4", "soc": "bcm2712"}, 52, 0.15),
    "rover": ("Radxa ROCK 5B", {"room": "yard", "soc": "rk3588"}, 39, 0.3),
}


def _board(folder: Path, model: str, celsius: int, load: float) -> Sshd:
    files = {
        "proc/device-tree/model": model,
        "proc/meminfo": "MemTotal: 8000000 kB\nMemAvailable: 5200000 kB\n",
        "proc/loadavg": f"{load} {load} {load} 1/200 999\n",
        "sys/class/thermal/thermal_zone0/temp": f"{celsius}000\n",
        "sys/class/thermal/thermal_zone0/type": "cpu-thermal\n",
    }
    return Sshd(folder, env={"HAUL_PROBE_ROOT": make_tree(folder / "root", files)})


def _start_work(haul: Haul, folder: Path) -> None:
    weights = write(folder / "yolo.onnx", noise(24 * MIB))
    haul.post("/api/fleet/push", devices="orin3", local_path=str(weights), path="models/", limit_rate="100K", wait=0)
    token = Member(haul, name="vision-team").token()
    reservation = {"duration": "2h", "note": "thermal soak"}
    assert haul.request("POST", "/api/devices/orin2/reservation", reservation, headers=bearer(token)).status == 200


@contextmanager
def sample_lab(folder: Path, **env: str) -> Iterator[Haul]:
    """A daemon with six devices at work, of which the last has just gone off."""
    with ExitStack() as stack:
        haul = stack.enter_context(closing(Haul(folder, **{**ANY_PORT, **env})))
        for name, (model, labels, celsius, load) in _BOARDS.items():
            sshd = stack.enter_context(closing(_board(folder / name, model, celsius, load)))
            haul.post("/api/devices", name=name, target="board", labels=labels, ssh_config=str(sshd.config))
        _start_work(haul, folder)
        sshd.close()
        haul.stop()  # which ends the last one's session too
        wait_until(lambda: haul.get("/api/fleet/overview")["counts"] == {"online": len(_BOARDS) - 1, "offline": 1})
        yield haul


async def _take(haul: Haul, picture: Path) -> None:
    async with chromium() as browser:
        page = await new_page(browser, viewport={"width": 1240, "height": 480}, device_scale_factor=1.5)
        await page.goto(haul.json("console")["url"])
        await page.get_by_text("°C").nth(len(_BOARDS) - 2).wait_for()
        await page.screenshot(path=picture)
    Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        picture, optimize=True
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="haul-picture-") as scratch, sample_lab(Path(scratch)) as lab:
        asyncio.run(_take(lab, ROOT / "docs/console.png"))
