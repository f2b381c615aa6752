"""Routing, framing, and the limits on one connection."""

import itertools
import contextlib
import select
import signal
import socket
import time

import pytest

from harness.client import Connection, encode_request
from harness.proxy import DISCOVERY_ROUTE, JWKS_ROUTE, KEYS_ROUTE, MINT
from harness.standin import Gate
from harness.support import wait_for
from harness.syscalls import traced

pytestmark = pytest.mark.libraries

KIB = 1024
LIVEZ = encode_request("GET", "/livez")
POST = f"POST {KEYS_ROUTE} HTTP/1.1\r\nHost: 127.0.0.1\r\n".encode()


@pytest.fixture
def proxy(key_proxy):
    return key_proxy().ready()


def readable(*connections):
    poller = select.poll()
    for connection in connections:
        poller.register(connection.socket, select.POLLIN)
    return len(poller.poll(0))


def test_paths_are_exact(proxy):
    for target in ["/", "/livez/", "/LIVEZ", "/%6civez", "/livez%00x", "//x/livez", "/x/../livez", "/livezz"]:
        assert proxy.get(target).refusal[0] == 404, target
    for target in [KEYS_ROUTE + "/", "/v1/admin//keys", "/v1/admin/%6beys"]:
        assert proxy.request("POST", target).refusal[0] == 404, target


def test_other_methods_get_405_with_allow(proxy):
    for method in ["GET", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE"]:
        reply = proxy.request(method, KEYS_ROUTE)
        assert (reply.refusal[0], reply.headers["Allow"]) == (405, "POST"), method
    assert proxy.request("HEAD", KEYS_ROUTE).status == 405
    reply = proxy.request("POST", "/livez")
    assert (reply.refusal[0], reply.headers["Allow"]) == (405, "GET, HEAD")
    assert not proxy.logs(decision="issued")


def test_head_has_the_length_of_get_and_no_body(proxy):
    with proxy.connect() as caller:
        for route in ["/livez", "/healthz", "/readyz", JWKS_ROUTE, DISCOVERY_ROUTE, "/nothing"]:
            head, get = caller.request("HEAD", route), caller.request("GET", route)
            assert (head.status, int(head.headers["Content-Length"])) == (get.status, len(get.body))


def test_reply_to_connect_ends_the_connection(proxy):
    with proxy.connect() as caller:
        caller.send(encode_request("CONNECT", proxy.address()) + MINT)
        assert caller.rest().startswith(b"HTTP/1.1 40")
    assert not proxy.logs(decision="issued")


def test_pipelined_requests_are_answered_in_order(plugin_proxy, plugin):
    gate = plugin.on_sign = Gate(plugin.sign)
    with plugin_proxy().ready().connect() as caller:
        caller.send(MINT + LIVEZ)
        gate.wait_held()
        caller.send(MINT)
        gate.open()
        assert caller.receive().token
        assert caller.receive().text == "OK"
        assert caller.receive().token


def test_pipelined_requests_get_one_turn_of_the_loop_each(proxy):
    """Else a few full pipelines would keep every other connection, and the timers, waiting."""
    with proxy.connect() as caller, traced(proxy, "writev,/^epoll_p?wait") as calls:
        caller.send(LIVEZ * 20)
        assert all(caller.receive().text == "OK" for _ in range(20))
    steps = "".join("R" if "200 OK" in call else "." for call in calls)
    assert steps.count("R") == 20 and "RR" not in steps[:steps.rindex("R")]


def test_http_1_0(proxy):
    with proxy.connect() as caller:
        assert caller.send(b"GET /livez HTTP/1.0\r\n\r\n").rest().endswith(b"\r\n\r\nOK")


def test_chunked_body(proxy):
    with proxy.connect() as caller:
        caller.send(POST + b'Transfer-Encoding: chunked\r\n\r\n7\r\n{"ttl":\r\n5\r\n"1m"}\r\n0\r\n\r\n')
        claims = proxy.verify(caller.receive().token)
    assert claims["exp"] - claims["iat"] == 60


def test_expect_100_continue(proxy):
    with proxy.connect() as caller:
        caller.send(POST + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert caller.receive().status == 100
        assert caller.send(b"{}").receive().token


AMBIGUOUS = {
    "HEAD with a body": b"HEAD /livez HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(MINT),
    "two lengths": POST + b"Content-Length: 0\r\nContent-Length: %d\r\n\r\n" % len(MINT),
    "space before the colon": POST + b"Content-Length : %d\r\n\r\n" % len(MINT),
    "length and chunks": POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "gzip": POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    "two credentials": POST + b"Authorization: Bearer a\r\nAuthorization: Bearer b\r\n\r\n",
    "NUL in a value": POST + b"X: a\0b\r\n\r\n",
    "NUL in a length": POST + b"Content-Length: 0\0 9\r\n\r\n",
    "NUL for a blank line": POST + b"\0X: a\r\n",
    "NUL after the version": POST[:-2] + b"\0x\r\n\r\n",
    "NUL in both head and body": POST + b"X: \0\r\nContent-Length: 1\r\n\r\n\0",
    "NUL after a chunk's size": POST + b"Transfer-Encoding: chunked\r\n\r\n2\0x\r\n{}\r\n0\r\n\r\n",
    "lone carriage return": POST + b"X: a\r Content-Length: 9\r\n\r\n",
    "not HTTP": b"\x16\x03\x01 garbage\r\n\r\n",
}


@pytest.mark.parametrize("request_", AMBIGUOUS)
def test_ambiguous_request_gets_400_and_what_follows_does_not_run(proxy, request_):
    with proxy.connect() as caller:
        received = caller.send(AMBIGUOUS[request_] + MINT).rest()
    assert received.startswith(b"HTTP/1.1 400")
    assert received.count(b"HTTP/1.1 ") == 1
    assert not proxy.logs(decision="issued")


@pytest.mark.parametrize("version", ["1.0", "0.9"])
def test_chunks_need_http_1_1(proxy, version):
    head = POST.replace(b"1.1", version.encode()) + b"Connection: keep-alive\r\n"
    with proxy.connect() as caller:
        received = caller.send(head + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + MINT).rest()
    assert (received.split()[1], received.count(b"HTTP/")) == (b"400", 1 + received.count(b"needs HTTP/"))
    assert not proxy.logs(decision="issued")


CHUNKS = b"Connection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"


@pytest.mark.parametrize("ending, status", [
    (b" HTTP/1.1\r\n", 200), (b" HTTP/1.1\n", 200), (b" HTTP/1.1  \r\n", 200), (b" HTTP/1.0\r\n", 400),
    (b" HTTP/1.0\r\nX: HTTP/1.1\r\n", 400), (b"?HTTP/1.1 HTTP/1.0\r\n", 400),
])
def test_each_request_has_its_own_version(proxy, ending, status):
    """Some of the second request is pipelined, and the rest follows the first reply."""
    second = b"POST /v1/admin/keys" + ending + b"Host: x\r\n" + CHUNKS
    for earlier, split in itertools.product([b"1.0", b"1.1"], [0, *range(19, 32), len(second)]):
        first = b"GET /livez HTTP/%s\r\nHost: x\r\nConnection: keep-alive\r\n\r\n" % earlier
        with proxy.connect() as caller:
            caller.send(first + second[:split])
            assert caller.receive().text == "OK"
            reply = caller.send(second[split:]).receive()
        assert (reply.status, "needs HTTP/1.1" in reply.text) == (status, status == 400), (earlier, split)


@pytest.mark.parametrize("space", [b"\t", b"\r\n ", b" \r\n\t"])
def test_oddly_spaced_encoding_is_understood_or_refused(proxy, space):
    """If we saw chunks where a gateway saw none, the body would run as the next request."""
    with proxy.connect() as caller:
        caller.send(POST + b"Transfer-Encoding:" + space + b'chunked\r\n\r\nc\r\n{"ttl":"1m"}\r\n0\r\n\r\n')
        reply = caller.receive()
    if reply.status != 400:
        claims = proxy.verify(reply.token)
        assert claims["exp"] - claims["iat"] == 60


def test_nul_in_a_body_or_a_later_request_does_not_count_against_the_head(proxy):
    binary = b"GET /livez HTTP/1.1\r\nHost: x\r\nContent-Length: 3\r\n\r\n\0\0\0"
    with proxy.connect() as caller:
        caller.send(binary + LIVEZ + binary + b"GET /livez HTTP/1.1\r\nX: \0\r\n\r\n")
        assert [caller.receive().status for _ in range(4)] == [200, 200, 200, 400]


@pytest.mark.parametrize("rest, status", [
    (b"1.1\r\n", 400), (b"1.1\r\nHost: a\r\nhost: a\r\n", 400), (b"1.0\r\nHost: a\r\nHost: b\r\n", 400),
    (b"1.0\r\n", 200),
])
def test_request_needs_one_host(proxy, rest, status):
    with proxy.connect() as caller:
        assert caller.send(b"GET /livez HTTP/" + rest + b"\r\n").receive().status == status


def test_header_limit(proxy):
    assert proxy.mint(headers={"X-Padding": "x" * 63 * KIB}).token
    assert proxy.mint(headers={"X-Padding": "x" * 64 * KIB}).status in (400, 431)
    assert proxy.mint(headers={f"X-{n}": "x" * KIB for n in range(64)}).status in (400, 431)


def test_body_limit(proxy):
    assert proxy.mint("{}".ljust(64 * KIB), {"X-Padding": "x" * 31 * KIB}).token
    assert proxy.mint(headers={"Content-Length": 64 * KIB + 1, "Expect": "100-continue"}).status == 413
    assert proxy.mint("{}".ljust(64 * KIB + 1)).status == 413


@pytest.mark.parametrize("start, filler", [
    (b"GET /", b"x"),
    (POST, b"X: y\r\n"),
    (POST + b"Transfer-Encoding: chunked\r\n\r\n", b"0"),
    (POST + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n"),
    pytest.param(b"", LIVEZ, marks=pytest.mark.slow),
], ids=["target", "headers", "chunk size", "chunks", "pipelining without reading"])
def test_endless_input_is_cut_off(proxy, start, filler):
    block = filler * (64 * KIB // len(filler))
    with proxy.connect() as caller, pytest.raises(ConnectionError):
        caller.send(start)
        # More than the kernel's buffers hold, less than the limit for all connections together.
        for _ in range(12 * KIB * KIB // len(block)):
            caller.send(block)
    assert proxy.mint().token


def test_input_buffered_over_all_connections_is_bounded(proxy, own):
    """400 unfinished bodies of 63 KiB are 24.6 MiB, so at least 139 must go to stay within 16 MiB."""
    callers = [own(proxy.connect()) for _ in range(400)]
    for caller in callers:
        with contextlib.suppress(ConnectionError):
            caller.send(POST + b"Content-Length: 65536\r\n\r\n" + b" " * 63 * KIB)
    wait_for(lambda: readable(*callers) >= 139, "connections to be dropped")
    assert readable(*callers) < 400, "they were dropped by the request deadline, not for their size"
    assert proxy.probe("/livez").status == 200

    for caller in callers:
        caller.close()
    proxy.wait_until(lambda: proxy.mint("{}".ljust(63 * KIB)).status == 200, "the memory to be released")


@pytest.mark.slow
def test_request_deadline_ends_slow_senders_but_not_busy_connections(proxy, own):
    busy = own(proxy.connect())
    idle = own(proxy.connect()).send(LIVEZ + b"\r\n")  # which starts no second request
    assert idle.receive().status == 200
    silent = own(proxy.connect())
    slow_headers = own(proxy.connect()).send(POST + b"X: ")
    slow_body = own(proxy.connect()).send(POST + b"Content-Length: 60000\r\n\r\n")

    def all_ended():
        assert busy.request("GET", "/livez").status == 200
        for caller in (slow_headers, slow_body):
            with contextlib.suppress(ConnectionError):
                caller.send(b"x")
        return readable(silent, slow_headers, slow_body) == 3

    wait_for(all_ended, "the slow senders to be dropped")
    assert busy.request("GET", "/livez").status == idle.request("GET", "/livez").status == 200
    assert not proxy.logs(decision="issued")


@pytest.mark.slow
def test_what_arrived_while_it_was_stopped_is_read_before_any_deadline(key_proxy, authority, own):
    files = dict(zip(["TLS_CERT_FILE", "TLS_KEY_FILE"], authority.issue()))
    proxy = key_proxy(PROBE_ADDR="127.0.0.1:0", **files).ready()
    proxy.tls = authority.client_context()
    large = encode_request("POST", KEYS_ROUTE, "{}".ljust(40 * KIB))
    fresh, halfway, long, silent = (own(proxy.connect()) for _ in range(4))
    plain = own(Connection(proxy.probe_url))
    halfway.send(MINT[:10])
    assert proxy.mint().token  # so all that was sent has been read

    proxy.send_signal(signal.SIGSTOP)
    deadlines = time.monotonic() + 11
    try:
        for caller, data in (fresh, MINT), (halfway, MINT[10:]), (long, large), (plain, LIVEZ):
            caller.send(data)
        wait_for(lambda: time.monotonic() > deadlines, "the deadlines to pass")
    finally:
        proxy.send_signal(signal.SIGCONT)
    assert [caller.receive().status for caller in (fresh, halfway, long, plain)] == [200] * 4
    wait_for(lambda: readable(silent), "the one that sent nothing to be dropped")


@pytest.mark.parametrize("cut", [-1, -3000])
def test_framing_counts_towards_the_size_however_it_is_split(proxy, cut):
    chunks = (b"1;" + b"a" * 994 + b"\r\n \r\n") * 263
    request = POST + b"Transfer-Encoding: chunked\r\n\r\n" + chunks + b"0\r\n\r\n"
    with proxy.connect() as caller:
        caller.send(request[:cut])
        assert proxy.probe("/livez").status == 200
        assert caller.send(request[cut:]).receive().status == 413


def test_a_refusal_reaches_a_client_that_is_still_sending(proxy):
    with proxy.connect() as caller:
        caller.send(POST + b"Content-Length: 200000\r\n\r\n")
        wait_for(lambda: readable(caller), "the refusal")
        for _ in range(20):
            caller.send(b" " * 10_000)
        assert caller.receive().refusal == (413, "invalid_request")


def test_half_closed_caller_gets_its_reply(plugin_proxy, plugin):
    gate = plugin.on_sign = Gate(plugin.sign)
    with plugin_proxy().ready().connect() as caller:
        caller.send(MINT)
        gate.wait_held()
        caller.socket.shutdown(socket.SHUT_WR)
        gate.open()
        assert caller.receive().token


@pytest.mark.parametrize("leaving", ["close", "reset", "flood"])
@pytest.mark.parametrize("stage", ["metadata", "mint", "failing mint"])
def test_callers_that_hang_up_leave_nothing_behind(plugin_proxy, plugin, metadata, stage, leaving):
    """What matters most here is the sanitizers' verdict when the proxy stops."""
    if stage == "metadata":
        gate = metadata.behaviour = Gate(metadata.behaviour)
    else:
        gate = plugin.on_sign = Gate(plugin.sign if stage == "mint" else lambda call: call.reply(500))
    proxy = plugin_proxy()
    callers = [proxy.connect().send(MINT) for _ in range(8)]
    gate.wait_held(1 if stage == "metadata" else 8)
    assert proxy.probe("/livez").status == 200
    for caller in callers:
        if leaving == "flood":
            caller.socket.setblocking(False)
            caller.socket.send(LIVEZ * 10_000)
        caller.close() if leaving == "close" else caller.reset()
    gate.open()
    proxy.wait_until(lambda: sum("decision" in line for line in proxy.logs()) >= 8, "the audit lines")
    plugin.on_sign = plugin.sign
    assert proxy.mint().token
