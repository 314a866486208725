"""Measures a connection, for `make bench`. mpi-tests/bench/programs/stream describes the method.

usage: stream.py send|receive ADDRESS COUNT SIZE...
"""

import sys
import time

import odl_tb5

PATIENCE = 30


def accept(address):
    with odl_tb5.listen(address) as listener:
        return listener.accept(PATIENCE)


def dial(address):
    """Wait for the receiver to start."""
    end = time.monotonic() + PATIENCE
    while True:
        try:
            return odl_tb5.dial(address)
        except ConnectionRefusedError:
            if time.monotonic() > end:
                raise
            time.sleep(0.02)


def pattern(size):
    return (bytearray(range(251)) * (size // 251 + 1))[:size]


def send(peer, size, count):
    buffer = pattern(size)
    for i in range(-(count // 10), count):
        buffer[0] = i % 256
        peer.send(buffer)


def receive(peer, size, count):
    buffer = bytearray(size)
    for i in range(-(count // 10), count):
        if i == 0:
            start = time.perf_counter()
        peer.receive_into(buffer)
        if buffer[0] != i % 256:
            sys.exit(f"buffer {i} has the number {buffer[0]}")
    took = time.perf_counter() - start
    if buffer[1:] != pattern(size)[1:]:
        sys.exit("the last buffer is corrupt")
    print(f"{size} {size * count / took / 1e6:.2f}")


def main(role, address, count, *sizes):
    connect, measure = (dial, send) if role == "send" else (accept, receive)
    with connect(address) as peer:
        for size in sizes:
            measure(peer, int(size), int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
