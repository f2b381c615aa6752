"""Servers that the oauth signer asks: a stand-in that tests control, and the real oidc-provider."""

import json
import subprocess
import time
import uuid
from pathlib import Path
from urllib.parse import parse_qs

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
