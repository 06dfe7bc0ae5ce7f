"""`haul devices forward` on every kind of link."""

import queue
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.support.boards import LINKS
from tests.support.files import MIB, noise
from tests.support.ports import Forward, Server, echo, read_all
from tests.support.programs import wait_until

ECHO, ANSWER_AT_END, SPEAK_FIRST, FLOOD, CLOSED = range(5)


class Rig(ExitStack):
    """A board, with one forward to a server of each kind."""

    def __init__(self, haul, link, folder):
        super().__init__()
        self.board = self.enter_context(LINKS[link](haul, folder))
        self.heard = queue.Queue()
        kinds = (echo, lambda peer: peer.sendall(read_all(peer)[::-1]), self._speak_first, self._flood)
        on_board = self.board.phone.network.within if self.board.phone else lambda make: make()
        ports = [self.enter_context(closing(on_board(partial(Server, serve)))).port for serve in kinds]
        closed = self.enter_context(on_board(socket.socket))
        closed.bind(("127.0.0.1", 0))
        self.echo_port, self.closed_port = ports[ECHO], closed.getsockname()[1]
        self.forward = self.enter_context(closing(Forward(haul, self.board.name, *ports, self.closed_port)))

    def _speak_first(self, peer):
        peer.sendall(b"that is all")
        peer.shutdown(socket.SHUT_WR)
        self.heard.put(read_all(peer))

    def _flood(self, peer):
        """Sends until it is held back, says how much that was, and then sends as much again."""
        sent, block = 0, bytes(MIB)
        peer.settimeout(0.5)
        with pytest.raises(TimeoutError):
            while sent < 512 * MIB:
                sent += peer.send(block)
        self.heard.put(sent)
        peer.settimeout(None)
        peer.sendall(bytes(sent))


@pytest.fixture(scope="module", params=LINKS)
def rig(request, haul, tmp_path_factory):
    with Rig(haul, request.param, tmp_path_factory.mktemp("forward") / "board") as made:
        yield made


def test_many_connections_at_once_each_get_their_own_bytes(rig):
    assert "forward" not in rig.board.lacks
    with ExitStack() as stack:
        connections = [stack.enter_context(rig.forward.connect(ECHO)) for _ in range(20)]

        def is_echoed(connection):
            connection.sendall(data := noise(50_000))
            connection.shutdown(socket.SHUT_WR)
            return read_all(connection) == data

        with ThreadPoolExecutor(len(connections)) as threads:
            assert all(threads.map(is_echoed, connections))


def test_either_end_can_finish_sending_and_still_receive(rig):
    data = noise(3 * MIB)
    with rig.forward.connect(ANSWER_AT_END) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert read_all(connection) == data[::-1]

    with rig.forward.connect(SPEAK_FIRST) as connection:
        assert read_all(connection) == b"that is all"
        if rig.board.phone:  # toybox's nc ends once the server has finished sending
            data = b""
        connection.sendall(data)
    assert rig.heard.get(timeout=30) == data


def test_a_reader_that_falls_behind_holds_back_its_own_server_only_and_loses_nothing(rig):
    with rig.forward.connect(FLOOD) as stalled:
        under_way = rig.heard.get(timeout=30)
        assert under_way < 64 * MIB
        assert rig.forward.echoes() and rig.board.exec("echo free")["stdout"] == "free\n"
        assert len(read_all(stalled)) == 2 * under_way


def test_a_port_on_which_nothing_listens_is_named(rig):
    with pytest.raises(ConnectionResetError), rig.forward.connect(CLOSED) as connection:
        connection.recv(1)
    wait_until(lambda: f"nothing listens on port {rig.closed_port} of {rig.board.name}" in rig.forward.said)

    refusal = rig.board.haul.request("POST", f"{rig.board.route}/forward", {"target": rig.closed_port})
    assert refusal.error["code"] == "port_closed"


def test_a_tool_gets_one_answer_and_the_command_for_a_person(rig):
    answer = rig.board.haul.post(f"{rig.board.route}/forward", target=f"127.0.0.1:{rig.echo_port}", text="é" * 9000)

    assert (answer["data"], answer["truncated"], answer["closed"]) == ("é" * 8192, True, False)
    assert answer["command"] == f"haul devices forward {rig.board.name} {rig.echo_port}:127.0.0.1:{rig.echo_port}"


def test_a_lost_link_resets_its_connections_and_the_next_ones_work(rig):
    with rig.forward.connect(ECHO) as connection:
        connection.sendall(b"x")
        assert connection.recv(1) == b"x"
        if rig.board.proxy:
            rig.board.proxy.cut()
        else:
            rig.board.job("exec", command="kill -KILL $PPID")
        with pytest.raises(ConnectionResetError):
            connection.recv(1)

    wait_until(rig.forward.echoes)
