"""Devices for tests. Each function in LINKS adds one over its kind of link, and tidies up after it."""

import secrets
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.agent import Agent, install_line, open_door
from tests.support.android import Phone, network_of
from tests.support.dropbear import Dropbear
from tests.support.haul import Haul
from tests.support.programs import is_alive, program, wait_until
from tests.support.proxy import Proxy
from tests.support.sshd import Sshd


@dataclass
class Board:
    haul: Haul
    name: str
    home: Path
    proxy: Proxy | None = None  # what the link runs through, where it is a network link
    sshd: Sshd | None = None
    agent: Agent | None = None
    phone: Phone | None = None

    @property
    def route(self):
        return f"/api/devices/{self.name}"

    @property
    def lacks(self):
        return self.haul.get(self.route)["lacks"]

    @property
    def status(self):
        return self.haul.get(self.route)["status"]

    def is_alive(self, pid):
        return self.phone.is_alive(pid) if self.phone else is_alive(pid)

    def job(self, operation, **body):
        """Runs a push, pull or exec to its end, however it ends."""
        return self.haul.finish(self.haul.post(f"{self.route}/{operation}", **body))

    def _result(self, operation, **body):
        job = self.job(operation, **body)
        assert job["state"] == "succeeded", job["error"]
        return job["result"]

    def push(self, source, path, **options):
        return self._result("push", local_path=str(source), path=path, **options)

    def pull(self, path, local, **options):
        return self._result("pull", path=path, local_path=str(local), **options)

    def exec(self, command, **options):
        return self._result("exec", command=command, **options)


def new_name():
    return f"board-{secrets.token_hex(3)}"


@contextmanager
def added(haul, home, target, proxy=None, sshd=None, **settings):
    board = Board(haul, new_name(), home, proxy, sshd)
    haul.post("/api/devices", name=board.name, target=target, **settings)
    try:
        yield board
    finally:
        haul.request("DELETE", board.route)


@contextmanager
def local_board(haul, folder):
    folder.mkdir(parents=True)
    with added(haul, folder, f"local:{folder}") as board:
        yield board


@contextmanager
def ssh_board(haul, folder, server=Sshd, **options):
    with closing(server(folder, **options)) as sshd, closing(Proxy(sshd.port)) as proxy:
        sshd.route_through(proxy.port)
        with added(haul, sshd.home, "board", proxy, sshd, ssh_config=str(sshd.config)) as board:
            yield board


def python38_board(haul, folder):
    """The helper runs on the oldest Python that it supports."""
    programs = folder / "bin"
    programs.mkdir(parents=True)
    (programs / "python3").symlink_to(program("python3.8"))
    return ssh_board(haul, folder, env={"PATH": f"{programs}:/usr/bin:/bin"})


def dropbear_board(haul, folder, **options):
    return ssh_board(haul, folder, server=Dropbear, **options)


@contextmanager
def agent_board(haul, folder, **options):
    with closing(Proxy(open_door(haul))) as proxy, closing(Agent(folder)) as agent:
        board = Board(haul, new_name(), agent.home, proxy, agent=agent)
        url = f"{haul.get('/api/admin/status')['url'].partition(':')[0]}://127.0.0.1:{proxy.port}"
        try:
            agent.enroll(install_line(haul, board.name, url=url), **options)
            wait_until(lambda: board.status == "online")
            yield board
        finally:
            haul.request("DELETE", board.route)


@contextmanager
def adb_board(haul, folder, **options):
    with (
        network_of(haul) as network,
        Phone(network, folder, **options) as phone,
        added(haul, phone.home, f"adb:{phone.serial}", phone.proxy) as board,
    ):
        board.phone = phone
        yield board


LINKS = {
    "local": local_board,
    "openssh": ssh_board,
    "python38": python38_board,
    "dropbear": dropbear_board,
    "agent": agent_board,
    "adb": adb_board,
}
