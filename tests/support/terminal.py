"""Runs the haul command on a real terminal."""

import fcntl
import os
import select
import termios


class Terminal:
    def __init__(self, haul, *arguments):
        self._fd, theirs = os.openpty()
        self.resize(24, 100)
        self.screen = ""
        self.process = haul.spawn(
            *arguments,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._fd, (rows, columns))

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def expect(self, text):
        while text not in self.screen:
            assert self._read(), f"{text!r} never came:\n{self.screen}"

    def wait(self):
        while self._read():
            pass
        return self.process.wait(5)

    def _read(self):
        try:
            data = os.read(self._fd, 65536) if select.select([self._fd], [], [], 60)[0] else b""
        except OSError:  # how a terminal reports its end
            return False
        self.screen += data.decode(errors="replace")
        return bool(data)
