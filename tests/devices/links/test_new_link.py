"""A link is one new source file and one line in the registry."""

import shutil
from contextlib import closing

import pytest

from devices.links.registry import link_type
from tests.support.boards import added
from tests.support.dropbear import install_busybox
from tests.support.files import noise, write
from tests.support.haul import Haul
from tests.support.programs import ROOT

BUSYBOX_LINK = '''
from devices.links.link import ProgramLink
from transfer.base.errors import Invalid


class BusyBoxLink(ProgramLink):
    """`busybox:DIR` is a shell whose programs are those in DIR/bin, and whose home is DIR/home."""

    @property
    def _folder(self):
        return self.device.target.removeprefix("busybox:")

    async def check_target(self):
        if not self._folder.startswith("/"):
            raise Invalid("invalid_target", "the folder is not absolute", "Write busybox:/some/folder.")

    def command_line(self, command, terminal):
        return [f"{self._folder}/bin/sh", "-c", command]

    def environment(self):
        return {"PATH": f"{self._folder}/bin", "HOME": f"{self._folder}/home"}
'''


def test_a_link_of_one_file_carries_the_shell_session(tmp_path):
    source, home = tmp_path / "source", tmp_path / "board/home"
    for package in ("daemon", "devices", "transfer"):
        shutil.copytree(ROOT / package, source / package)
    write(source / "devices/links/busybox.py", BUSYBOX_LINK)
    registry, start = source / "devices/links/registry.py", "_LINKS = {\n"
    write(registry, registry.read_text().replace(start, start + '"busybox": "devices.links.busybox:BusyBoxLink",\n'))
    install_busybox(tmp_path / "board/bin")
    home.mkdir()

    with closing(Haul(tmp_path, PYTHONPATH=str(source))) as haul, added(haul, home, f"busybox:{home.parent}") as board:
        assert {"delta", "forward"} <= set(board.lacks)
        assert "cannot forward ports" in haul.run("devices", "forward", board.name, "0:80", status=1).err
        board.push(write(tmp_path / "model", data := noise(300_000)), "models/one")
        assert (home / "models/one").read_bytes() == data
        board.pull("models", tmp_path / "back")
        assert (tmp_path / "back/one").read_bytes() == data
        assert board.exec("wc -c <models/one")["stdout"].strip() == "300000"
        done = haul.run("devices", "exec", board.name, "--", "cat; echo oh >&2; exit 3", input=b"in", status=3)
        assert (done.out, done.err) == ("in", "oh\n")
        refusal = haul.request("POST", "/api/devices", {"name": "other", "target": "busybox:relative"}).error
        assert refusal["hint"] == "Write busybox:/some/folder."


@pytest.mark.parametrize("target", ["local", "agent", "pi@host", "ssh://pi@host:22", "fe80::1"])
def test_a_target_with_no_other_scheme_is_for_ssh(target):
    assert link_type(target) is link_type("ssh://host")


def test_a_link_says_who_may_add_it_and_where_its_paths_are():
    local, ssh = link_type("local:/board"), link_type("board")
    assert (local.owner_only, local.workstation_path("local:/board", "~/model")) == (True, "/board/model")
    assert (ssh.owner_only, ssh.workstation_path("board", "~/model")) == (False, None)
