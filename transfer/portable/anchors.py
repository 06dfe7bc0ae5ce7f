"""Content-defined chunks with the standard library alone, for an old file that the sender never saw.

A rolling hash is too slow in Python. Instead `bytes.translate` maps each byte to one
of 11 classes, and a chunk ends wherever `bytes.find` meets one fixed run of classes.
Unlike fixed blocks, these chunks line up again after an insertion.
"""

from __future__ import annotations

import hashlib
import struct
from typing import Iterable, Iterator

from transfer.base.units import GIB, KIB
from transfer.portable.catalog import OLD_FILE, Span

SIGNATURE_RECORD = struct.Struct("<I8s")  # a chunk's length, and the start of its SHA-256
MAX_CHUNKS = 1 << 18

_CLASSES = bytes(hashlib.sha256(bytes([value])).digest()[0] % 11 for value in range(256))
_ANCHOR = bytes([3, 7, 1, 9])


def chunks_of(blocks: Iterable[bytes], old_size: int) -> Iterator[tuple[int, bytes]]:
    """Larger files get longer chunks, so that a signature's size is bounded."""
    shortest = 8 * KIB * (1 + old_size // GIB)
    longest = shortest + 96 * KIB
    data = classes = b""
    for block in blocks:
        data, classes = data + block, classes + block.translate(_CLASSES)
        view, start = memoryview(data), 0
        while True:
            end = classes.find(_ANCHOR, start + shortest, start + longest)
            if end < 0:
                end = start + longest
                if end > len(data):
                    break
            yield end - start, hashlib.sha256(view[start:end]).digest()[:8]
            start = end
        data, classes = data[start:], classes[start:]
    if data:
        yield len(data), hashlib.sha256(data).digest()[:8]


def signature(blocks: Iterable[bytes], size: int) -> Iterator[bytes]:
    for length, digest in chunks_of(blocks, size):
        yield SIGNATURE_RECORD.pack(length, digest)


def match_signature(chunks: Iterable[tuple[int, bytes]], records: bytes) -> Iterator[Span]:
    """`chunks` are the new file's, cut as for the old file's size."""
    offsets: dict[bytes, int] = {}
    position = 0
    for length, digest in SIGNATURE_RECORD.iter_unpack(records):
        offsets.setdefault(digest, position)
        position += length
    for length, digest in chunks:
        offset = offsets.get(digest)
        yield Span(length) if offset is None else Span(length, OLD_FILE, offset)
