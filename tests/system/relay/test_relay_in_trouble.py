"""What callers get, and what the log says, when the relay is full or one side goes away."""

import pytest

from harness.limits import metric
from harness.relay_ends import OK, STREAM, Ends, head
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
