"""Replacing a program of a BusyBox device with a script that misbehaves."""

from tests.support.files import write
from tests.support.programs import program


def stand_in(programs, name, script):
    """`programs` is the folder on the device's PATH. The script finds the real program as `real`."""
    (programs / name).unlink()
    write(programs / name, f'#!/bin/sh\nreal() {{ {program("busybox")} {name} "$@"; }}\n{script}\n').chmod(0o755)
