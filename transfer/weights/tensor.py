"""What the readers of each weights format share."""

import os
from typing import BinaryIO, NamedTuple

from transfer.base.units import KIB

MAX_TENSORS = 200_000
MIN_TENSOR = KIB  # a smaller one is not worth lining up


class Tensor(NamedTuple):
    """Where one tensor's numbers lie in its file."""

    name: str
    offset: int
    length: int


class Malformed(ValueError):
    """A header that breaks its format's rules, or passes a limit."""


class HeaderReader:
    """Walks through a file, and refuses to pass its end or to take more than `max_reads` reads."""

    def __init__(self, file: BinaryIO, max_reads: int) -> None:
        self._file = file
        self._reads_left = max_reads
        self.size = file.seek(0, os.SEEK_END)
        self.position = file.seek(0)

    def read(self, count: int) -> bytes:
        self._reads_left -= 1
        data = self._file.read(count)
        if len(data) < count or self._reads_left < 0:
            raise Malformed("the header is cut short, or too long")
        self.position += count
        return data

    def number(self, size: int) -> int:
        return int.from_bytes(self.read(size), "little")

    def name(self, length: int) -> str:
        if length > KIB:
            raise Malformed("a name is too long")
        return self.read(length).decode(errors="replace")

    def skip(self, count: int) -> None:
        if self.position + count > self.size:
            raise Malformed("a part reaches past the end of the file")
        self.position = self._file.seek(self.position + count)
