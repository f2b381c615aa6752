"""Both ends of a relay as bare sockets, so that a test decides every byte and its order."""

import contextlib
import http.client
import select
import socket
import struct
from types import SimpleNamespace

from .services import allow, service
from .support import PATIENCE, wait_for

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"Transfer-Encoding: chunked"
STREAM = b"HTTP/1.1 200 OK\r\n" + CHUNKED + b"\r\n\r\n"
WEBSOCKET = (b"Upgrade: websocket", b"Connection: Upgrade")
SWITCH = b"\r\n".join([b"HTTP/1.1 101 Switching Protocols", *WEBSOCKET, b"", b""])


def head(target=b"/open/", *fields, method=b"GET", version=b"1.1"):
    return b"\r\n".join([b"%s %s HTTP/%s" % (method, target, version), b"Host: app", *fields, b"", b""])


def post(*fields):
    return head(b"/open/", *fields, method=b"POST")


class End:
    """It reads no further than it is asked to."""

    def __init__(self, sock):
        self.sock = sock
        sock.settimeout(PATIENCE)

    def send(self, data):
        self.sock.sendall(data)
        return self

    def read(self, count):
        data = b""
        while len(data) < count and (more := self.sock.recv(count - len(data))):
            data += more
        return data

    def expect(self, data):
        assert self.read(len(data)) == data
        return self

    def head(self):
        data = b""
        while not data.endswith(b"\r\n\r\n"):
            byte = self.sock.recv(1)
            assert byte, f"closed after {data}"
            data += byte
        return data

    def rest(self):
        """All up to a proper end. A reset raises."""
        return b"".join(iter(lambda: self.sock.recv(1 << 16), b""))

    def reply(self, method="GET"):
        """By Python's own parser; `body` is added."""
        reply = http.client.HTTPResponse(self, method=method)
        reply.begin()
        reply.body = b"".join(iter(lambda: reply.read(1 << 16), b""))
        return reply

    def makefile(self, mode):
        """For http.client, whose own buffer would swallow the next reply."""
        raw = self.sock.makefile(mode, buffering=0)
        return SimpleNamespace(read=self.read, readline=raw.readline, close=raw.close, flush=raw.flush)

    def has_input(self):
        poller = select.poll()
        poller.register(self.sock, select.POLLIN)
        return bool(poller.poll(0))

    def half_close(self):
        self.sock.shutdown(socket.SHUT_WR)
        return self

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self.sock.close()


class Ends:
    """A listener for the application's ends. Set `front` to the Endpoint that relays to it."""

    def __init__(self, own, host="127.0.0.1"):
        self._own = own
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.listener = own(socket.create_server((host, 0), family=family))
        self.listener.settimeout(PATIENCE)
        self.port = self.listener.getsockname()[1]
        self.front = self.tls = None

    def guarded(self, platform, **settings):
        """Anyone may ask for /open/*, and nobody without a token for anything else."""
        platform.start(service({"anonymous": True, "requests": ["/open/*"]}, allow("shop/web")))
        self.front = platform.guard(f"http://localhost:{self.port}", **settings)
        return self

    def client(self, data=b""):
        return self._own(End(socket.create_connection(("127.0.0.1", self.front.port)))).send(data)

    def accept(self):
        sock = self.listener.accept()[0]
        sock.settimeout(PATIENCE)
        return self._own(End(self.tls.wrap_socket(sock, server_side=True) if self.tls else sock))

    def pair(self, request=head()):
        """A client that has sent this, and the application's end, which has read the head."""
        client = self.client(request)
        app = self.accept()
        app.request = app.head()
        return client, app

    def settle(self):
        """Once this is answered, the relay has dealt with all that was sent before."""
        client = self.client()
        for _ in range(3):
            assert client.send(head(b"/closed")).reply().status == 401
        client.close()

    def fill(self, streams):
        """Sends on chunked replies that no client reads, until the relay takes no more of any."""
        for _, app in streams:
            app.send(b"40000000\r\n").sock.setblocking(False)
            app.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)  # or the kernel holds gigabytes

        def is_full():
            self.settle()
            taken = 0
            for _, app in streams:
                with contextlib.suppress(BlockingIOError):
                    taken += app.sock.send(bytes(1 << 19))
            return taken == 0
        wait_for(is_full, "the buffers to fill")
