"""The agent as a service of a real systemd."""

from tests.support.programs import wait_until


def test_agents_that_were_just_enrolled_come_back_after_a_cut(host, machine, enroll):
    of_root, of_user = enroll("root"), enroll("agent")

    machine.cut_power()
    machine.boot()

    for board in (of_root, of_user):
        assert board.when_back().exec(["id", "-un"])["stdout"] == f"{board.name}\n"
    host.request("DELETE", of_root.route)
    ending = "systemctl show --all --value --property=ActiveState,ExecMainStatus 'haul-agent-*'"
    wait_until(lambda: sorted(machine.output("root", ending).split()) == ["78", "failed"], 120)
    machine.run("root", "rm /etc/systemd/system/*.wants/haul-agent-*; sync")


def test_a_durable_command_outlives_a_restart_of_the_agent(host, machine, boards):
    board = boards["agent"].when_back()
    script = "echo outlives >/dev/ttyS1; until [ -e /tmp/go ]; do sleep 1; done; echo done"
    job = host.post(f"{board.route}/exec", command=script, wait=0)
    wait_until(lambda: machine.witnessed("outlives"), 120)

    machine.run("agent", "systemctl --user restart 'haul-agent-*'; touch /tmp/go")

    assert host.finish(job)["result"]["stdout"] == "done\n"
    assert machine.witnessed("outlives") == 1
