"""Enrolled agents over TLS, beside the SSH link: one large file, and one command on many."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing

from bench.lab import GIB, Lab, compare, random_file, unseen
from bench.rows import Row
from tests.support.agent import Agent, install_line, open_door

AGENTS = 50


def _enroll(lab: Lab, name: str) -> Agent:
    agent = lab.enter_context(closing(Agent(lab.folder / name, sys.executable)))
    agent.enroll(install_line(lab.haul, name))
    lab.cli("devices", "exec", name, "--", "true")
    return agent


def run(lab: Lab) -> Iterator[Row]:
    open_door(lab.haul)
    homes = {"agent-0": _enroll(lab, "agent-0").home, "board": lab.sshd.home}
    source = random_file(lab.folder / "model.bin", GIB)

    def before_push(name: str) -> None:
        (homes[name] / "model.bin").unlink(missing_ok=True)
        unseen(source)

    def before_pull(name: str) -> None:
        source.unlink()
        unseen(homes[name] / "model.bin")

    for verb, paths, reset in (
        ("push", (source, "model.bin"), before_push),
        ("pull", ("model.bin", source), before_pull),
    ):
        works = {name: lambda arguments=(verb, name, *paths): lab.cli("devices", *arguments) for name in homes}
        agent, ssh = (GIB / cost.seconds for cost in compare(works, reset).values())
        yield Row(f"{verb.title()} 1 GiB through an agent", agent, "haul over SSH", ssh, "B/s")

    for number in range(1, AGENTS):
        _enroll(lab, f"agent-{number}")
    fleet = ",".join(f"agent-{number}" for number in range(AGENTS))

    def by_rest(devices: str) -> None:
        assert lab.haul.post("/api/fleet/exec", devices=devices, command="true")["state"] == "succeeded"

    def by_cli(devices: str) -> None:
        lab.haul.run("devices", "exec", devices, "--", "true")

    for door, work in (("`haul devices exec`", by_cli), ("A REST call", by_rest)):
        works = {"many": lambda work=work: work(fleet), "one": lambda work=work: work("agent-0")}
        # The daemon tidies up after it has answered, which must not count against the next contender.
        costs = compare(works, lambda _: time.sleep(0.5), rounds=9)
        yield Row(f"{door} on {AGENTS} agents", costs["many"].seconds, "on one", costs["one"].seconds)
