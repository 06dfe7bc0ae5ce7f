"""Starts the helper at the far end of a pipe, past whatever the login prints first."""

import os
import secrets
import select
import time

from devices.bundle import helper_bundle, start_script
from devices.links.pipe import Pipe
from transfer.portable.cancel import Cancel
from transfer.portable.errors import Unreachable
from transfer.portable.units import KIB

_KEPT_OUTPUT = 2 * KIB


def timed_out(seconds: float) -> Unreachable:
    return Unreachable(
        "connect_timeout", f"no answer within {seconds:g} s", "Check that it is on, and that the network reaches it."
    )


def start_helper(
    pipe: Pipe, stall_seconds: float, timeout: float, cancel: Cancel, pythons: tuple[str, ...] = ()
) -> bool:
    """Returns False if the device has no usable Python."""
    marker = f"haul-{secrets.token_hex(8)}"
    return _converse(pipe, marker, start_script(marker, stall_seconds, pythons), timeout, cancel)


def await_shell(pipe: Pipe, script: str, reader: str, timeout: float, cancel: Cancel) -> None:
    """Runs `script`, and returns once the command `reader` has the rest of the input to itself."""
    marker = f"haul-{secrets.token_hex(8)}"
    _converse(pipe, marker, f"{script}echo; echo {marker} ready; {reader}\n".encode(), timeout, cancel)


def _converse(pipe: Pipe, marker: str, unsent: bytes, timeout: float, cancel: Cancel) -> bool:
    heard, deadline = b"", time.monotonic() + timeout
    while True:
        cancel.check()
        if time.monotonic() > deadline:
            raise timed_out(timeout)
        poll = select.poll()
        poll.register(pipe.read_fd, select.POLLIN)
        if unsent:
            poll.register(pipe.write_fd, select.POLLOUT)
        ready = dict(poll.poll(100))
        if pipe.read_fd in ready:
            # Nothing follows the last marker until a request is made, or a heartbeat is due.
            data = os.read(pipe.read_fd, 64 * KIB)
            if not data:
                raise pipe.failure(heard.decode(errors="replace").strip())
            heard = (heard + data)[-_KEPT_OUTPUT:]
        if pipe.write_fd in ready:
            try:
                unsent = unsent[os.write(pipe.write_fd, unsent[: select.PIPE_BUF]) :]
            except (BrokenPipeError, ConnectionResetError):
                unsent = b""
        if f"\n{marker} ready\n".encode() in heard:
            return True
        if f"\n{marker} no-python\n".encode() in heard:
            return False
        if f"\n{marker} send\n".encode() in heard:
            unsent, heard = helper_bundle(), b""
