"""Servers that the oauth signer asks: a stand-in that tests control, and the real oidc-provider."""

import json
import subprocess
import time
import uuid
from email.utils import formatdate
from pathlib import Path
from urllib.parse import parse_qs

import jwt

from .node import node_command
from .standin import Server
from .support import ReservedPort, wait_for
from .trust import without_none

GRANTS = ["token-exchange", "client-credentials", "jwt-bearer"]


def form_of(call):
    return parse_qs(call.body.decode(), keep_blank_values=True)


class TokenServer(Server):
    """Gives everyone a new opaque token. `changes` go into each reply, where None removes."""

    def __init__(self, tls=None):
        super().__init__(self.grant, tls)
        self.token_url = self.url + "/token"
        self.changes = {}
        self.tokens = []
        self.granted = []  # the monotonic time and the form of each

    def grant(self, call):
        token = uuid.uuid4().hex
        self.tokens.append(token)
        self.granted.append((time.monotonic(), form_of(call)))
        reply = {"access_token": token, "token_type": "Bearer", "expires_in": 3600, **self.changes}
        call.reply(200, without_none(reply))


class JwtServer(TokenServer):
    """Gives JWTs of an hour by the clock `now`. `claims` and `headers` take changes as `changes` does."""

    def __init__(self):
        super().__init__()
        self.now = time.time
        self.claims = {}
        self.headers = {}

    def grant(self, call):
        now = int(self.now())
        claims = {"jti": uuid.uuid4().hex, "iat": now, "exp": now + 3600, **self.claims}
        self.tokens.append(jwt.encode(without_none(claims), "k" * 32))
        call.reply(200, without_none({"access_token": self.tokens[-1], "expires_in": 3600, **self.changes}),
                   without_none({"Date": formatdate(now, usegmt=True), **self.headers}))


class OidcProvider:
    """See oidc_provider.mjs for its clients. `keys` sign the identities that it accepts."""

    def __init__(self, directory, keys, secret):
        source = Path(__file__).with_name("oidc_provider.mjs").read_text()
        command = node_command(directory, source, "oidc-provider", "jose")
        self.port = ReservedPort()
        self.url = f"http://{self.port.address}"
        log = directory / "oidc-provider.log"
        with open(log, "wb") as out:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env={
                "ISSUER": self.url, "KEYS": json.dumps({"keys": keys}), "SECRET": secret})
        wait_for(lambda: "listening" in log.read_text() or self.process.poll() is not None, "oidc-provider")
        assert self.process.poll() is None, log.read_text()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.port.close()
