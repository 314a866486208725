"""Arrays as the bridge stores them: metadata in JSON, and bytes in C order."""

from __future__ import annotations

import ast
import json
import math
import struct
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

# OdinLink's client compresses long values. A header leads, and then the sizes of each LZ4 block.
_PACKED_HEADER = struct.Struct("<IHHQQII")
_PACKED_KIND = (0x4F444C43, 1, 4)  # magic, version, algorithm
_BLOCK_SIZES = struct.Struct("<II")


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Return a view of a contiguous array's bytes."""
    return array.reshape(-1).view(np.uint8) if array.nbytes else np.empty(0, np.uint8)


def describe(array: NDArray[Any]) -> bytes:
    """Return an array's metadata."""
    if array.dtype.hasobject:
        raise TypeError("an array of Python objects cannot be stored")
    metadata = {"kind": "numpy", "dtype": str(array.dtype), "shape": array.shape}
    if array.dtype.names is not None:
        # A client that does not know "fields" gets the records as raw bytes.
        metadata.update(dtype=f"V{array.itemsize}", fields=repr(npy.dtype_to_descr(array.dtype)))
    return json.dumps(metadata).encode()


def restore(metadata: bytes, data: NDArray[np.uint8]) -> NDArray[Any]:
    """Return the array that a stored value holds. It shares data's memory unless that is packed."""
    try:
        parsed = json.loads(metadata)
        dtype, shape = _dtype_of(parsed), tuple(int(length) for length in parsed["shape"])
    except (KeyError, TypeError, ValueError, SyntaxError, AttributeError) as error:
        raise ValueError(f"the metadata describes no array: {metadata[:200]!r}") from error
    if dtype.hasobject:
        raise ValueError("the metadata describes Python objects, which bytes cannot hold")
    size = math.prod(shape) * dtype.itemsize
    if parsed.get("odlc"):
        data = _unpack(data, size)
    if len(data) != size:
        raise ValueError(f"the value has {len(data)} bytes, and {dtype} {shape} needs {size}")
    return np.ndarray(shape, dtype, buffer=data.data)


def _dtype_of(metadata: dict[str, Any]) -> np.dtype[Any]:
    if "fields" in metadata:
        return npy.descr_to_dtype(ast.literal_eval(metadata["fields"]))
    name: str = metadata["dtype"]
    return np.dtype("uint16" if name == "torch.bfloat16" else name.removeprefix("torch."))


def _unpack(packed: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    try:
        from lz4 import block  # type: ignore[import-untyped]
    except ImportError as error:
        raise ImportError("the value is compressed: install Python's lz4 package") from error
    source = packed.data
    try:
        *kind, unpacked_size, _, blocks, _ = _PACKED_HEADER.unpack_from(source)
        if tuple(kind) != _PACKED_KIND or unpacked_size != size:
            raise ValueError(f"it is not {size} bytes in LZ4 blocks")
        data, filled = np.empty(size, np.uint8), 0
        start = _PACKED_HEADER.size + blocks * _BLOCK_SIZES.size
        for full, short in _BLOCK_SIZES.iter_unpack(source[_PACKED_HEADER.size : start]):
            room = min(full, size - filled)
            data.data[filled : filled + full] = block.decompress(source[start : start + short], room)
            filled, start = filled + full, start + short
    except (struct.error, block.LZ4BlockError, ValueError) as error:
        raise ValueError(f"the compressed value is damaged: {error}") from error
    return data[:filled]
