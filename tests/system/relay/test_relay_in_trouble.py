"""What callers get, and what the log says, when the relay is full or one side goes away."""

import socket
import time

import pytest

from harness.limits import metric
from harness.relay_ends import OK, STREAM, Ends, head, post
from harness.services import SERVICE, allow, service


@pytest.fixture
def guarded(own, platform):
    return lambda **settings: Ends(own).guarded(platform, SHUTDOWN_TIMEOUT="0s", **settings)


def test_idle_connections_make_room_for_callers_who_arrive_together(guarded):
    ends = guarded(MAX_CONNECTIONS=32)
    for _ in range(32):
        client, app = ends.pair()
        app.send(OK)
        client.expect(OK)
    newcomers = [ends.client() for _ in range(4)]
    guard = ends.front.process
    guard.wait_until(
        lambda: metric(guard, "connections_dropped_total", listener="guard", reason="connection_limit") == 4,
        "four evictions")
    assert not any(client.has_input() for client in newcomers)


def test_a_listener_that_is_full_of_requests_says_so(guarded):
    ends = guarded(MAX_CONNECTIONS=2)
    ends.pair(), ends.pair()
    guard = ends.front.process
    guard.wait_until(lambda: ends.client(head()) and guard.logs(level="WARN", listener="guard"), "a warning")


@pytest.mark.slow
@pytest.mark.private_network
def test_a_forward_says_that_dns_is_silent(platform, network):
    network.silent_label = "silent"
    platform.start(service(allow("shop/web")))
    (forward,) = platform.forwards([{"url": "http://silent.test", "service": SERVICE, "allow_http": True}])
    reply = forward.get()
    assert reply.status == 502 and "DNS did not answer" in reply.json["error_description"]


def test_a_client_that_leaves_a_stream_is_no_failure_of_the_application(guarded):
    ends = guarded()
    client, app = ends.pair()
    app.send(STREAM)
    client.expect(STREAM)
    client.close()
    assert app.rest() == b""
    app.close()
    guard = ends.front.process
    guard.wait_until(lambda: metric(guard, "guard_request_duration_seconds_count"), "the request's end")
    assert metric(guard, "guard_upstream_failures_total") == 0


@pytest.mark.slow
def test_early_refusal_reaches_a_client_that_first_ends_its_slow_upload(guarded):
    ends = guarded()
    client, app = ends.pair(post(b"Content-Length: 25000") + bytes(1000))
    app.send(b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n").close()
    for _ in range(24):
        time.sleep(0.1)  # the client's pace
        client.send(bytes(1000))
    assert client.reply().status == 413


@pytest.mark.slow
def test_application_with_a_full_backlog_is_waited_for_and_not_said_to_refuse(guarded, own):
    ends = guarded()
    ends.listener.listen(0)
    own(socket.create_connection(("127.0.0.1", ends.port)))
    reply = ends.client(head()).reply()
    assert (reply.status, b"timed out" in reply.body) == (502, True)
