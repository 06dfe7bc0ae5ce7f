"""The device loses power. What is on its disks afterwards is read over ssh, without haul."""

import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.files import KIB, make_tree, noise, sha256, write
from tests.support.programs import wait_until
from tests.vm.devices import digests

FIRST_SEED = int(os.environ.get("CUT_SEED", "1"))
SIZES = {"model.bin": 1500 * KIB, "lib/engine.so": 200 * KIB, "lib/empty": 0, "config.json": 300, "docs/a/b": 5000}


def test_a_command_whose_start_was_never_reported_does_not_run_again(host, machine, boards):
    jobs = {}
    for user in ("busybox", "helper"):
        boards[user].when_back()
        write(host.user_home / user, f"once-{user}")  # the trap of relay.py
        jobs[user] = host.post(f"{boards[user].route}/exec", command=f"echo once-{user} >/dev/ttyS1; sleep 20", wait=0)
        wait_until(lambda user=user: machine.witnessed(f"once-{user}"), 240)

    machine.cut_power()
    for user in jobs:
        (host.user_home / user).unlink()
    machine.boot()

    ends = {user: (host.finish(job)["state"], machine.witnessed(f"once-{user}")) for user, job in jobs.items()}
    assert ends == dict.fromkeys(jobs, ("interrupted", 1))


def push_file_or_folder(board, folder):
    """The agent runs the same helper as a login with Python, so it tries the other form."""
    if board.name == "agent":
        board.when_back().push(folder, folder.name)
    else:
        board.when_back().push(folder / "file", f"{folder.name}/file")


def test_content_that_a_push_found_in_place_is_kept(machine, boards, tmp_path):
    source = write(tmp_path / "found/file", "in place\n")
    for user, board in boards.items():
        machine.run(user, "mkdir found; echo in place >found/file; chmod 644 found/file")
        push_file_or_folder(board, source.parent)

    machine.cut_power()
    machine.boot()

    found = {user: machine.run(user, "cat found/file", status=None).stdout for user in boards}
    assert found == dict.fromkeys(boards, "in place\n")


def test_a_push_that_changed_only_a_mode_is_kept(machine, boards, tmp_path):
    source = write(tmp_path / "mode/file", "the same\n")
    for mode in (0o644, 0o751):
        machine.run("root", "sync")
        source.chmod(mode)
        for board in boards.values():
            push_file_or_folder(board, source.parent)

    machine.cut_power()
    machine.boot()

    modes = {user: machine.output("root", f"stat -c %a /home/{user}/mode/file") for user in boards}
    assert modes == dict.fromkeys(boards, "751")


class Traffic:
    """Pushes one version of a folder after another to a device, and perhaps runs commands, until it is stopped."""

    def __init__(self, board, folder, seed):
        self.board, self._folder, self._seed = board, folder, seed
        self.destination = f"app-{seed}"
        self.acknowledged = self.latest = None  # each is a version's digests, by path
        self.source = None
        self.commands = {}  # jobs, by the word that each writes to the witness
        self.stopped = threading.Event()

    def _follow(self, job):
        """The job once it has ended, or as it is when the power goes."""
        while not job["ended_at"] and not self.stopped.is_set():
            job = self.board.haul.get(f"/api/jobs/{job['id']}", wait=0.2)
        return job

    def push(self):
        haul = self.board.haul
        for number in itertools.count():
            files = {name: noise(size, f"{self._seed} {number} {name}") for name, size in SIZES.items()}
            self.source = make_tree(self._folder / str(number), files)
            self.latest = {name: sha256(data) for name, data in files.items()}
            body = {"local_path": str(self.source), "path": self.destination, "wait": 0}
            job = self._follow(haul.post(f"{self.board.route}/push", **body))
            if not job["ended_at"]:  # or it would go on after the boot, and mend what the cut left
                job = haul.finish(haul.post(f"/api/jobs/{job['id']}/cancel"))
            if job["state"] == "succeeded":
                self.acknowledged = self.latest
            if self.stopped.is_set():
                return
            assert job["state"] == "succeeded", job["error"]

    def run_commands(self):
        while not self.stopped.is_set():
            word = f"{self.board.name}-{self._seed}-{len(self.commands)}"
            script = f"echo {word} >/dev/ttyS1; echo {word}"
            self.commands[word] = self._follow(self.board.haul.post(f"{self.board.route}/exec", command=script, wait=0))


def check_files(machine, traffic):
    user = traffic.board.name
    found = digests(machine, user, traffic.destination)
    assert found.keys() == SIZES.keys(), user
    for name, digest in found.items():
        assert digest in (traffic.acknowledged[name], traffic.latest[name]), f"{user}: {name} is neither old nor new"
    traffic.board.when_back().push(traffic.source, traffic.destination)
    assert digests(machine, user, traffic.destination) == traffic.latest


def check_commands(machine, traffic):
    for word, job in traffic.commands.items():
        job = traffic.board.haul.finish(job)
        if job["state"] == "succeeded":
            assert (machine.witnessed(word), job["result"]["stdout"]) == (1, f"{word}\n")
        elif job["state"] == "interrupted":
            assert machine.witnessed(word) <= 1
        else:  # asked for as the power went
            assert not machine.witnessed(word), job["error"]


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 10))
def test_a_cut_at_a_seeded_moment(machine, boards, tmp_path, seed):
    """Only every other round has commands, since their syncs could hide one that a push forgot."""
    traffics = [Traffic(board.when_back(), tmp_path / user, seed) for user, board in boards.items()]
    with ThreadPoolExecutor(2 * len(traffics)) as threads:
        running = [threads.submit(traffic.push) for traffic in traffics]
        try:
            wait_until(lambda: all(t.acknowledged for t in traffics) or any(r.done() for r in running), 240)
            running += [threads.submit(traffic.run_commands) for traffic in traffics if seed % 2]
            time.sleep(random.Random(seed).uniform(0, 5))
            machine.cut_power()
        finally:
            for traffic in traffics:
                traffic.stopped.set()
        for work in running:
            work.result()

        machine.boot()

        for check in (check_files, check_commands):
            list(threads.map(check, [machine] * len(traffics), traffics))
