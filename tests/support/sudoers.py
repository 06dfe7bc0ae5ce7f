"""Devices whose login is a plain user, with the real sudo. Their users and rules exist only in a mount namespace."""

import getpass
import os
import shlex
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.agent import Agent, install_line, open_door
from tests.support.boards import Board, added, new_name
from tests.support.dropbear import Dropbear
from tests.support.files import write
from tests.support.namespaces import unshare
from tests.support.programs import TOOLS, program, unavailable, wait_until
from tests.support.proxy import Proxy
from tests.support.sshd import Sshd

USER, UID = "pilot", 4321
ALLOWED = f"{USER} ALL=(root) NOPASSWD: ALL"


class System:
    """A device's users and sudo rules. `folder` is open to all, unlike a test's own."""

    def __init__(self, folder, has_python):
        self.folder, self.has_python = folder, has_python
        self.home, self.roots_home, self.programs = folder / "home", folder / "root", folder / "bin"
        self.path = f"{self.programs}:{folder}/python/bin:/usr/bin:/bin" if has_python else str(self.programs)
        self.roots_home.mkdir(0o700)
        (folder / "python").mkdir()
        shell = "/bin/sh" if has_python else folder / "login"
        users = f"root:*:0:0::{self.roots_home}:/bin/sh\n{USER}:*:{UID}:{UID}::{self.home}:{shell}\n"
        write(folder / "etc/passwd", users + "sshd:*:100:65534::/run/sshd:/bin/false\n")
        write(folder / "etc/group", f"root:*:0:\n{USER}:*:{UID}:\n")
        self.set_rules(ALLOWED)
        program("python3.8")
        binds = [(folder / "etc" / name, f"/etc/{name}") for name in ("passwd", "group", "sudoers")]
        binds.append((TOOLS / "python38", folder / "python"))
        self.mounts = "".join(f"mount --bind {shlex.join(map(str, pair))}\n" for pair in binds)

    def set_rules(self, rules):
        """sudo looks up no name, logs nothing and mails nobody."""
        quiet = "!fqdn, !syslog, !mail_no_user, !mail_badpass, !pam_session, !admin_flag"
        write(self.folder / "etc/sudoers", f'Defaults {quiet}, secure_path="{self.path}"\n{rules}\n').chmod(0o440)

    @property
    def inside(self):
        """The start of a command line."""
        return [*unshare("--mount", "--uts"), "sh", "-ec", f'{self.mounts}hostname localhost\nexec "$@"', "sh"]


@contextmanager
def _over_ssh(haul, system):
    if system.has_python:
        server = Sshd(system.folder, env={"PATH": system.path}, inside=system.inside)
    else:
        server = Dropbear(system.folder, mounts=system.mounts)
        (system.programs / "sudo").symlink_to(program("sudo"))
    with closing(server), closing(Proxy(server.port)) as proxy:
        server.route_through(proxy.port)
        server.config.write_text(server.config.read_text().replace(f"User {getpass.getuser()}", f"User {USER}"))
        for path in (system.home, *system.home.rglob("*")):
            os.chown(path, UID, UID)
        with added(haul, system.home, "board", proxy, server, ssh_config=str(server.config)) as board:
            yield board


@contextmanager
def _with_agent(haul, system):
    python = system.folder / "python/bin/python3.8"
    with closing(Proxy(open_door(haul))) as proxy, closing(Agent(system.folder, python)) as agent:
        os.chown(system.home, UID, UID)
        board = Board(haul, new_name(), agent.home, proxy, agent=agent)
        url = f"{haul.get('/api/admin/status')['url'].partition(':')[0]}://127.0.0.1:{proxy.port}"
        as_user = [program("setpriv"), f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
        try:
            agent.enroll(install_line(haul, board.name, url=url), inside=[*system.inside, *as_user])
            wait_until(lambda: board.status == "online")
            yield board
        finally:
            haul.request("DELETE", board.route)


SUDO_LINKS = ("openssh", "dropbear", "agent")


@contextmanager
def sudo_board(haul, link):
    """The board and its `System`."""
    program("sudo")
    if os.geteuid():
        unavailable("only root can play another user")
    with tempfile.TemporaryDirectory(prefix="haul-sudo-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        system = System(Path(folder), has_python=link != "dropbear")
        with (_with_agent if link == "agent" else _over_ssh)(haul, system) as board:
            yield board, system
