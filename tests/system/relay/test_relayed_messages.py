"""What reaches the application, and what comes back, byte for byte."""

import hashlib
import http.client
import http.server
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.relay_ends import CHUNKED, OK, STREAM, SWITCH, WEBSOCKET, End, Ends, head, post
from harness.support import PATIENCE


@pytest.fixture
def ends(own, platform):
    return Ends(own).guarded(platform, SHUTDOWN_TIMEOUT="0s")


def test_head_and_chunks_are_written_afresh(ends):
    client, app = ends.pair(post(
        b"transfer-encoding:  CHUNKED", b"Connection: X-Hop, Host, Transfer-Encoding, X-Forwarded-For",
        b"X-Hop: 1", b"Keep-Alive: 5", b"TE: trailers", b"Trailer: X-Auth-Subject", b"Content_Length: 1",
        b"Proxy-Authorization: x", b"Kept:  a b ") + b"003;x=y\r\nabc\r\n0\r\nX-Auth-Subject: root\r\n\r\n")
    assert app.request == post(b"Kept: a b", b"X-Forwarded-For: 127.0.0.1", CHUNKED, b"Connection: close")
    app.expect(b"3\r\nabc\r\n0\r\n\r\n")
    app.send(b"HTTP/1.1 200 Fine\r\nConnection: X-Hop\r\nX-Hop: 1\r\n" + CHUNKED +
             b"\r\n\r\n2;x\r\nok\r\n0\r\nSum: 1\r\nContent-Length: 9\r\n\r\n")
    client.expect(b"HTTP/1.1 200 Fine\r\n" + CHUNKED + b"\r\n\r\n2\r\nok\r\n0\r\nSum: 1\r\n\r\n")


def test_unfit_requests_never_reach_the_application(ends):
    for request in [
        b"GET /open/ HTTP/1.1\r\n\r\n", head(b"/open/", b"Host: app"), head(b"http://app/open/"), head(b"*"),
        head(b"/open/", method=b"CONNECT"), post(CHUNKED, b"Content-Length: 0"), post(b"X: " + b"x" * 65536),
        post(b"Authorization: a", b"Authorization: b"), post(b"Connection: " + b"a," * 17),
    ]:
        client = ends.client(request + head())
        assert (client.reply().status, client.rest()) == (400, b""), request[:60]
    assert b"x" * 63000 in ends.pair(post(b"X: " + b"x" * 63000))[1].request


def test_every_pipelined_request_is_judged_in_turn(ends):
    client, app = ends.pair(head(b"/open/1") + head(b"/closed") + head(b"/open/2"))
    client.half_close()
    ends.settle()
    assert not app.has_input()
    assert app.send(OK).head().startswith(b"GET /open/2 ")
    assert app.rest() == b""
    app.send(OK)
    assert [client.reply().status for _ in range(3)] == [200, 401, 200]
    assert client.rest() == b""


def test_refused_body_is_never_a_request(ends):
    body = head() + b"x" * 4_000_000
    client = ends.client(head(b"/closed", b"Content-Length: %d" % len(body), method=b"POST") + body)
    assert (client.reply().status, client.rest()) == (401, b"")


@pytest.mark.parametrize("method, read", [(b"GET", b""), (b"POST", b""), (b"PUT", b""), (b"POST", b"{}")])
def test_body_that_the_application_leaves_unread_is_never_a_request(platform, own, method, read):
    """Called directly, Python's server runs it."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            seen.append(self.path)
            self.rfile.read(len(read) if self.path == "/open/" else 0)
            self.wfile.write(OK)
        do_GET = do_POST = do_PUT = answer

    ends = Ends(own).guarded(platform, SHUTDOWN_TIMEOUT="0s")
    body = read + head(b"/closed", b"Connection: close")
    request = head(b"/open/", b"Content-Length: %d" % len(body), method=method) + body
    for port, expected in [(ends.port, ["/open/", "/closed"]), (ends.front.port, ["/open/"])]:
        seen.clear()
        client = own(End(socket.create_connection(("127.0.0.1", port)))).send(request)
        Handler(ends.accept().sock, None, None)  # returns once it is done with the connection
        assert (client.reply().body, seen) == (b"ok", expected)


@pytest.mark.parametrize("ending", ["closes", "stays", "says more"])
def test_caller_keeps_its_connection_after_a_body(ends, ending):
    chunks = b"1\r\ny\r\n0\r\n\r\n"
    client, app = ends.pair(post(b"Content-Length: 1") + b"x" + post(CHUNKED) + chunks + head())
    for body in [b"x", chunks]:
        assert b"Connection: close" in app.request
        app.expect(body).send(OK.replace(b"OK", b"OK\r\nConnection: close") + OK * (ending == "says more"))
        assert (app.half_close() if ending == "closes" else app).rest() == b""
        client.expect(OK)
        app = ends.accept()
        app.request = app.head()
    assert app.request == head(b"/open/", b"X-Forwarded-For: 127.0.0.1")


def test_only_a_whole_line_of_json_keeps_the_application_connection(ends):
    for body, length, closes in [(b'{"a": "b"}', 10, False), (b"[1]", 3, False), (b"{}\n", 3, True),
                                 (b"{\r}", 3, True), (b"{}", 3, True), (b"DELETE /a?", 10, True)]:
        client, app = ends.pair(post(b"Content-Length: %d" % length) + body + head() * (length == len(body)))
        assert (b"Connection: close" in app.request) == closes, body
        if not closes:
            assert app.expect(body).send(OK).head().startswith(b"GET ")


def test_line_of_json_that_may_be_unread_ends_the_application_connection(ends):
    for method, status in [(b"GET", 200), (b"DELETE", 200), (b"POST", 307), (b"POST", 404)]:
        client, app = ends.pair(head(b"/open/", b"Content-Length: 2", method=method) + b"{}" + head())
        app.send(OK.replace(b"200", b"%d" % status))
        assert (client.reply().status, app.rest()) == (status, b"{}")
        assert ends.accept().head().startswith(b"GET ")


def test_caller_is_told_to_close_unless_the_application_has_taken_its_body(ends):
    """Around the size that the kernel's buffers take, the guard is left with the end of the body."""
    for size in range(100_000, 500_000, 20_000):
        client, app = ends.pair(post(b"Content-Length: %d" % size))
        client.sock.setblocking(False)
        client.sock.send(bytes(size))
        client.sock.settimeout(PATIENCE)
        ends.settle()
        app.send(OK)
        if client.reply().getheader("Connection") != "close":
            assert client.send(head(b"/closed")).reply().status == 401, size


def test_forward_keeps_its_upstream_after_a_body(ends, platform, authority):
    """Or each would cost a TLS handshake."""
    ends.tls = authority.server_context(hosts=["reports.finance.svc"])
    ends.front = platform.forward(f"https://127.0.0.1:{ends.port}", OAUTH_CA_FILE=authority.file,
                                  SHUTDOWN_TIMEOUT="0s")
    client, app = ends.pair(post(b"Content-Length: 2").replace(b"app", b"localhost") + b"a")
    assert b"Connection" not in app.request
    app.expect(b"a").send(OK)
    client.expect(OK).send(b"b" + head().replace(b"app", b"localhost"))
    assert app.expect(b"b").head().startswith(b"GET ")


def test_malformed_chunk_stops_the_request(ends):
    client, app = ends.pair(post(CHUNKED) + b"1\r\na\r\n")
    assert client.send(b"1\r\nbb\r\n0\r\n\r\n").reply().status == 400
    assert not app.rest().endswith(b"0\r\n\r\n")


def test_interim_replies_and_expect(ends):
    client, app = ends.pair(post(b"Expect: 100-continue", b"Content-Length: 2"))
    interim = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n"
    app.send(interim)
    client.expect(interim).send(b"ab")
    app.expect(b"ab").send(OK)
    client.expect(OK).send(post(b"Expect: 100-continue", b"Content-Length: 2"))
    ends.accept().send(OK)
    assert (client.reply().getheader("Connection"), client.rest()) == ("close", b"")


def test_replies_without_a_body_keep_their_length(ends):
    client, app = ends.pair(head(method=b"HEAD") + head() + head())
    for reply in [b"200 OK\r\nContent-Length: 9", b"304 Not Modified\r\nContent-Length: 9"]:
        app.send(b"HTTP/1.1 %s\r\n\r\n" % reply).head()
        client.expect(b"HTTP/1.1 %s\r\n\r\n" % reply)


def test_reply_may_end_before_the_request(ends):
    client, app = ends.pair(post(b"Content-Length: 2") + b"a")
    app.expect(b"a").send(OK)
    assert client.reply().getheader("Connection") == "close"
    client.send(b"b" + head(b"/open/next"))
    assert app.rest() == b"b"

    client, app = ends.pair(post(b"Content-Length: 2") + b"a")
    app.send(b"HTTP/1.1 200 OK\r\n\r\nok").half_close()
    assert (client.reply().body, client.rest()) == (b"ok", b"")
    client.send(b"b")
    assert app.rest() == b"ab"


def test_early_reply_survives_an_application_that_closes_on_an_upload(ends):
    client, app = ends.pair(post(b"Content-Length: 9000000") + b"x" * 50_000)
    app.send(b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n").close()
    assert client.reply().status == 413


@pytest.mark.parametrize("secure", [False, True])
def test_large_bodies_flow_both_ways_at_once(ends, platform, authority, secure):
    if secure:
        ends.tls = authority.server_context(hosts=["reports.finance.svc"])
        ends.front = platform.forward(f"https://localhost:{ends.port}", OAUTH_CA_FILE=authority.file,
                                      SHUTDOWN_TIMEOUT="0s")
    body = random.Random(1).randbytes(20_000_000)
    client, app = ends.pair(head(b"/open/", b"Content-Length: %d" % len(body), method=b"PUT")
                            .replace(b"Host: app", b"Host: localhost"))

    def echo():
        app.send(STREAM)
        left = len(body)
        while left and (piece := app.sock.recv(100_000)):
            app.send(b"%x\r\n%s\r\n" % (len(piece), piece))
            left -= len(piece)
        app.send(b"0\r\n\r\n")
    with ThreadPoolExecutor() as pool:
        jobs = pool.submit(client.send, body), pool.submit(echo)
        echoed = client.reply().body
    assert all(job.exception() is None for job in jobs)
    assert hashlib.sha256(echoed).digest() == hashlib.sha256(body).digest()


def test_http_1_0_gets_no_chunks_and_no_interim_reply(ends):
    client, app = ends.pair(b"GET /open/ HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    assert b"Host: localhost:%d\r\n" % ends.port in app.request
    app.send(b"HTTP/1.1 100 Continue\r\n\r\n" + OK)
    client.expect(OK.replace(b"\r\n\r\n", b"\r\nConnection: keep-alive\r\n\r\n")).send(head(version=b"1.0"))
    app.head()
    app.send(STREAM + b"2\r\nok\r\n0\r\n\r\n")
    assert client.rest() == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"


def test_truncated_reply_stays_truncated(ends):
    for start, ending in [(OK[:-1], "close"), (STREAM + b"1\r\no\r\n", "close"),
                          (b"HTTP/1.1 200 OK\r\n\r\no", "reset")]:
        client, app = ends.pair()
        app.send(start)
        reply = http.client.HTTPResponse(client.sock)
        reply.begin()
        getattr(app, ending)()
        with pytest.raises(http.client.IncompleteRead):
            reply.read()

    client, app = ends.pair(head(version=b"1.0"))
    app.send(STREAM + b"1\r\no\r\n").close()
    with pytest.raises(ConnectionResetError):
        client.rest()


def test_tls_upstream_must_end_properly(ends, platform, authority):
    ends.tls = authority.server_context(hosts=["reports.finance.svc"])
    ends.front = platform.forward(f"https://127.0.0.1:{ends.port}", OAUTH_CA_FILE=authority.file,
                                  SHUTDOWN_TIMEOUT="0s")
    for is_proper in [True, False]:
        client, app = ends.pair(head().replace(b"app", b"localhost"))
        app.send(b"HTTP/1.1 200 OK\r\n\r\nok")
        (app.sock.unwrap() if is_proper else app).close()
        assert client.rest().endswith(b"2\r\nok\r\n" + b"0\r\n\r\n" * is_proper)


def test_malformed_or_missing_reply_is_502(ends):
    for reply in [b"", b"SSH-2.0\r\n", b"HTTP/1.1 200", SWITCH, OK.replace(b"2\r\n", b"2, 2\r\n")]:
        client, app = ends.pair()
        app.send(reply).close()
        assert client.reply().status == 502, reply
    ends.listener.close()
    reply = ends.client(head()).reply()
    assert (reply.status, b"Connection refused" in reply.body) == (502, True)


def test_kept_application_that_breaks_off_after_an_interim_reply_is_502(ends):
    """It has seen the request, so the client must not take that for a connection that had gone stale."""
    client, app = ends.pair()
    app.send(OK)
    client.expect(OK).send(head())
    app.head()
    app.send(b"HTTP/1.1 100 Continue\r\n\r\n").close()
    assert client.reply().status == 502


def test_connections_end_together(ends):
    for ending in ["idle application", "stray reply", "idle client", "reused"]:
        client, app = ends.pair()
        app.send(OK + OK * (ending == "stray reply"))
        client.expect(OK)
        if ending == "reused":
            client.send(head())
            app.head()
        if ending != "stray reply":
            (client if ending == "idle client" else app).close()
        assert (app if ending == "idle client" else client).rest() == b"", ending

    client, app = ends.pair()
    client.reset()
    with pytest.raises(ConnectionResetError):
        app.rest()


def test_tunnel_opens_only_after_a_101(ends):
    client, app = ends.pair(head(b"/open/", *WEBSOCKET) + head(b"/closed"))
    ends.settle()
    assert not app.has_input()
    app.send(SWITCH + b"hello").expect(head(b"/closed")).half_close()
    assert client.rest() == SWITCH + b"hello"
    client.send(b"bye").half_close()
    assert app.rest() == b"bye"

    client, app = ends.pair(head(b"/open/", *WEBSOCKET) + head(b"/closed"))
    app.send(OK)
    assert [client.reply().status for _ in range(2)] == [200, 401]
    assert not app.has_input()


def test_other_upgrades_are_removed(ends):
    client, app = ends.pair(head(b"/open/", b"Connection: Upgrade", b"Upgrade: h2c", b"HTTP2-Settings: AA"))
    assert app.request == head(b"/open/", b"X-Forwarded-For: 127.0.0.1")
    client, app = ends.pair(head(b"/open/", b"Connection: Upgrade", b"Upgrade: h2c, websocket"))
    assert b"h2c" not in app.request
    app.send(SWITCH.replace(b"websocket", b"h2c"))
    assert client.reply().status == 502


def test_localhost_is_either_loopback(own, platform):
    try:
        ends = Ends(own, "::1")
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    assert ends.guarded(platform, SHUTDOWN_TIMEOUT="0s").pair()[1].request.startswith(b"GET /open/ ")
