"""A connection on which the test decides when each byte is sent and read, plain or over TLS."""

import contextlib
import http.client
import io
import re
import resource
import select
import socket
import ssl
import struct
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from .client import Reply, abort, encode_request
from .libssl import Session
from .proxy import KEYS_ROUTE
from .support import PATIENCE, wait_for

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
EVERYTHING = 1 << 20
TOKEN = re.compile(rb'"(?:value|access_token)":"([\w.-]+)"')

# A crowd needs more descriptors than the usual soft limit.
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)


@dataclass
class FarEnd:
    """The proxy's socket, as the kernel sees it."""

    unread: int
    written: int  # since the connect
    room: int  # how much more it may queue before poll() stops calling it writable


def far_end(sock):
    """Asks as `ss` does, by sock_diag(7), but fast enough for a loop. None once the proxy has closed it."""
    netlink_sock_diag, by_family, tcp_info, memory_info, established, close_wait = 4, 20, 2, 7, 1, 8
    try:
        (host, port), (peer_host, peer_port) = sock.getsockname(), sock.getpeername()
    except OSError:
        return None
    wanted = 1 << tcp_info - 1 | 1 << memory_info - 1
    query = (struct.pack("=BBBxi", socket.AF_INET, socket.IPPROTO_TCP, wanted, -1) +
             struct.pack("!HH16s16sIq", peer_port, port, *map(socket.inet_aton, (peer_host, host)), 0, -1))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netlink_sock_diag) as kernel:
        kernel.send(struct.pack("=IHH8x", 16 + len(query), by_family, 1) + query)
        answer = kernel.recv(4096)
    if struct.unpack_from("=H", answer, 4) != (by_family,) or answer[17] not in (established, close_wait):
        return None
    unread, unacknowledged = struct.unpack_from("=II", answer, 72)
    attributes, at = {}, 88
    while at < len(answer):
        length, kind = struct.unpack_from("=HH", answer, at)
        attributes[kind] = answer[at + 4:at + length]
        at += length + 3 & ~3
    [acknowledged] = struct.unpack_from("=Q", attributes[tcp_info], 120)
    limit, _, queued = struct.unpack_from("=III", attributes[memory_info], 12)
    return FarEnd(unread, acknowledged + unacknowledged, limit * 2 // 3 - queued)


class Wire:
    """Only the methods that say so wait. A connection that the proxy has closed is no error: see `ended`."""

    def __init__(self, url, tls=None, narrow=False):
        """`tls` is a version. A narrow connection takes few bytes unless they are read, so it can clog()."""
        self.socket = socket.socket()
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if narrow:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.socket.settimeout(PATIENCE)
        self.ended = self.socket.connect_ex((urlsplit(url).hostname, urlsplit(url).port)) != 0
        self.socket.setblocking(False)
        self.tls = tls
        self.session = Session(tls) if tls else None
        self.unsent = b""
        self.received = b""
        self._parsed = 0

    # Sending

    def handshake(self):
        """Waits for it."""
        if self.session:
            self.exchange_until(lambda: self.session.established, "the handshake")
        return self

    def queue(self, data):
        if not self.session:
            self.unsent += data
        elif not self.handshake().ended:
            self.session.encrypt(data)
        return self

    def key_update(self, ask_peer=True):
        if not self.handshake().ended:
            self.session.key_update(ask_peer)
        return self

    def flush(self, most=EVERYTHING):
        if self.session:
            self.unsent += self.session.output()
        try:
            if self.unsent:
                self.unsent = self.unsent[self.socket.send(self.unsent[:most]):]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent = b""
        return self

    def taken_in(self):
        """Sends what fits, and tells whether the proxy has read it all, or else has closed."""
        end = far_end(self.flush().socket)
        return not end or not (self.unsent or end.unread)

    def clog(self, request):
        """Repeats a request, and leaves the replies, until the proxy has written them all and its socket
        is no longer writable. What it writes next is then late. Returns the number of requests."""
        parsed, ends = self._parsed, []
        for _ in range(2):  # to learn a reply's size; the first may bring the answer to a KeyUpdate with it
            self.queue(request).receive()
            ends.append(far_end(self.socket))
        self._parsed, count = parsed, 2
        while all(ends) and (before := far_end(self.socket)) and before.room >= 0:
            size = ends[1].written - ends[0].written
            batch = max(before.room // (3 * size), 1)
            self.queue(request * batch).flush()
            count += batch

            def answered():
                end = far_end(self.socket)
                return not end or end.room < 0 or end.written - before.written > (batch - 1) * size
            wait_for(answered, "replies to be written")
        return count

    # Receiving

    def read(self, most=EVERYTHING):
        with contextlib.suppress(BlockingIOError):
            while most > 0 and not self.ended:
                try:
                    data = self.socket.recv(min(most, 65536))
                except ConnectionError:
                    data = b""
                most -= len(data)
                self.received += self.session.decrypt(data) if self.session else data
                self.ended = not data or bool(self.session and self.session.over)
        return self

    def exchange_until(self, condition, what):
        """Sends and reads until the condition has a value, which it returns, or the connection ends."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()) and not self.ended:
            poller = select.poll()
            poller.register(self.socket, select.POLLIN | (select.POLLOUT if self.flush().unsent else 0))
            assert poller.poll(max(deadline - time.monotonic(), 0) * 1000), f"waited {PATIENCE} s for {what}"
            self.read()
        return value

    def next_reply(self, has_body=True):
        """The next reply, if all of it has been read."""
        start = self.received.find(b"\r\n\r\n", self._parsed) + 4
        if start < 4:
            return None
        line, _, fields = self.received[self._parsed:start].partition(b"\r\n")
        assert re.fullmatch(rb"HTTP/1\.[01] \d{3} [ -~]*", line), line
        status, headers = int(line.split()[1]), http.client.parse_headers(io.BytesIO(fields))
        end = start + (int(headers["Content-Length"]) if has_body and status != 100 else 0)
        if end > len(self.received):
            return None
        self._parsed = end
        return Reply(status, headers, self.received[start:end])

    def receive(self):
        """Waits for the next reply. None if the connection ends first."""
        return self.exchange_until(self.next_reply, "a reply")

    @property
    def tokens(self):
        return [token.decode() for token in TOKEN.findall(self.received)]

    def close(self, with_reset=True):
        if self.socket.fileno() < 0:
            return
        self.ended = True
        if self.session:
            self.session.close()
            self.session = None
        abort(self.socket) if with_reset else self.socket.close()


def padded_mint(size, headers=None):
    """A good request of about that many bytes, up to 95,000."""
    body = min(size, 65_000)
    padding = {"X-Padding": "x" * (size - body)} if size > body else {}
    return encode_request("POST", KEYS_ROUTE, "{}".ljust(body), {**padding, **(headers or {})})


# While these wait for the signer, or for their last byte, they cost more than the listeners' 16 MiB.
BUDGET_SPENDERS = [95_000] * 190 + [6_000] * 40


def send_all(wires, requests):
    """One after another, so that no request is evicted half read to make room for the next."""
    for wire, request in zip(wires, requests):
        wait_for(wire.queue(request).taken_in, "the proxy to read a request")


def late_continue(wire, headers=None):
    """On a clogged wire, leaves a whole request with the proxy, which still owes its "100 Continue".
    Writing that will also finish a KeyUpdate, and so run the callbacks of a handshake."""
    request = padded_mint(20_000, {"Expect": "100-continue", **(headers or {})})
    head, gap, body = request.partition(b"\r\n\r\n")
    send_all([wire.key_update()], [head + gap])
    send_all([wire], [body])
