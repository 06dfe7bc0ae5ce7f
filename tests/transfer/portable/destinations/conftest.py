"""Every way in which files reach a destination, all within one mount namespace."""

import subprocess
from contextlib import closing

import pytest

from tests.support.boards import local_board, ssh_board
from tests.support.disks import MountNamespace
from tests.support.dropbear import install_busybox
from tests.support.haul import COMMAND, Haul
from tests.support.programs import wait_until


class Way:
    """Copies a path to another with the real command. Both ends see the same files."""

    def __init__(self, haul, disks, board, verb):
        self.haul, self.board, self.verb = haul, board, verb
        self._disks = disks

    def start(self, source, target, *flags):
        words = ["devices", self.verb, self.board.name, source, target]
        if self.verb == "download":
            stored = self.haul.json("artifacts", "upload", source)["id"]
            words = ["artifacts", "download", stored, target]
        command = [*self._disks.enter, COMMAND, *map(str, [*words, *flags])]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, env=self.haul.env, text=True, **pipes)

    def send(self, source, target, *flags, status=0):
        """Returns all that was printed."""
        process = self.start(source, target, *flags)
        printed = process.communicate()[0]
        assert "Traceback" not in printed, printed
        assert process.returncode == status, printed
        return printed


@pytest.fixture(scope="package")
def disks():
    with closing(MountNamespace()) as namespace:
        yield namespace


@pytest.fixture(scope="package")
def haul(disks, tmp_path_factory):
    inside = Haul(tmp_path_factory.mktemp("inside"))
    with subprocess.Popen([*disks.enter, COMMAND, "daemon", "run", "--quiet"], env=inside.env), closing(inside):
        wait_until((inside.home / "haul.sock").exists)
        yield inside


@pytest.fixture(scope="package")
def boards(haul, disks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards")
    busybox = {"settings": disks.force_command(), "env": {"PATH": install_busybox(folder / "bin")}}
    with local_board(haul, folder / "helper") as helper, ssh_board(haul, folder / "shell", **busybox) as shell:
        yield {"helper": helper, "shell": shell}


def _ways(*names):
    @pytest.fixture(params=names)
    def fixture(request, haul, disks, boards):
        board, verb = request.param.split("-")
        return Way(haul, disks, boards[board], verb)

    return fixture


way = _ways("helper-push", "shell-push", "helper-pull", "helper-download")  # each receiving end
transfer = _ways("helper-push", "shell-push", "helper-pull", "shell-pull")  # each sending end, and each that is a job
