"""APP_PROBES: the application's probes, repeated against loopback by the kubelet's rules."""

import json
import socket

import pytest

from harness.crypto import Authority
from harness.limits import MIB
from harness.standin import Gate, Server, answer, hang, redirect, send_raw
from harness.support import PATIENCE


@pytest.fixture
def probing(platform, application):
    """A guard whose issuer is down, so that it has no view."""
    def start(*probes, **settings):
        return platform.guard(application.url, wait=False, APP_PROBES=json.dumps(probes), **settings).process
    return start


def http(server, timeout=30, **action):
    return {"httpGet": {"port": server.port.number, **action}, "timeoutSeconds": timeout}


def passes(sidecar, number=0):
    reply = sidecar.probe(f"/app-probes/{number}")
    assert (reply.status, reply.body) in [(200, b"passed\n"), (503, b"failed\n")]
    return reply.status == 200


def ask(own, sidecar, request=b"GET /app-probes/0 HTTP/1.1\r\nHost: x\r\n\r\n"):
    port = int(sidecar.probe_url.rpartition(":")[2])
    client = own(socket.create_connection(("127.0.0.1", port), PATIENCE))
    client.sendall(request)
    return client


def test_verdict_follows_the_reply(probing, application):
    sidecar = probing(http(application))
    for behaviour, expected in [
            (answer(200, "secret"), True), (answer(204), True), (answer(304), True), (answer(399), True),
            (answer(400), False), (answer(503), False), (send_raw(b""), False),
            (answer(500, b"x" * MIB), False), (answer(201, b"x" * MIB), True),
            (send_raw(b"HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\n" + b"x" * 20000), True),
            (send_raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx"), False)]:
        application.behaviour = behaviour
        assert passes(sidecar) == expected
    assert sidecar.probe().status == 503
    sidecar.wait_log("HTTP 400", msg="the application fails a probe")


def test_request_is_the_probe_whatever_the_caller_sends(probing, application, own):
    proxy = own(Server()).up()
    given = {"Host": "shop.test", "user-agent": "mine", "Accept": "", "X-Empty": "", "X-Key": "a b"}
    sidecar = probing(http(application, path="health z?a=1"),
                      http(application, httpHeaders=[{"name": n, "value": v} for n, v in given.items()]),
                      HTTP_PROXY=proxy.url)
    client = ask(own, sidecar, b"POST /app-probes/0?path=/admin HTTP/1.1\r\nHost: x\r\nX-Key: 1\r\n"
                               b"Content-Length: 2\r\n\r\nhi")
    assert client.recv(12) == b"HTTP/1.1 200"
    assert passes(sidecar, 1)
    plain, custom = application.calls
    assert (plain.method, plain.target, plain.body) == ("GET", "/health%20z?a=1", b"")
    assert dict(plain.headers) == {"Host": application.port.address, "User-Agent": "kube-probe/1",
                                   "Accept": "*/*", "Connection": "close"}
    assert sorted(custom.headers.items()) == [("Connection", "close"), ("Host", "shop.test"), ("X-Empty", ""),
                                              ("X-Key", "a b"), ("user-agent", "mine")]
    assert proxy.connections == 0
    for unknown in ["2", "00", "-1", "0/x", ""]:
        assert sidecar.probe(f"/app-probes/{unknown}").status == 404


def test_redirects_are_followed_only_within_the_pod(probing, application, own):
    sidecar = probing(http(application))
    application.script.extend([redirect("/a"), redirect(f"{application.url}/b", 307), answer(500)])
    assert not passes(sidecar)
    assert [call.target for call in application.calls] == ["/", "/a", "/b"]

    elsewhere = own(Server()).up_in_place_of(application, "127.0.0.2")
    application.behaviour = redirect(f"http://127.0.0.2:{application.port.number}/")
    assert passes(sidecar) and elsewhere.connections == 0

    application.calls.clear()
    application.behaviour = redirect("/again")
    assert not passes(sidecar) and len(application.calls) == 10


def test_https_and_tcp(probing, own, tmp_path):
    secure = own(Server(answer(200), Authority(tmp_path).server_context())).up()
    sidecar = probing(http(secure, scheme="HTTPS"), {"tcpSocket": {"port": secure.port.number}})
    assert passes(sidecar, 0) and passes(sidecar, 1)
    secure.down()
    assert not passes(sidecar, 0) and not passes(sidecar, 1)


@pytest.mark.slow
def test_timeout(probing, application):
    application.behaviour = hang
    sidecar = probing(http(application, timeout=1))
    assert not passes(sidecar)
    sidecar.wait_log("timed out", msg="the application fails a probe")


def test_crowd_shares_one_run_and_fails_nobody(probing, application, own):
    sidecar = probing(http(application), MAX_CONNECTIONS=16)
    assert passes(sidecar)
    application.behaviour = gate = Gate(answer(200))
    clients = [ask(own, sidecar) for _ in range(12)]
    gate.wait_held()
    assert passes(sidecar)
    gate.open()
    assert [client.recv(12) for client in clients] == [b"HTTP/1.1 200"] * 12
    assert len(application.calls) == 2


def test_probes_go_on_while_stopping(probing, application, own):
    sidecar = probing(http(application), SHUTDOWN_DELAY="1h")
    assert sidecar.probe("/drain").status == 200
    sidecar.send_signal()
    sidecar.wait_log(msg="stopping")
    assert passes(sidecar)
    application.behaviour = hang
    client = ask(own, sidecar)
    sidecar.wait_until(lambda: len(application.calls) == 2, "the second run")
    sidecar.send_signal()
    assert client.recv(12) == b"HTTP/1.1 503"
    sidecar.exits(0)


@pytest.mark.parametrize("probe, message", [
    ({}, "either httpGet or tcpSocket"),
    ({"grpc": {"port": 1}}, "grpc is an unknown key"),
    ({"httpGet": {"port": 1, "host": "a.test"}}, "host is an unknown key"),
    ({"tcpSocket": {"port": "http"}}, "port must be a number"),
    ({"tcpSocket": {"port": 1}, "timeoutSeconds": 0}, "timeoutSeconds must be a number"),
    ({"httpGet": {"port": 1, "scheme": "FTP"}}, "HTTP or HTTPS"),
    ({"httpGet": {"port": 1, "httpHeaders": [{"name": "A", "value": "b\r\nC: d"}]}}, "a value of one line"),
])
def test_bad_entry_is_named(probing, probe, message):
    sidecar = probing(probe)
    sidecar.exits(2)
    assert "APP_PROBES: [0]: " in sidecar.stderr and message in sidecar.stderr
