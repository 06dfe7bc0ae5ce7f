"""The daemon as a user service of a real systemd, in the guest."""

import json
import time

import pytest

from tests.support.programs import wait_until

CONFIG = "~/.config/haul/config.toml"


class Owner:
    """The user whose service it is."""

    def __init__(self, machine):
        self._machine = machine

    def run(self, script, status=0):
        done = self._machine.run("owner", script, status)
        return done.stdout + done.stderr

    def json(self, arguments, status=0):
        return json.loads(self._machine.run("owner", f"haul --json {arguments}", status).stdout)

    def unit(self, name):
        return self.run(f"systemctl --user show haul.service --value --property={name}").strip()

    def listens(self, port):
        """Asked as root, since it must hold with no login of the owner's."""
        return bool(self._machine.output("root", f"ss -Hltn sport = :{port}"))


@pytest.fixture(scope="module")
def installed(machine):
    machine.run("root", "loginctl enable-linger owner; sync")
    machine.run("owner", "haul service install")


@pytest.fixture
def owner(machine, installed):
    yield (user := Owner(machine))
    user.run(f"rm -f {CONFIG}; systemctl --user enable --now haul.socket haul.service")


def test_a_service_that_was_just_installed_starts_after_a_cut(machine, owner):
    machine.cut_power()
    machine.boot()
    wait_until(lambda: owner.listens(7421), 240)
    assert "ok       service: installed and active" in owner.run("haul doctor")


def test_a_typo_in_the_config_is_reported_at_once_and_starts_nothing_further(owner):
    owner.run(f"echo 'lisen = 1' >{CONFIG}; haul daemon stop")

    assert "lisen" in owner.run("timeout 100 haul devices list", status=1)
    assert "problem  daemon: the daemon did not start" in owner.run("timeout 100 haul doctor", status=1)

    wait_until(lambda: owner.unit("ActiveState") == "failed")
    last_start = owner.unit("ExecMainStartTimestampMonotonic")
    time.sleep(5)  # more than RestartSec
    assert (owner.unit("ActiveState"), owner.unit("ExecMainStartTimestampMonotonic")) == ("failed", last_start)
    owner.run(f"rm {CONFIG}")
    assert owner.json("daemon status")["pid"] == int(owner.unit("MainPID"))


@pytest.mark.parametrize(("before", "port"), [("true", 7500), ("systemctl --user stop haul.socket", 7501)])
def test_restart_opens_the_new_port_under_systemd(owner, before, port):
    owner.run(f"{before}; echo 'listen = \"127.0.0.1:{port}\"' >{CONFIG}")
    pid = owner.json("daemon restart")["pid"]
    assert owner.listens(port)
    assert pid == int(owner.unit("MainPID"))


def test_doctor_reports_disabled_units(owner):
    owner.run("systemctl --user disable haul.socket haul.service")
    assert "not started at boot: haul.socket, haul.service" in owner.run("haul doctor", status=1)


def test_an_agent_socket_of_one_login_is_reported_and_not_kept(owner):
    with_agent = "mkdir -p ~/.ssh/agent; ssh-agent -a ~/.ssh/agent/s.Wq3vPz8LkA.agent.Jd7xT0mBcE"
    printed = owner.run(f"{with_agent} sh -c 'haul service install && haul doctor'")
    assert "your ssh-agent belongs to this login" in printed
    assert "which goes at logout" in printed
    assert "SSH_AUTH_SOCK" not in owner.unit("Environment")


def test_commands_on_a_local_device_can_do_what_a_login_can(owner):
    owner.run("haul devices add here local:")
    for command in ("setarch -R true", "sudo true", "sudo chrt --fifo 1 true", "ulimit -c 1000"):
        owner.run(f"{command}; haul devices exec here -- '{command}'")
    assert owner.run("haul devices exec here -- 'ulimit -c'") == "0\n"


def test_a_killed_daemon_is_started_again_and_collects_its_command(owner):
    owner.run("haul devices add killed local:")
    job = owner.json("devices exec killed --detach -- 'echo run >>runs; until [ -e go ]; do sleep 1; done'")
    owner.run("until [ -e runs ]; do sleep 1; done")
    pid = owner.unit("MainPID")

    owner.run(f"kill -KILL {pid}")

    wait_until(lambda: owner.unit("MainPID") not in (pid, "0"), 60)
    owner.run(f"touch go; haul jobs wait {job['id']}")
    assert owner.run("cat runs") == "run\n"


def test_a_service_whose_program_is_gone_does_not_hang_commands(owner):
    owner.run("sed -i 's|^ExecStart=.*|ExecStart=/gone/haul|' ~/.config/systemd/user/haul.service")
    owner.run("systemctl --user daemon-reload; haul daemon stop")
    try:
        assert "its program /gone/haul is gone" in owner.run("timeout 100 haul doctor", status=1)
    finally:
        owner.run("haul service install")
