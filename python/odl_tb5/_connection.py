"""Listeners and connections."""

from __future__ import annotations

import contextlib
import errno
import threading
import time
from typing import TYPE_CHECKING

from odl_tb5._buffer import Buffer, Memory
from odl_tb5._core import ENDED, PAUSED, Handle, Report, library

if TYPE_CHECKING:
    from typing_extensions import Self

_LONGEST_TIMEOUT = 1e9  # seconds; it fits in 63 bits of nanoseconds


class _Deadline:
    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout > 0:
            raise ValueError(f"a timeout is a positive number of seconds or None, not {timeout}")
        self._end = None if timeout is None else time.monotonic() + min(timeout, _LONGEST_TIMEOUT)

    def left(self) -> int:
        """Return the nanoseconds that are left, or -1 for no limit."""
        return -1 if self._end is None else max(0, int((self._end - time.monotonic()) * 1e9))


class Connection:
    """One end of a reliable stream of bytes, from dial or Listener.accept.

    One thread may send while another receives. A call that ends in the middle of its buffer, by a
    timeout or an exception from a signal handler, closes the connection.
    """

    peer: str
    """The other end's address."""
    timeout: float | None
    """The seconds that one send or receive may take before it raises TimeoutError, or None."""

    def __init__(self, handle: Handle, peer: str, timeout: float | None) -> None:
        self._handle = handle
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        self.peer = peer
        self.timeout = timeout

    def send(self, buffer: Buffer) -> None:
        """Send all the bytes of a buffer, which may be changed again once this returns."""
        with self._sending, Memory(buffer, writable=False) as (address, length):
            self._move(True, address, length)

    def receive_into(self, buffer: Buffer) -> None:
        """Fill the whole of a writable buffer. Raise EOFError if the peer closes first."""
        with self._receiving, Memory(buffer, writable=True) as (address, length):
            self._move(False, address, length)

    def receive(self, length: int) -> bytearray:
        """Return exactly that many bytes. Raise EOFError if the peer closes first."""
        buffer = bytearray(length)
        self.receive_into(buffer)
        return buffer

    def _move(self, sending: bool, address: int | None, length: int) -> None:
        move, number = self._handle.core.odl_python_move, self._handle.number
        deadline, report, result = _Deadline(self.timeout), Report(), PAUSED
        try:
            while result == PAUSED:
                result = move(number, sending, address, length, deadline.left(), report)
        except BaseException:
            # The core may still be using the buffer. A call with no time left takes it back.
            if report.value < length:
                move(number, sending, address, length, 0, report)
            self._give_up(report.value)
            raise
        if result == ENDED:
            raise EOFError(f"{self.peer} closed the connection after {report.value} of {length} bytes")
        if result == -errno.ETIMEDOUT:
            self._give_up(report.value)
        report.check(result)

    def _give_up(self, moved: int) -> None:
        """Close a stream in which the program no longer knows its place."""
        if moved:
            with contextlib.suppress(OSError):
                self.close()

    def close(self) -> None:
        """Close the connection, and end the calls that wait on it.

        Raise TimeoutError if what was sent has not reached the peer's process after two seconds.
        """
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _take(source: Handle, deadline: _Deadline) -> tuple[Handle, str]:
    report, result = Report(), PAUSED
    while result == PAUSED:
        result = source.core.odl_python_take(source.number, deadline.left(), report)
    report.check(result)
    return Handle(source.core, report.value), report.text.decode(errors="replace")


class Listener:
    """A port of this host, from listen."""

    address: str
    """The address that peers dial, with the number that port 0 was given."""

    def __init__(self, handle: Handle, address: str) -> None:
        self._handle = handle
        self.address = address

    def accept(self, timeout: float | None = None) -> Connection:
        """Return the next connection, which has no timeout. Raise TimeoutError if none comes."""
        return Connection(*_take(self._handle, _Deadline(timeout)), timeout=None)

    def close(self) -> None:
        """Stop listening. Connections that have been accepted go on."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _encode(address: str) -> bytes:
    if not isinstance(address, str):
        raise TypeError(f'an address is a string such as "left:7000", not {address!r}')
    if "\0" in address:
        raise ValueError(f"the address {address!r} has a null character")
    return address.encode()


def listen(address: str) -> Listener:
    """Listen on ":PORT", or on "localhost:PORT" to refuse other hosts. Port 0 takes a free one."""
    core, report = library(), Report()
    report.check(core.odl_python_listen(_encode(address), report))
    return Listener(Handle(core, report.value), report.text.decode(errors="replace"))


def dial(address: str, timeout: float | None = None) -> Connection:
    """Connect to "HOST:PORT". The timeout is for connecting, and becomes the connection's."""
    core, report, deadline = library(), Report(), _Deadline(timeout)
    report.check(core.odl_python_dial(_encode(address), report))
    dialing = Handle(core, report.value)
    try:
        return Connection(*_take(dialing, deadline), timeout=timeout)
    finally:
        dialing.release()
