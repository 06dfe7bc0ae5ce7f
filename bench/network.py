"""Hosts in network namespaces on one switch, which the benchmark's own namespace reaches through a slow uplink."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import program, wait_until

NETWORK = "10.77.0.0/24"


class Host(NamedTuple):
    """`inside` goes before a command that is to run there."""

    address: str
    inside: list[str]


def _run(inside: list[str], name: str, *commands: str) -> None:
    for command in commands:
        subprocess.run([*inside, program(name), *command.split()], check=True)


class Switch(ExitStack):
    """Only what leaves the workstation is limited, to a rate such as `100mbit`."""

    def __init__(self, uplink_rate: str) -> None:
        super().__init__()
        self._hosts = 0
        self._pid, self._inside = self._new_namespace()
        _run(self._inside, "ip", "link add switch type bridge", "link set switch up")
        self._plug_in([])
        _run([], "tc", f"qdisc add dev wire root tbf rate {uplink_rate} burst 256kb latency 50ms")
        self.callback(_run, [], "ip", "link del wire")

    def new_host(self) -> Host:
        _, inside = self._new_namespace()
        _run(inside, "ip", "link set lo up")
        return Host(self._plug_in(inside), inside)

    @property
    def bytes_out(self) -> int:
        """What has left the workstation, with all headers."""
        return int(Path("/proc/self/net/dev").read_text().partition("wire:")[2].split()[8])

    def _new_namespace(self) -> tuple[int, list[str]]:
        holder = self.enter_context(subprocess.Popen([program("unshare"), "--net", "cat"], stdin=subprocess.PIPE))
        wait_until(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
        return holder.pid, [program("nsenter"), f"--target={holder.pid}", "--net", "--preserve-credentials"]

    def _plug_in(self, inside: list[str]) -> str:
        self._hosts += 1
        port, address = f"port{self._hosts}", NETWORK.replace("0/24", str(self._hosts))
        cable = f"link add wire type veth peer name {port} netns {self._pid}"
        _run(inside, "ip", cable, f"address add {address}/24 dev wire", "link set wire up")
        _run(self._inside, "ip", f"link set {port} master switch up")
        return address
