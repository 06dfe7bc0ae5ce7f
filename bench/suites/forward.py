"""A forwarded port beside `ssh -L`: bulk in each direction, round trips, and new connections."""

import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from bench.lab import GIB, MIB, Lab, compare
from bench.rows import Row
from tests.support.ports import Forward, Server, echo
from tests.support.programs import accepts, free_port, wait_until

_REPEATS = 500


def _pour(connection: socket.socket) -> None:
    block = bytes(MIB)
    for _ in range(GIB // MIB):
        connection.sendall(block)
    connection.shutdown(socket.SHUT_WR)


def _swallow(connection: socket.socket) -> int:
    buffer = bytearray(MIB)
    return sum(iter(lambda: connection.recv_into(buffer), 0))


def _serve(connection: socket.socket) -> None:
    """The first byte says what is wanted."""
    wish = connection.recv(1)
    if wish == b"d":
        _pour(connection)
    elif wish == b"u":
        connection.sendall(str(_swallow(connection)).encode())
    else:
        echo(connection)


def _ask(port: int, wish: bytes) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(wish)
    return connection


def _download(port: int) -> None:
    with _ask(port, b"d") as connection:
        assert _swallow(connection) == GIB


def _upload(port: int) -> None:
    with _ask(port, b"u") as connection:
        _pour(connection)
        assert int(connection.recv(20)) == GIB


def _round_trips(port: int, count: int = _REPEATS) -> None:
    with _ask(port, b"e") as connection:
        for _ in range(count):
            connection.sendall(b"x")
            assert connection.recv(1) == b"x"


def _connections(port: int) -> None:
    for _ in range(_REPEATS // 10):
        _round_trips(port, 1)


def _by_ssh(lab: Lab, server: Server, *flags: str) -> int:
    port = free_port()
    ssh = lab.enter_context(subprocess.Popen([*lab.ssh, *flags, "-NL", f"{port}:localhost:{server.port}", "board"]))
    lab.callback(ssh.terminate)
    wait_until(lambda: accepts(port))
    return port


def run(lab: Lab) -> Iterator[Row]:
    server = lab.enter_context(closing(Server(_serve)))
    ports = {
        "haul": lab.enter_context(closing(Forward(lab.haul, "board", server.port))).ports[0],
        "ssh -L": _by_ssh(lab, server),
        "ssh -L with haul's cipher": _by_ssh(lab, server, "-c", "aes128-gcm@openssh.com"),
    }

    def seconds_for(work: Callable[[int], None]) -> dict[str, float]:
        costs = compare({name: partial(work, port) for name, port in ports.items()})
        return {name: cost.seconds for name, cost in costs.items()}

    for direction, work in (("from", _download), ("to", _upload)):
        seconds = seconds_for(work)
        for peer in list(ports)[1:]:
            yield Row(
                f"A forwarded port, {direction} the device", GIB / seconds["haul"], peer, GIB / seconds[peer], "B/s"
            )
    for what, work, count in (("round trip", _round_trips, _REPEATS), ("new connection", _connections, _REPEATS // 10)):
        seconds = seconds_for(work)
        yield Row(f"A {what} through a forwarded port", seconds["haul"] / count, "ssh -L", seconds["ssh -L"] / count)
