"""Servers on loopback that stand for a device's, and `haul devices forward` as a process."""

import json
import os
import select
import signal
import socket
import threading
from contextlib import suppress


class Server:
    """Calls `serve` with each connection, in a thread."""

    def __init__(self, serve, host="127.0.0.1"):
        self._listener = socket.create_server((host, 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[serve], daemon=True).start()

    def _accept(self, serve):
        def run(connection):
            with connection, suppress(OSError):
                serve(connection)

        with suppress(OSError):
            while True:
                threading.Thread(target=run, args=[self._listener.accept()[0]], daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


class Forward:
    """Each target is forwarded from a free port."""

    def __init__(self, haul, device, *targets, **options):
        self.process = haul.spawn("--json", "devices", "forward", device, *(f"0:{one}" for one in targets), **options)
        printed = b"".join(iter(self._line, b"}\n")) + b"}"
        self.ports = [one["local_port"] for one in json.loads(printed)["forwards"]]
        self._said = ""

    def _line(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line

    def connect(self, number=0):
        return socket.create_connection(("127.0.0.1", self.ports[number]), timeout=30)

    def echoes(self, data=b"hello", number=0):
        with suppress(ConnectionError), self.connect(number) as connection:
            connection.sendall(data)
            with connection.makefile("rb") as answer:
                return answer.read(len(data)) == data
        return False

    @property
    def said(self):
        """All of its stderr so far."""
        errors = self.process.stderr.fileno()
        while select.select([errors], [], [], 0)[0] and (data := os.read(errors, 1 << 16)):
            self._said += data.decode()
        return self._said

    def close(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        assert "Traceback" not in self.said, self.said
        self.process.communicate()
