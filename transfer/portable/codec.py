"""Compression of one block, with zlib alone: deflate for code and text, byte planes for weights.

In floating-point weights only the byte with the exponent is predictable. Split into
planes, that byte shrinks to a third under Huffman coding and the others go as they are.
"""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

from transfer.base.units import KIB
from transfer.portable.disk import Bytes

_SAMPLE_PIECE = 4 * KIB
_SAMPLE_PIECES = 4
_WORTHWHILE = 0.93
_PLANES = 4  # serves 16-bit and 32-bit numbers alike, at any alignment
_LENGTH = struct.Struct("<I")


class Coding(NamedTuple):
    """How a block is compressed. With neither field set, it is not."""

    deflate: bool = False
    planes: int = 0  # a bit for each plane that is Huffman-coded

    def to_byte(self) -> int:
        return self.planes << 1 | self.deflate

    @classmethod
    def from_byte(cls, value: int) -> Coding:
        if value >> (1 + _PLANES) or (value & 1 and value > 1):  # too many planes, or planes with deflate
            raise ValueError(f"unknown coding {value}")
        return cls(bool(value & 1), value >> 1)


RAW = Coding()


def _deflate(data: Bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    coder = zlib.compressobj(1, zlib.DEFLATED, -15, 9, strategy)
    return coder.compress(data) + coder.flush()


def _inflate(data: Bytes, size: int) -> bytes:
    try:
        plain = zlib.decompressobj(-15).decompress(data, size + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from error
    if len(plain) != size:
        raise ValueError("a block has the wrong length")
    return plain


def choose(block: bytes) -> Coding:
    """The coding under which a sample of the block comes out smallest."""
    step = max(len(block) // _SAMPLE_PIECES // _PLANES * _PLANES, _SAMPLE_PIECE)
    sample = b"".join(block[start : start + _SAMPLE_PIECE] for start in range(0, len(block), step))
    planes = planes_size = 0
    for number in range(_PLANES):
        plane = sample[number::_PLANES]
        size = len(_deflate(plane, zlib.Z_HUFFMAN_ONLY))
        if size < len(plane) * _WORTHWHILE:
            planes |= 1 << number
        else:
            size = len(plane)
        planes_size += size
    deflate_size = len(_deflate(sample))
    if min(planes_size, deflate_size) >= len(sample) * _WORTHWHILE:
        return RAW
    # Text shrinks in every plane, and a short sample understates what deflate finds in the whole block.
    margin = 1.25 if planes == (1 << _PLANES) - 1 else 1
    return Coding(planes=planes) if planes_size * margin < deflate_size else Coding(deflate=True)


def encode(block: bytes, coding: Coding) -> bytes:
    if coding.deflate:
        return _deflate(block)
    if not coding.planes:
        return block
    parts = []
    for number in range(_PLANES):
        plane = block[number::_PLANES]
        if coding.planes >> number & 1:
            plane = _deflate(plane, zlib.Z_HUFFMAN_ONLY)
        parts += [_LENGTH.pack(len(plane)), plane]
    return b"".join(parts)


def decode(data: memoryview, coding: Coding, size: int) -> Bytes:
    """Gives exactly `size` bytes, or raises ValueError."""
    if coding.deflate:
        return _inflate(data, size)
    if not coding.planes:
        if len(data) != size:
            raise ValueError("a block has the wrong length")
        return data
    block = bytearray(size)
    for number in range(_PLANES):
        end = _LENGTH.size + int.from_bytes(data[: _LENGTH.size], "little")
        coded, data = data[_LENGTH.size : end], data[end:]
        length = len(range(number, size, _PLANES))
        plane = _inflate(coded, length) if coding.planes >> number & 1 else coded
        if len(plane) != length:
            raise ValueError("a plane has the wrong length")
        block[number::_PLANES] = plane
    return block
