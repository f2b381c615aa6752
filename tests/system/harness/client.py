"""HTTP as a caller speaks it, well formed or not."""

import http.client
import json
import socket
import struct
from dataclasses import dataclass
from urllib.parse import urlsplit

from .support import PATIENCE


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def token(self):
        """The token in a successful reply from /v1/admin/keys."""
        assert self.status == 200, self.body
        return self.json["value"]

    @property
    def refusal(self):
        """The status and code of a well-formed API error."""
        assert self.status >= 400, self.body
        assert self.headers.get_content_type() == "application/json"
        assert list(self.json) == ["error", "error_description"]
        assert self.json["error_description"]
        return self.status, self.json["error"]


def encode_request(method, target, body=None, headers=None):
    """A body that is neither text nor bytes is sent as JSON."""
    fields = {"Host": "127.0.0.1", **(headers or {})}
    if body is not None:
        if not isinstance(body, (str, bytes)):
            body = json.dumps(body)
            fields.setdefault("Content-Type", "application/json")
        body = body.encode() if isinstance(body, str) else body
        fields["Content-Length"] = len(body)
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + (body or b"")


def abort(sock):
    """Closes with a reset instead of a FIN."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


class Connection:
    """One connection, on which sending and receiving are separate steps."""

    def __init__(self, url, tls=None):
        parts = urlsplit(url)
        self.socket = socket.create_connection((parts.hostname, parts.port), timeout=PATIENCE)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=parts.hostname)
        self._input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def receive(self, method="POST"):
        line = self._input.readline()
        if not line:
            raise ConnectionError("closed without a reply")
        assert line.startswith(b"HTTP/1."), line
        status = int(line.split()[1])
        headers = http.client.parse_headers(self._input)
        if method == "HEAD" or status < 200:
            return Reply(status, headers, b"")
        return Reply(status, headers, self._input.read(int(headers.get("Content-Length", -1))))

    def request(self, method, target, body=None, headers=None):
        return self.send(encode_request(method, target, body, headers)).receive(method)

    def rest(self):
        """Waits for the server to close, and returns what it sent until then."""
        received = b""
        try:
            while chunk := self._input.read1():
                received += chunk
        except ConnectionResetError:
            pass
        return received

    def close(self):
        self._input.close()
        self.socket.close()

    def reset(self):
        self._input.close()
        abort(self.socket)


def accepts_connections(url):
    try:
        Connection(url).close()
    except ConnectionError:
        return False
    return True
