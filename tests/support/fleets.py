"""Several devices under one label, and what a push to them gives."""

from contextlib import ExitStack
from pathlib import Path

from tests.support.boards import local_board, new_name
from tests.support.programs import TOOLS, descendants, is_alive

SWARM_ON_LOOPBACK = f"[fleet]\nswarm_networks = ['127.0.0.0/8']\nwheels = '{TOOLS}/wheels'\n"


class Fleet(ExitStack):
    def __init__(self, haul, folder):
        super().__init__()
        self.haul, self.folder, self.boards = haul, folder, []

    def add(self, count=1, kind=local_board, **options):
        new = [self.enter_context(kind(self.haul, self.folder / new_name(), **options)) for _ in range(count)]
        self.boards += new
        return new

    @property
    def selector(self):
        return ",".join(board.name for board in self.boards)

    def start(self, source, path="model", **options):
        body = {"devices": self.selector, "local_path": str(source), "path": path, "wait": 0, **options}
        return self.haul.post("/api/fleet/push", **body)

    def finish(self, job):
        """Each device's result, in the order in which they were added. `sent` is then what left the workstation."""
        job = self.haul.finish(job)
        assert job["state"] == "succeeded", job
        self.sent, by_name = job["result"]["bytes_sent"], {one["device"]: one for one in job["result"]["devices"]}
        return [by_name[board.name] for board in self.boards]

    def push(self, source, path="model", **options):
        return self.finish(self.start(source, path, **options))

    def all_hold(self, data, path="model"):
        return all((board.home / path).read_bytes() == data for board in self.boards)


def peers_under(pid):
    def is_peer(child):
        try:
            return b"One peer of a swarm" in Path(f"/proc/{child}/cmdline").read_bytes()
        except OSError:
            return False

    return [child for child in descendants(pid) if is_peer(child) and is_alive(child)]


def ways(results):
    return [result["via"] for result in results]
