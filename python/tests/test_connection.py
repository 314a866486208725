import array
import errno
import mmap
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import TYPES, assert_same, noise

import odl_tb5


@pytest.fixture
def listener():
    with odl_tb5.listen(":0") as listener:
        yield listener


@pytest.fixture
def pair(listener):
    with odl_tb5.dial(listener.address) as dialed, listener.accept() as accepted:
        yield dialed, accepted


@pytest.fixture
def thread():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


def start_python(program, *args):
    command = [sys.executable, "-B", "-c", "import sys, odl_tb5\n" + textwrap.dedent(program), *args]
    return subprocess.Popen(command)


class Alarm(Exception):
    pass


@pytest.fixture
def alarm():
    """Call a function in a signal handler after a moment."""

    def set_alarm(handle):
        signal.signal(signal.SIGALRM, lambda *_: handle())
        signal.setitimer(signal.ITIMER_REAL, 0.15)

    yield set_alarm
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def ring():
    raise Alarm


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_an_array_of_each_type(pair, thread, dtype):
    for shape in [(), (0, 3), (7, 5), (300, 700)]:
        sent = noise(dtype, shape)
        sent.flags.writeable = False
        got = np.zeros_like(sent)
        sending = thread(pair[0].send, sent)
        pair[1].receive_into(got)
        sending.result()
        assert_same(got, sent)


def test_other_buffers(pair):
    with mmap.mmap(-1, 4) as mapped:
        mapped.write(b"mmap")
        for buffer in [
            b"bytes",
            bytearray(b"bytearray"),
            memoryview(b"v-i-e-w")[::2],
            array.array("H", [1]),
            mapped,
        ]:
            pair[0].send(buffer)
            assert pair[1].receive(len(bytes(buffer))) == bytes(buffer)


def test_arrays_that_are_not_contiguous_travel_in_c_order(pair):
    whole = noise("datetime64[s]", (40, 30))
    for sent in [whole.T, whole[::2, ::-3]]:
        got = np.zeros(sent.shape, sent.dtype)
        pair[0].send(sent)
        pair[1].receive_into(got)
        assert_same(got, sent)
        scattered = np.zeros(sent.shape[::-1], sent.dtype).T
        pair[0].send(got)
        pair[1].receive_into(scattered)
        assert_same(scattered, sent)


def test_a_long_array_is_not_copied(listener):
    program = """
        import resource, numpy
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        values = numpy.ones(64 << 20, "int32")
        with odl_tb5.dial(sys.argv[1]) as peer:
            before = peak()
            peer.receive_into(values)
            values += 1
            peer.send(values)
        assert peak() - before < values.nbytes // 8, peak() - before
    """
    values = np.arange(64 << 20, dtype="int32")
    with start_python(program, listener.address) as child, listener.accept(60) as peer:
        peer.send(values)
        peer.receive_into(values)
    assert child.returncode == 0
    assert np.array_equal(values, np.arange(1, len(values) + 1, dtype="int32"))


def test_a_thread_that_waits_lets_others_run(pair, thread):
    # If a call kept the interpreter's lock while it waited, this would outlast the test's deadline.
    trips = 2000
    echoing = thread(lambda: [pair[1].send(pair[1].receive(2)) for _ in range(trips)])
    for trip in range(trips):
        pair[0].send(trip.to_bytes(2, "big"))
        assert pair[0].receive(2) == trip.to_bytes(2, "big")
    echoing.result()


def test_buffers_that_cannot_be_used(pair):
    with pytest.raises(TypeError, match="bytes-like"):
        pair[0].send("text")
    with pytest.raises(TypeError, match="Python objects"):
        pair[0].receive_into(np.array([None]))
    with pytest.raises(BufferError, match="not writable"):
        pair[0].receive_into(b"fixed")


def test_addresses_that_cannot_be_used(listener):
    with pytest.raises(OSError, match="address already in use") as failure:
        odl_tb5.listen(listener.address)
    assert failure.value.errno == errno.EADDRINUSE
    with pytest.raises(ConnectionRefusedError):
        odl_tb5.dial("localhost:9")
    with pytest.raises(OSError, match="missing port"):
        odl_tb5.dial("localhost")
    with pytest.raises(TypeError, match="left:7000"):
        odl_tb5.dial(("localhost", 9))
    with pytest.raises(ValueError, match="positive number"):
        listener.accept(timeout=-1)


def test_a_timeout_closes_the_connection_only_within_a_buffer(listener, pair):
    with pytest.raises(TimeoutError):
        listener.accept(timeout=0.01)
    pair[1].timeout = 0.01
    with pytest.raises(TimeoutError):
        pair[1].receive(1)
    pair[0].send(b"abc")
    pair[1].timeout = None
    assert pair[1].receive(2) == b"ab"
    pair[1].timeout = 0.2
    with pytest.raises(TimeoutError):
        pair[1].receive(2)
    with pytest.raises(EOFError):
        pair[0].receive(1)


def test_the_end_of_the_stream(pair, thread):
    pair[0].send(b"abc")
    waiting = thread(pair[0].receive, 1)
    pair[0].close()
    pair[0].close()
    with pytest.raises(OSError, match="closed"):
        waiting.result()
    with pytest.raises(EOFError, match="after 3 of 4 bytes"):
        pair[1].receive(4)
    with pytest.raises(BrokenPipeError):
        pair[1].send(b"x")


def test_signal_handlers_run_while_a_call_waits(listener, pair, alarm):
    for call in [listener.accept, lambda: pair[1].receive(1)]:
        alarm(ring)
        with pytest.raises(Alarm):
            call()
    alarm(lambda: pair[0].send(b"from the handler"))
    assert pair[1].receive(16) == b"from the handler"


ECHO = """
    with odl_tb5.dial(sys.argv[1]) as peer:
        peer.send(b"!")
        try:
            peer.send(peer.receive(1 << 20))
        except ConnectionResetError:
            sys.exit(7)
"""


def stop(child):
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)


def test_a_send_to_a_stopped_peer_goes_on_after_a_signal(listener, alarm):
    sent = noise("uint8", 1 << 20).tobytes()
    with start_python(ECHO, listener.address) as child, listener.accept(60) as peer:
        peer.receive(1)
        stop(child)
        alarm(lambda: child.send_signal(signal.SIGCONT))
        peer.send(sent)
        assert peer.receive(len(sent)) == sent
    assert child.returncode == 0


def test_an_exception_takes_the_buffer_back_from_a_stopped_peer(listener, alarm):
    with start_python(ECHO, listener.address) as child, listener.accept(60) as peer:
        peer.receive(1)
        stop(child)
        alarm(ring)
        with mmap.mmap(-1, 1 << 20) as mapped, pytest.raises(Alarm):
            peer.send(mapped)
        child.send_signal(signal.SIGCONT)
    assert child.returncode == 7


def test_a_program_that_ends_without_closing_loses_nothing(listener):
    program = "peer = odl_tb5.dial(sys.argv[1]); peer.send(b'x' * 100_000)"
    with start_python(program, listener.address) as child, listener.accept(60) as peer:
        assert child.wait() == 0
        assert peer.receive(100_000) == b"x" * 100_000
        with pytest.raises(EOFError):
            peer.receive(1)


def test_a_forked_child_dials_for_itself(listener):
    program = """
        import multiprocessing
        def greet(text):
            with odl_tb5.dial(sys.argv[1]) as own:
                own.send(text)
        with odl_tb5.dial(sys.argv[1]) as inherited:
            child = multiprocessing.get_context("fork").Process(target=greet, args=[b"child"])
            child.start()
            child.join()
            inherited.send(b"parent")
        sys.exit(child.exitcode)
    """
    with (
        start_python(program, listener.address) as child,
        listener.accept(60) as first,
        listener.accept(60) as second,
    ):
        assert (second.receive(5), first.receive(6)) == (b"child", b"parent")
    assert child.returncode == 0
