"""Holds a stream of bytes to a rate."""

import time
from collections.abc import Iterable, Iterator

from transfer.base.cancel import Cancel


def paced(blocks: Iterable[bytes], rate: int | None, cancel: Cancel) -> Iterator[bytes]:
    if not rate:
        yield from blocks
        return
    step, due = max(rate // 16, 1), time.monotonic()
    for block in blocks:
        for start in range(0, len(block), step):
            piece, now = block[start : start + step], time.monotonic()
            due = max(due, now - 0.1) + len(piece) / rate
            cancel.sleep(max(due - now, 0))
            yield piece
