"""Tells weights from other files, and finds their tensors."""

import os
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import BinaryIO

from transfer.base.units import MIB
from transfer.weights import gguf, onnx, safetensors
from transfer.weights.tensor import MAX_TENSORS, MIN_TENSOR, Tensor

MIN_WEIGHTS = MIB
# These hold numbers too, under no header that is read here. Such a file counts as one tensor.
_PLAIN_ENDINGS = (".onnx_data", ".onnx.data", ".pt", ".pth", ".ckpt", ".npy", ".tflite", "model.bin")

Reader = Callable[[BinaryIO], Iterator[Tensor]]


def _one_tensor(file: BinaryIO) -> Iterator[Tensor]:
    yield Tensor("", 0, file.seek(0, os.SEEK_END))


def _reader_for(file: BinaryIO, name: str) -> Reader | None:
    file.seek(0)
    start = file.read(9)
    if start.startswith(gguf.MAGIC):
        return gguf.tensors
    if name.endswith(_PLAIN_ENDINGS):
        return _one_tensor
    if start.endswith(b"\0\0\0\0{"):
        return safetensors.tensors
    return onnx.tensors if start.startswith(onnx.MAGIC) else None


def is_weights(file: BinaryIO, name: str) -> bool:
    """Judges by the name and the first bytes alone."""
    return _reader_for(file, name) is not None


def read_layout(file: BinaryIO, name: str) -> list[Tensor]:
    """The tensors in order, apart from the tiny ones. Empty for any other file, and for one with a bad header."""
    reader = _reader_for(file, name)
    try:
        found = list(islice(reader(file), MAX_TENSORS + 1)) if reader else []
    except (ValueError, RecursionError):
        return []
    tensors = sorted((tensor for tensor in found if tensor.length >= MIN_TENSOR), key=lambda tensor: tensor.offset)
    file_end = Tensor("", file.seek(0, os.SEEK_END), 0)
    overlap = any(one.offset + one.length > following.offset for one, following in pairwise([*tensors, file_end]))
    return [] if overlap or len(found) > MAX_TENSORS else tensors
