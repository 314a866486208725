"""The client of `odl bridge`, which keeps arrays in another host's memory. It needs NumPy.

with Client("left") as store:
    store.put("weights", array)
    array = store.get("weights")
"""

from __future__ import annotations

import contextlib
import enum
import os
import socket
import struct
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from odl_tb5 import _tensor
from odl_tb5._buffer import Buffer
from odl_tb5._connection import Connection, dial

if TYPE_CHECKING:
    import builtins

    from typing_extensions import Self

__all__ = ["DEFAULT_PORT", "Client", "StoreFullError", "Usage"]

DEFAULT_PORT = 29800
_MAX_KEY = 256
_MAX_METADATA = 64 << 10

_T = TypeVar("_T")


class StoreFullError(RuntimeError):
    """The server's memory limit leaves no room for a value."""


class Usage(TypedDict):
    """What a store holds."""

    total_bytes: int
    num_keys: int


class _Operation(enum.IntEnum):
    PUT = 1
    GET = 2
    DELETE = 3
    LIST = 4
    STAT = 5


class _Status(enum.IntEnum):
    DONE = 0
    NOT_FOUND = 1
    FULL = 3


class _TCPConnection:
    """A socket with the methods of a Connection."""

    def __init__(self, host: str, port: int, timeout: float | None) -> None:
        self._socket = socket.create_connection((host, port), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, buffer: Buffer) -> None:
        self._socket.sendall(buffer)

    def receive_into(self, buffer: Buffer) -> None:
        rest = memoryview(buffer)
        while rest:
            count = self._socket.recv_into(rest)
            if count == 0:
                raise EOFError("the server closed the connection")
            rest = rest[count:]

    def close(self) -> None:
        self._socket.close()


class _Reply:
    """Reads the fields of a reply, after its status."""

    def __init__(self, connection: Connection | _TCPConnection) -> None:
        self.connection = connection
        self.status = self.number(1)
        if self.status not in list(_Status):
            raise RuntimeError(f"the server did not understand the request: status {self.status}")

    def _read(self, length: int) -> bytes:
        buffer = bytearray(length)
        self.connection.receive_into(buffer)
        return bytes(buffer)

    def number(self, size: int) -> int:
        return int.from_bytes(self._read(size), "big")

    def string(self, longest: int) -> bytes:
        length = self.number(4)
        if length > longest:
            raise RuntimeError(f"the server sent a field of {length} bytes: is it a bridge?")
        return self._read(length)


class Client:
    """A connection to a store, made on first use. Threads may share it, and take turns.

    The transport "tcp" also reaches OdinLink's server. The timeout is in seconds, for connecting
    and for each send and receive. If the connection has ended since its last use, a call
    connects again once.
    """

    def __init__(
        self,
        host: str,
        port: int = DEFAULT_PORT,
        timeout: float | None = 30.0,
        *,
        transport: Literal["odl", "tcp"] = "odl",
    ) -> None:
        self._transport = transport.strip().lower()
        if self._transport not in ("odl", "tcp"):
            raise ValueError(f'the transport is "odl" or "tcp", not {transport!r}')
        self._host, self._port, self._timeout = host.strip(), port, timeout
        self._lock = threading.Lock()
        self._connection: Connection | _TCPConnection | None = None
        self._owner = os.getpid()

    def put(self, key: str, value: ArrayLike) -> None:
        """Store an array. If that raises StoreFullError, the key keeps its last value."""
        array = np.asarray(value, order="C")
        metadata = _tensor.describe(array)
        if len(metadata) > _MAX_METADATA:
            raise ValueError(f"describing the array takes more than {_MAX_METADATA} bytes")
        head = _request(_Operation.PUT, key) + _string(metadata) + struct.pack(">Q", array.nbytes)
        if self._call([head, _tensor.bytes_of(array)], lambda reply: reply.status) != _Status.DONE:
            raise StoreFullError(f"the store has no room for the {array.nbytes} bytes of {key!r}")

    def get(self, key: str) -> NDArray[Any]:
        """Return a new array with a key's value, or raise KeyError."""

        def read(reply: _Reply) -> tuple[bytes, NDArray[np.uint8]] | None:
            if reply.status != _Status.DONE:
                return None
            metadata = reply.string(_MAX_METADATA)
            data = np.empty(reply.number(8), np.uint8)
            reply.connection.receive_into(data)
            return metadata, data

        found = self._call([_request(_Operation.GET, key)], read)
        if found is None:
            raise KeyError(key)
        return _tensor.restore(*found)

    def delete(self, key: str) -> bool:
        """Remove a key, and report whether it was there."""
        request = _request(_Operation.DELETE, key)
        return self._call([request], lambda reply: reply.status == _Status.DONE)

    def list(self) -> builtins.list[str]:
        """Return the keys."""
        return self._call(
            [_request(_Operation.LIST)],
            lambda reply: [reply.string(_MAX_KEY).decode() for _ in range(reply.number(4))],
        )

    def stat(self) -> Usage:
        """Return the number of keys, and the bytes of their arrays."""
        return self._call(
            [_request(_Operation.STAT)],
            lambda reply: Usage(total_bytes=reply.number(8), num_keys=reply.number(4)),
        )

    def close(self) -> None:
        """Close the connection. A later call makes a new one."""
        with self._lock:
            self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, parts: builtins.list[Buffer], read: Callable[[_Reply], _T]) -> _T:
        with self._lock:
            if self._owner != os.getpid():  # the connection is the parent's
                self._disconnect()
                self._owner = os.getpid()
            if self._connection is not None:
                with contextlib.suppress(ConnectionError, EOFError):
                    return self._exchange(self._connection, parts, read)
            self._connection = self._connect()
            return self._exchange(self._connection, parts, read)

    def _connect(self) -> Connection | _TCPConnection:
        if self._transport == "tcp":
            return _TCPConnection(self._host, self._port, self._timeout)
        host = f"[{self._host}]" if ":" in self._host else self._host
        return dial(f"{host}:{self._port}", self._timeout)

    def _exchange(
        self,
        connection: Connection | _TCPConnection,
        parts: builtins.list[Buffer],
        read: Callable[[_Reply], _T],
    ) -> _T:
        try:
            for part in parts:
                if len(part):
                    connection.send(part)
            return read(_Reply(connection))
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            # Whatever has not arrived belongs to a call that has failed.
            with contextlib.suppress(OSError):
                connection.close()


def _string(text: bytes) -> bytes:
    return struct.pack(">I", len(text)) + text


def _request(operation: _Operation, key: str = "") -> bytes:
    if not isinstance(key, str):
        raise TypeError(f"a key is a string, not {type(key).__name__}")
    encoded = key.encode()
    if len(encoded) > _MAX_KEY:
        raise ValueError(f"a key has at most {_MAX_KEY} bytes of UTF-8, not {len(encoded)}")
    return bytes([operation]) + _string(encoded)
