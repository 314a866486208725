import contextlib
import json
import os
import re
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lz4.block
import numpy as np
import pytest
from arrays import TYPES, assert_same, noise

from odl_tb5.bridge import Client, StoreFullError

SERVER_HOST = os.environ["ODL_SIM_HOST"] + "-store"
LIMIT = 64 << 20


class Server:
    """`odl bridge` on a pretend host of its own."""

    def __init__(self, port=0):
        self.process = subprocess.Popen(
            [os.environ["ODL_COMMAND"], "bridge", "--port", str(port), "--limit", "64m"],
            env={**os.environ, "ODL_SIM_HOST": SERVER_HOST},
            stderr=subprocess.PIPE,
            text=True,
        )
        banner = "".join(self.process.stderr.readline() for _ in range(3))
        pattern = (
            rf"Holding up to 64MiB\nListening on odl {SERVER_HOST}:(\d+)\nListening on tcp 127.0.0.1:\1\n"
        )
        self.port = int(re.fullmatch(pattern, banner)[1])

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def client(self, transport):
        return Client(SERVER_HOST if transport == "odl" else "127.0.0.1", self.port, transport=transport)

    def peak_memory(self):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) << 10
        )

    def put_raw(self, key, metadata, data):
        """Store a value as another client might."""
        text = json.dumps(metadata).encode()
        with socket.create_connection(("127.0.0.1", self.port), 60) as raw:
            raw.sendall(struct.pack(f">BI{len(key)}sI", 1, len(key), key.encode(), len(text)) + text)
            raw.sendall(struct.pack(">Q", len(data)) + data)
            assert raw.recv(1) == b"\0"


@pytest.fixture(scope="module")
def server():
    with contextlib.closing(Server()) as server:
        yield server


@pytest.fixture(params=["odl", "tcp"])
def transport(request):
    return request.param


@pytest.fixture
def store(server, transport):
    with server.client(transport) as client:
        yield client
        for key in client.list():
            client.delete(key)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_an_array_of_each_type_comes_back(store, dtype):
    table = noise(dtype, (300, 500))
    for value in [
        noise(dtype, ()),
        noise(dtype, (0, 3)),
        noise(dtype, (2, 3, 4)),
        table,
        table.T,
        table[::7, ::-2],
    ]:
        store.put("value", value)
        got = store.get("value")
        assert_same(got, value)
        assert got.flags.writeable
        assert got.flags.aligned


def test_a_long_array_comes_back(store):
    value = noise("float32", 10 << 20)
    store.put("long", value)
    assert_same(store.get("long"), value)


def test_keys(store):
    keys = ["", "a/b c", "k" * 256, "ключ"]
    for number, key in enumerate(keys):
        store.put(key, [number, number])
    assert store.list() == keys
    assert store.stat() == {"total_bytes": 64, "num_keys": 4}
    assert store.get("ключ").tolist() == [3, 3]
    assert (store.delete("a/b c"), store.delete("a/b c")) == (True, False)
    with pytest.raises(KeyError, match="a/b c"):
        store.get("a/b c")
    with pytest.raises(ValueError, match="at most 256 bytes"):
        store.put("я" * 129, 0)
    with pytest.raises(TypeError, match="Python objects"):
        store.put("objects", [None])


def test_the_limit_holds_and_loses_nothing(transport):
    with contextlib.closing(Server()) as server, server.client(transport) as store:
        kept = noise("uint8", 20 << 20)
        for _ in range(10):
            store.put("kept", kept)
        with pytest.raises(StoreFullError, match="268435456 bytes of 'kept'"):
            store.put("kept", np.zeros(4 * LIMIT, "uint8"))
        assert_same(store.get("kept"), kept)
        assert server.peak_memory() < 2 * LIMIT


def test_clients_at_once(server, store, transport):
    def work(number):
        with server.client(transport) as own:
            for turn in range(10):
                value = noise("int16", 100_000, seed=100 * number + turn)
                own.put(str(number), value)
                assert_same(store.get(str(number)), value)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_a_client_outlives_its_server(transport):
    with contextlib.closing(Server()) as first:
        store = first.client(transport)
        store.put("old", 1)
    with contextlib.closing(Server(first.port)):
        assert store.list() == []
    with pytest.raises(ConnectionRefusedError):
        store.list()


def test_values_as_odinlink_stores_them(server, store):
    value = np.arange(50_000, dtype="uint16") // 100
    server.put_raw("bf16", {"kind": "torch", "dtype": "torch.bfloat16", "shape": [50_000]}, value.tobytes())
    assert_same(store.get("bf16"), value)

    parts = [value.tobytes()[:65536], value.tobytes()[65536:]]
    blocks = [lz4.block.compress(part, store_size=False) for part in parts]
    body = struct.pack("<4I", len(parts[0]), len(blocks[0]), len(parts[1]), len(blocks[1])) + b"".join(blocks)
    packed = struct.pack("<IHHQQII", 0x4F444C43, 1, 4, value.nbytes, len(body), 2, 0) + body
    metadata = {"kind": "numpy", "dtype": "uint16", "shape": [50_000], "odlc": True}
    server.put_raw("packed", metadata, packed)
    assert_same(store.get("packed"), value)
    server.put_raw("cut", metadata, packed[:-5])
    with pytest.raises(ValueError, match="damaged"):
        store.get("cut")


@pytest.mark.parametrize(
    ("metadata", "complaint"),
    [
        ({"dtype": "O", "shape": [1]}, "Python objects"),
        ({"fields": "[('a', '|O')]", "shape": [1]}, "Python objects"),
        ({"dtype": "int64", "shape": [2]}, "has 8 bytes"),
        ({"dtype": "nonsense", "shape": [1]}, "describes no array"),
        ([], "describes no array"),
    ],
)
def test_metadata_that_lies_is_refused(server, store, metadata, complaint):
    server.put_raw("lie", metadata, bytes(8))
    with pytest.raises(ValueError, match=complaint):
        store.get("lie")
