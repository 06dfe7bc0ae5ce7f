"""An SSH ProxyCommand that can lose the reply to a command's start. Usage: relay.py WITNESS TRAP HOST

While the file TRAP holds a word, each reply is delayed. Once the guest has written that word to WITNESS, none arrives.
"""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_DELAY_SECONDS = 3


def _send(connection):
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            connection.sendall(data)
    os._exit(0)


def _is_sprung(witness, trap):
    with suppress(FileNotFoundError):
        word = trap.read_text()
        time.sleep(_DELAY_SECONDS)
        return word in witness.read_text().split()
    return False


def main(witness, trap, host):
    with suppress(OSError), socket.create_connection((host, 22), timeout=5) as connection:
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=_send, args=[connection], daemon=True).start()
        while data := connection.recv(1 << 16):
            if _is_sprung(witness, trap):
                while trap.exists():
                    time.sleep(0.1)
                return
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
