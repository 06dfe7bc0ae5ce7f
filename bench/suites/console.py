"""The console's first page for a large lab with a long history, beside a small one."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from bench.lab import Lab, compare
from bench.rows import Row
from tests.support.access import ANY_PORT
from tests.support.files import make_tree
from tests.support.haul import Haul
from tests.support.programs import wait_until
from tests.support.silent import SilentPort

_LIVE = 10


def _repeat_the_job(haul: Haul, count: int) -> None:
    """Copies of its row, written directly: the API would sync each."""
    haul.stop()
    with closing(sqlite3.connect(haul.home / "haul.db")) as db, db:
        db.row_factory = sqlite3.Row
        job = dict(db.execute("SELECT * FROM jobs").fetchone())
        copies = ({**job, "position": None, "id": f"{number:016x}"} for number in range(1, count))
        db.executemany(f"INSERT INTO jobs VALUES ({','.join(f':{column}' for column in job)})", copies)


def _first_page(lab: Lab, devices: int, jobs: int) -> Callable[[], None]:
    """Ten devices are online, and the others never answer."""
    haul = lab.enter_context(closing(Haul(lab.folder / str(devices), **ANY_PORT)))
    port = lab.enter_context(closing(SilentPort()))
    for number in range(devices):
        target = f"local:{make_tree(haul.user_home / str(number), {})}" if number < _LIVE else port.target
        options = {} if number < _LIVE else {"ssh_config": os.devnull, "check": False}
        haul.post("/api/devices", name=f"board-{number}", target=target, labels={"room": f"b{number % 9}"}, **options)
    haul.post("/api/devices/board-0/exec", command="true")
    _repeat_the_job(haul, jobs)
    wait_until(lambda: haul.get("/api/fleet/overview")["counts"].get("online") == _LIVE, 120)
    browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))
    with browser.open(haul.json("console")["url"]) as reply:
        url = reply.url.partition("/console")[0] + "/console/default/devices"

    def load() -> None:
        with browser.open(url) as page:
            assert b"board-0" in page.read()

    return load


def run(lab: Lab) -> Iterator[Row]:
    costs = compare({"few": _first_page(lab, 10, 10), "many": _first_page(lab, 1000, 100_000)}, rounds=51)
    work = "The console's first page, with 1,000 devices and 100,000 jobs"
    yield Row(work, costs["many"].seconds, "with ten of each", costs["few"].seconds)
