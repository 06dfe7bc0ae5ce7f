"""The devices lose power during a rollout. Their disks are read over ssh, before the daemon can mend anything."""

import os
import random
import time

import pytest

from tests.support.deployments import App, outcomes
from tests.support.files import KIB, noise, snapshot
from tests.support.programs import wait_until
from tests.vm.devices import digests

FIRST_SEED = int(os.environ.get("CUT_SEED", "1"))
# The witness tells the test that a switch has begun, and no cut loses its words.
RESTART = "echo $HAUL_DEPLOYMENT-$(cat version) >/dev/ttyS1; sleep 2"


def version_on_disk(machine, app, user):
    """That of `current`, which must be whole."""
    version = int(machine.output(user, f"cat {app.name}/current/version"))
    files = {path: facts[0] for path, facts in snapshot(app.source(version)).items() if facts[0] != "folder"}
    assert digests(machine, user, f"{app.name}/current") == files, user
    return version


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 4))
def test_current_is_whole_after_a_cut_and_the_rollout_ends_with_a_true_status(host, machine, boards, tmp_path, seed):
    """Of four seeds in a row, two cut the staging and two the switch; one of each has a release that fails."""
    is_bad, cuts_the_switch, shared = seed % 2, seed // 2 % 2, {"shared": noise(300 * KIB)}
    app = App([board.when_back() for board in boards.values()], tmp_path)
    try:
        app.deploy(1, shared, restart=RESTART, batch=len(boards), check_timeout=5)
        machine.run("root", "sync")
        job = app.start(2, {**shared, "lib/new": noise(900 * KIB), **({"broken": ""} if is_bad else {})})
        if cuts_the_switch:
            wait_until(lambda: machine.witnessed(f"{app.name}-2"), 240)
        time.sleep(random.Random(seed).uniform(0, 3))
        machine.cut_power()
        host.stop()

        machine.boot()
        assert {version_on_disk(machine, app, user) for user in boards} <= {1, 2}

        for board in boards.values():
            board.when_back()
        host.finish(job)
        wanted = 1 if is_bad else 2
        wait_until(lambda: not app.status["job"] and [release for release, _ in app.states] == [wanted] * 3, 400)
        assert [version_on_disk(machine, app, user) for user in boards] == [wanted] * 3
        assert "drifted" not in outcomes(app.do("verify"))
    finally:
        host.request("DELETE", app.route)
