"""What must be on the disk before a durable command starts or an agent is enrolled, read from a trace of calls."""

import re
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.agent import Agent, install_line, open_door
from tests.support.boards import new_name, ssh_board
from tests.support.dropbear import install_busybox
from tests.support.files import write
from tests.support.haul import COMMAND
from tests.support.programs import program, wait_until
from tests.support.wrapped import wrapped_board


def tracer(log):
    calls = "fsync,sync,execve,openat,?mkdir,mkdirat,?symlink,symlinkat,?rename,renameat,renameat2"
    return [program("strace"), "-f", "-y", "-s", "300", "-e", f"trace={calls}", "-o", str(log)]


def synced(trace, start, end):
    """The paths that were synced between the first match of `start` and the next of `end`."""
    found = re.search(rf"{start}((?s:.*?)){end}", trace)
    assert found, f"no {end} follows {start}"
    return re.findall(r"fsync\(\d+<([^>]*)>", found[1])


def traced_shell_board(haul, folder, log):
    """Every shell of the login is traced, and finds only BusyBox."""
    programs = install_busybox(folder / "bin")
    strace = " ".join(tracer(log))
    login = write(folder / "login", f'#!/bin/sh\nPATH={programs} exec {strace} -A sh -c "$SSH_ORIGINAL_COMMAND"\n')
    login.chmod(0o755)
    return ssh_board(haul, folder / "sshd", settings=f"ForceCommand {login}")


@pytest.mark.parametrize("kind", ["helper", "shell"])
def test_the_claim_is_synced_before_the_command_starts_and_the_output_before_the_status(haul, tmp_path, kind):
    log = tmp_path / "trace"
    adding = (
        wrapped_board(haul, tmp_path, *tracer(log)) if kind == "helper" else traced_shell_board(haul, tmp_path, log)
    )
    with adding as board:
        assert bool(board.lacks) == (kind == "shell")
        assert board.exec(["/bin/echo", "once"])["stdout"] == "once\n"
        wait_until(lambda: re.search(r"runs/[\w-]+/status", log.read_text()))

    trace, start = log.read_text(), r'execve\("/bin/echo"'
    record = re.search(r'mkdir.*"(/.*runs/[\w-]+)"', trace)[1]
    folders = [record.rsplit("/", up)[0] for up in range(5)]
    assert folders[-1] == str(board.home)
    assert set(folders) <= set(synced(trace, rf'mkdir.*"{record}"', start))
    assert any(path.startswith(f"{record}/") for path in synced(trace, start, rf'"{record}/status'))


def test_an_agents_credential_is_synced_with_every_folder_that_leads_to_it(own_haul, tmp_path):
    log = tmp_path / "trace"
    open_door(own_haul)
    with closing(Agent(tmp_path / "agent", sys.executable)) as agent:
        # With -D the shell is not strace's child, so the line returns while the agent is still traced.
        inside = ["sh", "-c", '"$@" >/dev/null 2>&1', "sh", *tracer(log), "-D"]
        agent.enroll(install_line(own_haul, new_name()), inside=inside)

    after_rename = synced(log.read_text(), r"rename.*settings\.json", r"execve.*agent\.pyz")
    assert {str(agent.folder), *map(str, agent.folder.parents[:3])} <= set(after_rename)


def test_the_daemon_syncs_its_record_before_a_command_starts(own_haul, tmp_path):
    log = tmp_path / "trace"
    with subprocess.Popen([*tracer(log), COMMAND, "daemon", "run", "--quiet"], env=own_haul.env):
        wait_until((own_haul.home / "haul.sock").exists)
        own_haul.post("/api/devices", name="here", target=f"local:{tmp_path}")
        own_haul.post("/api/devices/here/exec", command=["/bin/echo", "first"])
        own_haul.post("/api/devices/here/exec", command=["/bin/echo", "second"])
        own_haul.stop()

    between = synced(log.read_text(), r'execve\("/bin/echo".*"first"', r'execve\("/bin/echo".*"second"')
    assert f"{own_haul.home}/haul.db-wal" in between
