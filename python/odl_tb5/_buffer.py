"""Finds the memory of any object that has the buffer protocol, without copying it."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char, c_int, c_ssize_t, c_void_p, py_object
from typing import Any

# NumPy's arrays do not match collections.abc.Buffer before Python 3.12.
Buffer = Any

_WRITABLE, _STRIDES = 0x1, 0x18


class _View(ctypes.Structure):
    """Py_buffer. memoryview would do, but gives no address, and refuses NumPy's dates."""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format_shape_strides_suboffsets_internal", c_void_p * 5),
    )


def _function(name: str, result: type | None, *parameters: type) -> Any:
    # Setting argtypes on ctypes.pythonapi's own functions would change them for every module.
    return ctypes.PYFUNCTYPE(result, POINTER(_View), *parameters)((name, ctypes.pythonapi))


_get = ctypes.PYFUNCTYPE(c_int, py_object, POINTER(_View), c_int)(("PyObject_GetBuffer", ctypes.pythonapi))
_release = _function("PyBuffer_Release", None)
_is_contiguous = _function("PyBuffer_IsContiguous", c_int, c_char)
_from_contiguous = _function("PyBuffer_FromContiguous", c_int, c_void_p, c_ssize_t, c_char)


class Memory:
    """An object's bytes, in C order. Within a with block the object cannot be resized or freed.

    The bytes of an object that is not contiguous are a copy, which is written back if the block
    ends without an exception.
    """

    def __init__(self, buffer: Buffer, *, writable: bool) -> None:
        if getattr(getattr(buffer, "dtype", None), "hasobject", False):
            raise TypeError("an array of Python objects holds only their addresses")
        self._buffer = buffer
        self._writable = writable
        self._view = _View()
        self._copy: bytes | ctypes.Array[c_char] | None = None

    def __enter__(self) -> tuple[int | None, int]:
        """Return the address and the length."""
        view = self._view
        _get(self._buffer, view, _STRIDES | (_WRITABLE if self._writable else 0))
        if _is_contiguous(view, b"C"):
            return view.buf, view.len
        try:
            self._copy = (c_char * view.len)() if self._writable else _gather(self._buffer)
        except BaseException:
            _release(view)
            raise
        return ctypes.cast(self._copy, c_void_p).value, view.len  # type: ignore[arg-type]

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if self._writable and self._copy is not None and kind is None:
                _from_contiguous(self._view, self._copy, self._view.len, b"C")
        finally:
            _release(self._view)


def _gather(buffer: Buffer) -> bytes:
    source = buffer if hasattr(buffer, "tobytes") else memoryview(buffer)
    return source.tobytes()
