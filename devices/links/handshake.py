"""Starts the helper at the far end of a pipe, past whatever the login prints first."""

import os
import secrets
import select
import time

from devices.links.pipe import Pipe
from devices.sessions.bundle import helper_bundle, start_script
from transfer.base.cancel import Cancel
from transfer.base.errors import Unreachable
from transfer.base.units import KIB

HELPER_FAILED = "helper_failed"
_KEPT_OUTPUT = 2 * KIB
_QUOTED = 500


def helper_failed(cause: str) -> Unreachable:
    hint = "Check that python3 works on the device, and that its link holds."
    return Unreachable(HELPER_FAILED, f"the helper did not start: {cause[-_QUOTED:]}", hint)


def start_helper(
    pipe: Pipe, stall_seconds: float, timeout: float, cancel: Cancel, pythons: tuple[str, ...] = ()
) -> bool:
    """Returns False if the device has no usable Python. Raises `helper_failed` if only its shell ran."""
    marker = f"haul-{secrets.token_hex(8)}"
    return _converse(pipe, marker, start_script(marker, stall_seconds, pythons), timeout, cancel)


def await_shell(pipe: Pipe, script: str, reader: str, timeout: float, cancel: Cancel) -> None:
    """Runs `script`, and returns once the command `reader` has the rest of the input to itself."""
    marker = f"haul-{secrets.token_hex(8)}"
    _converse(pipe, marker, f"{script}echo; echo {marker} ready; {reader}\n".encode(), timeout, cancel)


def _converse(pipe: Pipe, marker: str, unsent: bytes, timeout: float, cancel: Cancel) -> bool:
    heard, begun, deadline = b"", False, time.monotonic() + timeout
    while True:
        cancel.check()
        if time.monotonic() > deadline:
            raise helper_failed(f"no answer within {timeout:g} s") if begun else pipe.silence(timeout)
        poll = select.poll()
        poll.register(pipe.read_fd, select.POLLIN)
        if unsent:
            poll.register(pipe.write_fd, select.POLLOUT)
        ready = dict(poll.poll(100))
        if pipe.read_fd in ready:
            # Nothing follows the last marker until a request is made, or a heartbeat is due.
            data = os.read(pipe.read_fd, 64 * KIB)
            if not data:
                printed = heard.decode(errors="replace").strip()
                raise helper_failed(pipe.error_output() or printed or "it ended") if begun else pipe.failure(printed)
            _, beginning, heard = (heard + data).rpartition(f"\n{marker} begun\n".encode())
            heard, begun = heard[-_KEPT_OUTPUT:], begun or bool(beginning)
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
