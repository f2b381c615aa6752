"""Any pod can call /inject, so what it can cost is bounded."""

import contextlib
import json
import select
import signal
import threading

import pytest

from harness.client import encode_request
from harness.injection import Injector, container, pod, review, sidecar_of
from harness.limits import KIB, MIB, memory, metric


def large_pod(size):
    variables = [{"name": f"V{n}", "value": "x" * 100} for n in range(size // 135)]
    return pod(containers=[container(env=variables)], guard="reports:8080")


def stall(injector, stack, count, size):
    """Connections that send all of a review but its last byte."""
    for _ in range(count):
        connection = stack.enter_context(injector.endpoint.connect())
        with contextlib.suppress(OSError):
            connection.sendall(encode_request("POST", "/inject", b" " * size)[:-1])


def status_for_length(injector, path, length):
    with injector.endpoint.connect() as connection:
        connection.sendall(encode_request("POST", path, headers={"Content-Length": length}))
        return int(connection.recv(1024).split()[1])


def test_only_this_route_takes_a_large_body(injector):
    assert sidecar_of(injector.inject(large_pod(2 * MIB - 8 * KIB)))["name"] == "token-issuer"
    assert status_for_length(injector, "/inject", 2 * MIB + 1) == 413
    assert status_for_length(injector, "/token", 64 * KIB + 1) == 413
    assert "JSON values" in injector.post(review(pod(spec={"x": [0] * 100000}))).json["error_description"]


def test_stalled_reviews_evict_only_each_other(injector):
    form = encode_request("POST", "/token", b"x" * 30 * KIB)
    with contextlib.ExitStack() as stack:
        older = stack.enter_context(injector.endpoint.connect())
        older.sendall(form[:-1])
        stall(injector, stack, 20, MIB)
        assert sidecar_of(injector.inject(large_pod(MIB)))["name"] == "token-issuer"
        older.sendall(form[-1:])
        assert older.recv(1024).startswith(b"HTTP/1.1 400")
    assert metric(injector.process, "connections_dropped_total", reason="memory_limit") >= 14


@pytest.mark.slow
def test_a_flood_of_reviews_leaves_memory_probes_tokens_and_small_pods(release_build, platform):
    injector = Injector(platform)
    costly = json.dumps(review(pod(containers=[container(x=[{}] * 90000, y=" ")], guard="reports:8080")))
    costly = costly.replace('" "', " " * (3 * MIB // 2) + "0").encode()
    done = threading.Event()

    def flood():
        while not done.is_set():
            with contextlib.suppress(OSError):
                injector.post(costly)

    threads = [threading.Thread(target=flood) for _ in range(8)]
    with contextlib.ExitStack() as stack:
        stall(injector, stack, 200, 60 * KIB)
        stall(injector, stack, 30, 2 * MIB)
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(done.set)
        for _ in range(20):
            assert injector.process.probe("/readyz").status == 200
            assert platform.token("finance/app")
            assert sidecar_of(injector.inject(pod(token="true")))
    assert memory(injector.process) < 48 * MIB


@pytest.mark.slow
def test_reviews_that_end_together_take_turns_with_probes(injector):
    costly = review(pod(containers=[container(args=["\u00e9" * 9000])], guard="reports:8080"))
    request = encode_request("POST", "/inject", json.dumps(costly).encode())
    with contextlib.ExitStack() as stack:
        senders = [stack.enter_context(injector.endpoint.connect()) for _ in range(100)]
        prober = stack.enter_context(injector.endpoint.connect())
        for sender in senders:
            sender.sendall(request[:-1])
        assert sidecar_of(injector.inject(large_pod(MIB)))  # by its end, those have been read
        injector.process.send_signal(signal.SIGSTOP)
        for sender in senders:
            sender.sendall(request[-1:])
        prober.sendall(encode_request("GET", "/livez"))
        injector.process.send_signal(signal.SIGCONT)
        assert prober.recv(1024).startswith(b"HTTP/1.1 200")
        assert len(select.select(senders, [], [], 0)[0]) < len(senders)
