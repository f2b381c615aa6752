"""What TLS on a guard's port may cost."""

import fcntl
import resource
import socket
import termios

import pytest

from harness.limits import MIB, client_hello, memory, metric
from harness.relay_ends import OK, STREAM, End, Ends, head
from harness.services import service
from harness.wall_clock import WallClock

EVENT = b"5\r\nevent\r\n"


@pytest.fixture
def guarded(own, platform):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)

    def start(**settings):
        ends = Ends(own)
        platform.start_secure(service({"anonymous": True, "requests": ["/open/*"]}))
        ends.front = platform.guard(f"http://127.0.0.1:{ends.port}", SHUTDOWN_TIMEOUT="0s", **settings)
        return ends
    return start


def exchange(own, ends, reply):
    client = own(End(ends.front.connect()))
    client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.send(head())
    app = ends.accept()
    app.head()
    app.send(reply)
    return client.expect(reply), app


@pytest.mark.slow
def test_thousand_tls_streams_fit_in_64_mib(release_build, guarded, own):
    ends = guarded()
    guard = ends.front.process
    streams = [exchange(own, ends, STREAM + EVENT) for _ in range(1000)]
    for client, app in streams:
        app.send(EVENT)
        client.expect(EVENT)
    quiet = memory(guard)
    ends.fill(streams)
    print(f"{quiet / MIB:.1f} MiB while quiet, {memory(guard) / MIB:.1f} MiB with full buffers")
    assert memory(guard) < 64 * MIB


def test_handshake_is_acknowledged_without_waiting_for_a_request(guarded, own):
    """Nagle's algorithm would hold the request back until the kernel's delayed ACK."""
    ends = guarded()

    def is_acknowledged():
        sock = own(ends.front.connect())
        ends.settle()
        return fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4)) == bytes(4)
    assert any(is_acknowledged() for _ in range(10))


def test_requests_that_share_a_packet_or_a_record_are_all_answered(guarded, own):
    ends = guarded()
    client, app = exchange(own, ends, OK)
    client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    client.send(head()).send(head() * 2).send(head()[:9]).send(head()[9:])
    client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    for _ in range(4):
        app.head()
        app.send(OK)
        client.expect(OK)


def test_a_broken_handshake_is_counted_and_harms_nobody(guarded, own):
    ends = guarded()
    ends.client(b"\x16\x03\x01\x00\x04junk")
    ends.client().close()
    guard = ends.front.process
    guard.wait_until(lambda: metric(guard, "connections_dropped_total", listener="guard", reason="tls") == 1,
                     "the count")
    exchange(own, ends, OK)


@pytest.mark.slow
def test_a_stalled_handshake_is_dropped_before_a_quiet_connection(guarded, own, tmp_path):
    clock = WallClock(tmp_path)
    ends = guarded(**{**clock.settings, "DONT_FAKE_MONOTONIC": None})
    quiet, stalled = own(End(ends.front.connect())), ends.client(client_hello())
    assert stalled.read(1)
    ends.settle()
    clock.jump(12)
    stalled.rest()
    assert quiet.send(head(b"/closed")).reply().status == 401
