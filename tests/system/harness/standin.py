"""A scriptable loopback server, and the ways in which it can misbehave.

A behaviour is a function of one Call. A server plays its `script` first, one entry for each request,
and after that its `behaviour`.
"""

import contextlib
import http.client
import json
import socket
import threading
from collections import deque
from dataclasses import dataclass

from .client import abort
from .support import ReservedPort, wait_for


@dataclass
class Call:
    """A request that a stand-in received."""

    method: str
    target: str
    headers: http.client.HTTPMessage
    body: bytes
    socket: socket.socket

    def reply(self, status=200, body=b"", headers=None):
        if not isinstance(body, (str, bytes)):
            body = json.dumps(body)
        body = body.encode() if isinstance(body, str) else body
        fields = {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.socket.sendall(f"HTTP/1.1 {status} Status\r\n{head}\r\n".encode() + body)


class Drop(Exception):
    """Raised by a behaviour to end the connection."""

    def __init__(self, with_reset=False):
        self.with_reset = with_reset


def answer(status=200, body=b"", headers=None):
    return lambda call: call.reply(status, body, headers)


def redirect(location, status=302):
    return answer(status, headers={"Location": location})


def send_raw(data, with_reset=False):
    """Sends these bytes, whatever they are, and ends the connection."""
    def behaviour(call):
        call.socket.sendall(data)
        raise Drop(with_reset)
    return behaviour


hang_up = send_raw(b"")
reset = send_raw(b"", with_reset=True)


def hang(call):
    """Says nothing until the peer gives up."""
    while call.socket.recv(4096):
        pass
    raise Drop()


class Gate:
    """A behaviour that holds each request until open(), and then passes it on."""

    def __init__(self, behaviour):
        self._behaviour = behaviour
        self._opened = threading.Event()
        self.held = []

    def __call__(self, call):
        self.held.append(call)
        if not self._opened.wait(120):
            raise Drop()
        self._behaviour(call)

    def wait_held(self, count=1):
        wait_for(lambda: len(self.held) >= count, f"{count} requests at the gate")

    def open(self):
        self._opened.set()


class Server:
    """Keeps its port from creation to close(), and refuses connections whenever it is not up()."""

    def __init__(self, behaviour=answer(404), tls=None):
        self.behaviour = behaviour
        self.script = deque()
        self.tls = tls
        self.on_connect = None  # a behaviour that meets the first bytes, instead of TLS and HTTP
        self.calls = []
        self.connections = 0
        self.port = ReservedPort()
        self._listener = None
        self._acceptor = None
        self._sockets = set()

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://{self.port.address}"

    def up(self):
        return self._listen("127.0.0.1", self.port.number)

    def up_in_place_of(self, other, host):
        """Listens on the other's port at another loopback address, as a service that has moved does."""
        return self._listen(host, other.port.number)

    def _listen(self, host, port):
        self._listener = socket.create_server((host, port), backlog=512)
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()
        return self

    def down(self):
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        for sock in list(self._sockets):
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        return self

    def close(self):
        self.down()
        self.port.close()

    def wait_calls(self, count=1):
        """Waits for that many requests beyond those received so far."""
        wanted = len(self.calls) + count
        wait_for(lambda: len(self.calls) >= wanted, f"{count} more requests to {self.url}")

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = listener.accept()
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self.tls and not self.on_connect:
                    sock = self.tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
                self.connections += 1
                self._sockets.add(sock)
                threading.Thread(target=self._serve, args=[sock, self.on_connect], daemon=True).start()

    def _serve(self, sock, on_connect):
        try:
            if on_connect:
                on_connect(Call("", "", None, sock.recv(65536), sock))
            else:
                self._serve_requests(sock)
        except Drop as drop:
            if drop.with_reset:
                abort(sock)
        except OSError:
            self._linger(sock)
        finally:
            self._sockets.discard(sock)
            sock.close()

    @staticmethod
    def _linger(sock):
        """Closing with unread input would send a reset, which can overtake a TLS alert."""
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_WR)
            while sock.recv(4096):
                pass

    def _serve_requests(self, sock):
        with sock.makefile("rb") as stream:
            while len(words := stream.readline().decode().split()) == 3:
                headers = http.client.parse_headers(stream)
                body = stream.read(int(headers.get("Content-Length", 0)))
                call = Call(words[0], words[1], headers, body, sock)
                try:
                    behaviour = self.script.popleft()
                except IndexError:
                    behaviour = self.behaviour
                self.calls.append(call)
                behaviour(call)
