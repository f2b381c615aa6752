"""What the relay's connections may cost, and which of them go first."""

import contextlib
import resource
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import accepts_connections
from harness.limits import KIB, MIB, memory, metric
from harness.relay_ends import CHUNKED, OK, STREAM, SWITCH, WEBSOCKET, Ends, head, post
from harness.support import PATIENCE, require_program
from harness.syscalls import traced
from harness.wall_clock import WallClock

EVENT = b"5\r\nevent\r\n"


@pytest.fixture
def guarded(own, platform):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return lambda **settings: Ends(own).guarded(platform, **{"SHUTDOWN_TIMEOUT": "0s", **settings})


def open_stream(ends, *fields):
    client, app = ends.pair(head(b"/open/", *fields))
    app.send(STREAM + EVENT)
    client.expect(STREAM + EVENT)
    return client, app


def assert_flows(client, app):
    app.send(EVENT)
    client.expect(EVENT)


def test_strangers_are_evicted_first_and_admitted_requests_never(guarded):
    ends = guarded(MAX_CONNECTIONS=4)
    streams = [open_stream(ends) for _ in range(2)]
    kept, app = ends.pair()
    app.send(OK)
    kept.expect(OK)
    strangers = [ends.client() for _ in range(10)]
    assert [stranger.rest() for stranger in strangers[:-1]] == [b""] * 9
    assert not kept.has_input()

    streams += [open_stream(ends) for _ in range(2)]
    assert kept.rest() == b""
    assert ends.client().rest() == b""
    for stream in streams:
        assert_flows(*stream)


def test_memory_budget_neither_evicts_nor_blocks_streams(guarded):
    ends = guarded()
    stream = open_stream(ends, b"X: " + b"x" * 60 * KIB)
    for _ in range(400):
        with contextlib.suppress(ConnectionError):
            ends.client(head()[:-2] + b"X: " + b"x" * 60 * KIB)
    guard = ends.front.process
    guard.wait_until(lambda: metric(guard, "connections_dropped_total", reason="memory_limit"), "an eviction")
    assert_flows(*stream)
    assert_flows(*open_stream(ends))


@pytest.mark.slow
def test_only_stalled_clients_are_dropped(guarded, tmp_path):
    """The guard's clocks run 30 times as fast."""
    clock = {**WallClock(tmp_path).settings, "DONT_FAKE_MONOTONIC": None, "FAKETIME_TIMESTAMP_FILE": None}
    ends = guarded(**clock, FAKETIME="+0 x30")
    quiet, slow = open_stream(ends), ends.pair()
    expecting = ends.pair(post(b"Expect: 100-continue", b"Content-Length: 1"))
    tunnel = ends.pair(head(b"/open/", *WEBSOCKET))
    tunnel[1].send(SWITCH)
    tunnel[0].expect(SWITCH)

    in_head = ends.client(head()[:-2])
    in_body, _ = ends.pair(post(b"Content-Length: 2") + b"a")
    _, unread = ends.pair()
    with pytest.raises(ConnectionError):
        unread.send(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(64 * MIB))
    with pytest.raises(ConnectionResetError):
        in_body.rest()
    assert in_head.rest() == b""
    assert ends.client().rest() == b""  # another minute
    for pair in [quiet, tunnel]:
        assert_flows(*pair)
    for client, app in [slow, expecting]:
        app.send(OK)
        assert client.reply().status == 200


def test_small_request_takes_two_reads_and_two_writes(guarded):
    ends = guarded(LISTEN_ADDR="127.0.0.1:0")
    client, app = open_stream(ends)
    app.send(b"0\r\n\r\n")
    client.expect(b"0\r\n\r\n")
    with traced(ends.front.process, "read,recvfrom,write,writev,sendto,epoll_ctl") as calls:
        for _ in range(100):
            client.send(head())
            app.head()
            app.send(OK)
            client.expect(OK)
    assert 400 <= len(calls) < 450  # the rest is for the view and the end of the trace


def test_both_connections_have_tcp_keep_alive(guarded):
    ends = guarded()
    open_stream(ends)
    command = [require_program("ss"), "-Htno", f"sport = :{ends.front.port} or dport = :{ends.port}"]
    ends.front.process.wait_until(
        lambda: subprocess.check_output(command, text=True).count("keepalive") == 2, "two timers")


def test_drain_closes_an_idle_connection_that_has_no_application_behind_it(guarded):
    """Or its next request would meet an application that has exited."""
    ends = guarded()
    idle, app = ends.pair(post(b"Content-Length: 1") + b"x")
    app.expect(b"x").send(OK)
    idle.expect(OK)
    busy, app = ends.pair(post(b"Content-Length: 1") + b"x")
    app.expect(b"x").send(OK[:-1])
    busy.expect(OK[:-1])
    assert ends.front.process.probe("/drain").status == 200
    app.send(OK[-1:])
    assert (idle.rest(), busy.rest()) == (b"", OK[-1:])


def test_stop_lets_requests_finish(guarded):
    ends = guarded(SHUTDOWN_TIMEOUT="30s", SHUTDOWN_DELAY="0s")
    idle, app = ends.pair()
    app.send(OK)
    idle.expect(OK)
    client, app = ends.pair()
    guard = ends.front.process
    guard.send_signal()
    assert idle.rest() == b""
    assert not accepts_connections(ends.front.url)
    app.send(OK)
    assert client.reply().getheader("Connection") == "close"
    client.close()
    guard.exits(0)


def test_stream_that_outlasts_a_stop_is_reset(guarded):
    ends = guarded()
    client, _ = open_stream(ends)
    ends.front.process.stop()
    with pytest.raises(ConnectionResetError):
        client.rest()


@pytest.mark.slow
def test_thousand_streams_fit_in_32_mib(release_build, guarded, platform, record_property):
    ends = guarded()
    token = b"Authorization: Bearer " + platform.token().encode()
    streams = [open_stream(ends, token) for _ in range(1000)]
    for stream in streams:
        assert_flows(*stream)
    record_property("quiet_mib", round(memory(ends.front.process) / MIB, 1))
    ends.fill(streams)
    record_property("peak_mib", round(memory(ends.front.process) / MIB, 1))
    assert memory(ends.front.process) < 32 * MIB


@pytest.mark.slow
def test_gigabyte_to_a_slow_reader_adds_under_a_mib(release_build, guarded, record_property):
    ends = guarded()
    open_stream(ends)
    before = memory(ends.front.process)
    client, app = ends.pair()

    def send():
        app.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % (1024 * MIB))
        for _ in range(1024):
            app.send(bytes(MIB))
    with ThreadPoolExecutor() as pool:
        pool.submit(send)
        client.head()
        assert sum(map(len, iter(lambda: client.sock.recv(4 * KIB), b""))) == 1024 * MIB
    record_property("added_kib", (memory(ends.front.process) - before) // KIB)
    assert memory(ends.front.process) - before < MIB


@pytest.mark.slow
def test_streams_with_large_heads_share_a_budget(release_build, guarded):
    ends = guarded()
    padding = b"X: " + b"x" * 60 * KIB
    streams = []
    for _ in range(1000):
        client = ends.client(head(b"/open/", padding))
        poller = select.poll()
        for sock in [client.sock, ends.listener]:
            poller.register(sock, select.POLLIN)
        if ends.listener.fileno() in dict(poller.poll(1000 * PATIENCE)):
            streams.append((client, ends.accept()))
            streams[-1][1].read(60 * KIB)
        else:
            assert client.reply().status == 503
            client.close()
    assert memory(ends.front.process) < 32 * MIB
    assert len(streams) > 50
    assert_flows(*open_stream(ends))

    streams[0][0].reset()
    ends.settle()
    assert_flows(*open_stream(ends, padding))


@pytest.mark.parametrize("start", [b"1;", b"0\r\nX: "])
def test_admitted_request_cannot_park_a_long_line(guarded, start):
    client, _ = guarded().pair(post(CHUNKED))
    assert client.send(start + b"x" * 9 * KIB).reply().status == 400
