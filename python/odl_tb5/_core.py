"""Loads libodl_tb5.so and calls it. ctypes lets go of the interpreter's lock for each call."""

from __future__ import annotations

import ctypes
import errno
import functools
import os
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_uint64, c_void_p
from pathlib import Path

PAUSED = -errno.EAGAIN
ENDED = -errno.ENODATA


class Report(ctypes.Structure):
    """struct odl_python_report."""

    _fields_ = (("value", c_uint64), ("text", ctypes.c_char * 504))
    value: int
    text: bytes

    def check(self, result: int) -> None:
        """Raise the subclass of OSError that a call's result stands for."""
        if result < 0:
            raise OSError(-result, self.text.decode(errors="replace") or os.strerror(-result))


_PARAMETERS: dict[str, list[type]] = {
    "listen": [c_char_p],
    "dial": [c_char_p],
    "take": [c_uint64, c_int64],
    "move": [c_uint64, c_bool, c_void_p, c_uint64, c_int64],
    "close": [c_uint64, c_bool],
}


@functools.cache
def library() -> ctypes.CDLL:
    """Return this process's core. It reads the ODL_* settings as it is loaded."""
    # The package is lib/odl/python/odl_tb5 of the prefix.
    path = Path(__file__).resolve().parent.joinpath("../../../libodl_tb5.so").resolve()
    first = ctypes.CDLL(str(path))
    first.odl_core_for_process.argtypes = [c_void_p]
    first.odl_core_for_process.restype = c_void_p
    # A forked child gets a copy of its own.
    own = first.odl_core_for_process(first._handle)
    if not own:
        raise OSError(errno.ENOTRECOVERABLE, f"cannot load {path} again in a forked child")
    core = ctypes.CDLL(str(path))
    core._handle = own
    for name, parameters in _PARAMETERS.items():
        getattr(core, f"odl_python_{name}").argtypes = [*parameters, POINTER(Report)]
    return core


os.register_at_fork(after_in_child=library.cache_clear)


class Handle:
    """An object of the core's. It is closed at the latest when it is collected, or at exit."""

    def __init__(self, core: ctypes.CDLL, number: int) -> None:
        self.core = core
        self.number = number
        self._owner = os.getpid()
        self.release = weakref.finalize(self, _release, core, number, self._owner)

    def close(self) -> None:
        """Close the object. In a forked child it is the parent's, and is left alone."""
        if self._owner == os.getpid() and self.release.alive:
            report = Report()
            report.check(self.core.odl_python_close(self.number, False, report))


def _release(core: ctypes.CDLL, number: int, owner: int) -> None:
    if owner == os.getpid():
        report = Report()
        report.check(core.odl_python_close(number, True, report))
