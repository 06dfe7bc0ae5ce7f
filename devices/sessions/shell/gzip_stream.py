"""Compression for a device that has only `zcat`. It is used where the link is slower than the device's inflating."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence

from zlib_ng import zlib_ng

from transfer.base.units import KIB, MIB

TRIAL = 4 * MIB  # what is sent raw to measure a link
_SLOW = 16 * MIB  # bytes a second: Fast Ethernet and most Wi-Fi are below it, and USB 2 is above
_MEASURED_FOR = 600  # seconds
_SMALLEST = 64 * KIB
_SAMPLES, _SAMPLE = 16, 16 * KIB
_WORTHWHILE = 0.9
_LEVEL = 2  # level 1 has fixed codes, which gain nothing on weights
_GZIP = 31  # zlib's way to ask for that format


class LinkGauge:
    """What one session knows of its link's speed."""

    def __init__(self) -> None:
        self._reading: tuple[float, bool] | None = None  # when it was taken, and whether the link was slow

    def note(self, size: int, seconds: float) -> None:
        """So many raw bytes took so long to arrive."""
        if size >= TRIAL:
            self._reading = time.monotonic(), size < seconds * _SLOW

    def is_slow(self, limit_rate: int | None) -> bool | None:
        """None if that is not known."""
        if limit_rate and limit_rate < _SLOW:
            return True
        return self._reading[1] if self._reading and time.monotonic() - self._reading[0] < _MEASURED_FOR else None


def shrinks(files: Sequence[tuple[str, int]]) -> bool:
    """Whether these paths, each with its size, are worth compressing. It samples them at even steps."""
    total = sum(size for _, size in files)
    if total < _SMALLEST:
        return False
    step, place, sample = max(total // _SAMPLES, _SAMPLE), 0, bytearray()
    for path, size in files:
        if place < size:
            with open(path, "rb", buffering=0) as file:
                for offset in range(place, size, step):
                    sample += os.pread(file.fileno(), _SAMPLE, offset)
        place = (place - size) % step if place < size else place - size
    return len(zlib_ng.compress(sample, _LEVEL)) < len(sample) * _WORTHWHILE


def gzipped(blocks: Iterable[bytes]) -> Iterator[bytes]:
    coder = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, _GZIP)
    yield from filter(None, map(coder.compress, blocks))
    yield coder.flush()
