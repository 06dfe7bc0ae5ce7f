"""What a person sees at the command line."""

import json
import os
import signal
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import click
import pytest

from daemon.cli.main import haul as root
from tests.support.boards import new_name
from tests.support.files import MIB, ODD_NAMES, make_tree, noise, sha256, snapshot, write
from tests.support.programs import wait_until
from tests.support.terminal import Terminal


def test_every_command_has_help_with_an_example():
    pending, seen = [click.Context(root, info_name="haul")], 0
    while pending:
        context, seen = pending.pop(), seen + 1
        assert "haul " in context.get_help().partition("Example:")[2], context.command_path
        if isinstance(group := context.command, click.Group):
            names = group.list_commands(context)
            pending += [click.Context(group.get_command(context, name), context, name) for name in names]
    assert seen > 30


def test_everyday_commands_import_nothing_heavy():
    script = "import sys, daemon.cli.main, daemon.cli.devices, daemon.cli.artifacts; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"aiohttp", "mcp", "pydantic", "tqdm", "asyncio"} & set(imported.split())


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(haul, board, tmp_path):
    push = ("devices", "push", board.name, "--limit-rate", "2M")
    with Terminal(haul, *push, write(tmp_path / "a", noise(3 * MIB)), "a") as terminal:
        assert terminal.wait() == 0
    assert all(part in terminal.screen for part in ("%|", "B/s", "<00:0", "3.0 MiB, verified; sent"))

    done = haul.run(*push, tmp_path / "a", "b")
    assert done.err == ""
    assert done.out.endswith("(3.0 MiB reused)\n") and done.out.count("\n") == 1


def test_ctrl_c_cancels_a_push(haul, board, tmp_path):
    source = write(tmp_path / "m", noise(4 * MIB))
    with haul.spawn("devices", "push", board.name, source, "m", "--limit-rate", "100K", "--json") as process:
        wait_until(lambda: list(board.home.glob(".haul-*/*")))
        process.send_signal(signal.SIGINT)
        job = json.loads(process.communicate()[0])
    assert (process.returncode, job["state"]) == (130, "cancelled")
    assert not (board.home / "m").exists()


def test_a_push_goes_on_when_its_cli_is_killed(haul, board, tmp_path):
    source = write(tmp_path / "m", data := noise(2 * MIB))
    with haul.spawn("devices", "push", board.name, source, "m", "--limit-rate", "2M") as process:
        wait_until(lambda: list(board.home.glob(".haul-*/*")))
        process.kill()
    assert haul.json("devices", "push", board.name, source, "m")["result"]["bytes_sent"] < 10_000
    assert (board.home / "m").read_bytes() == data


def test_a_local_source_is_not_copied_into_the_store(haul, board, tmp_path):
    haul.run("devices", "push", board.name, write(tmp_path / "m", data := noise(MIB)), "m")
    assert not list(haul.home.rglob(sha256(data)))


def test_a_dry_run_says_what_would_happen(haul, board, tmp_path):
    make_tree(board.home / "dst", {"extra": ""})
    source = make_tree(tmp_path / "src", {"a": noise(MIB)})
    out = haul.run("devices", "push", board.name, source, "dst", "--dry-run", "--delete").out
    assert "would send 1.0 MiB and reuse 0 B; needs 1.0 MiB of" in out
    assert f"would delete {board.home}/dst/extra" in out


def test_pull_writes_here_by_default_or_to_stdout(haul, board, tmp_path):
    write(board.home / "logs/run.log", data := noise(100))
    haul.run("devices", "pull", board.name, "logs/run.log", cwd=tmp_path)
    assert (tmp_path / "run.log").read_bytes() == data
    assert haul.run("devices", "pull", board.name, "logs/run.log", "-").stdout == data
    assert not haul.get("/api/artifacts", q="run.log.pull")["items"]


def test_a_folder_is_uploaded_and_downloaded_whole(haul, tmp_path):
    files = {"big": noise(17 * MIB), "sub/link": Path("../big"), "empty": None, **dict.fromkeys(ODD_NAMES, "x")}
    source, name = make_tree(tmp_path / "src", files), new_name()
    write(source / "skip.tmp", "")

    assert haul.json("artifacts", "upload", source, "--name", name, "--exclude", "*.tmp")["kind"] == "folder"
    haul.run("artifacts", "download", name, tmp_path / "out")

    (source / "skip.tmp").unlink()
    assert snapshot(tmp_path / "out") == snapshot(source)
    with tarfile.open(fileobj=BytesIO(haul.run("artifacts", "download", name, "-").stdout)) as archive:
        assert set(archive.getnames()) == set(snapshot(source))


def test_names_cannot_put_control_codes_in_a_table(haul, board):
    write(board.home / "\x1b[2Jevil\nname", "")
    assert r"\x1b[2Jevil\nname" in haul.run("devices", "ls", board.name).out


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("devices", "push", "BOARD", "absent", "x"), 1, "No such file"),
        (("devices", "push", "BOARD", os.devnull, "x"), 1, "neither a file nor a folder"),
        (("devices", "push", "nobody", ".", "x"), 1, "haul devices list"),
        (("devices", "push", "BOARD", ".", "x", "--limit-rate", "10Mb"), 2, "bits or bytes"),
        (("devices", "push", "BOARD"), 2, "Missing argument"),
        (("devices", "exec", "nobody", "--", "true"), 255, "no device"),
        (("devices", "exec", "BOARD", "--env", "A", "--", "true"), 2, "KEY=VALUE"),
        (("artifacts", "get", "absent"), 1, "haul artifacts list"),
        (("jobs", "get", "zz"), 1, "haul jobs list"),
        (("call", "get_devcies"), 1, "get_devices"),
    ],
)
def test_a_mistake_gets_its_cause_and_exit_status(haul, board, arguments, status, words):
    assert words in haul.run(*(board.name if word == "BOARD" else word for word in arguments), status=status).err
