"""Writes a small file whole or not at all. The CLI imports this, so it stays light."""

import os
from contextlib import suppress

from transfer.portable.errors import attempting


def write_private(path: str, data: bytes, mode: int = 0o600) -> None:
    """A link is written through, as people keep their settings in other folders."""
    path = os.path.realpath(path)
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    with attempting(f"write {path}"):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(file.fileno(), mode)
                os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
