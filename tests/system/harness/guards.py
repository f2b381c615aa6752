"""What the guard's tests share."""

import jwt

from .client import Connection, encode_request
from .crypto import new_key
from .services import TOKEN_HEADER
from .standin import Server, hang


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def resigned(token, key, kid=None, **claims):
    """The token with these changes, signed by that key."""
    header = jwt.get_unverified_header(token)
    return jwt.encode({**claims_of(token), **claims}, key, "ES256", {**header, "kid": kid or header["kid"]})


def with_unknown_key(token):
    return resigned(token, new_key(), "unknown")


def refresh(guard, token):
    """Returns once the guard has asked for its view again, which a token with an unknown key makes it do."""
    guard.get("/", with_unknown_key(token))


class Front(Server):
    """Stands before the issuer, to show what a guard asks and to answer in its place."""

    def __init__(self, platform, tls=None):
        super().__init__(self.pass_on, tls)
        self._platform = platform
        self.statuses = []
        self.age = None

    def pass_on(self, call):
        sent = {name: value for name, value in call.headers.items() if name != "Host"}
        with self._platform.issuer.connect() as connection:
            reply = connection.request("GET", call.target, None, {**sent, "Connection": "close"})
        headers = {name: reply.headers[name] for name in ("ETag", "Age") if name in reply.headers}
        self.statuses.append(reply.status)
        call.reply(reply.status, reply.body, {**headers, **({"Age": self.age} if self.age else {})})


class Stream:
    """A reply that never ends, from an `application` through a guard."""

    def __init__(self, guard, application, token=None, target="/events"):
        def begin(call):
            self._upstream = call.socket
            call.socket.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            hang(call)
        application.script.append(begin)
        self._connection = Connection(guard.url)
        shown = {TOKEN_HEADER: f"Bearer {token}"} if token else {}
        self._connection.send(encode_request("GET", target, None, shown))
        assert self._connection.receive("HEAD").status == 200

    def flows(self):
        received = b""
        try:
            self._upstream.sendall(b"event")
            while b"event" not in received and (more := self._connection.socket.recv(100)):
                received += more
        except OSError:
            pass
        return b"event" in received

    def wait_cut(self):
        self._connection.rest()

    def close(self):
        if self._connection.socket.fileno() >= 0:
            self._connection.reset()
