"""A proxy with gates, whose trust file a test can change."""

import json

from .support import replace_file
from .trust import QUICK_RETRIES

GATES = [{"name": "reports", "scopes": ["read"]},
         {"name": "admin", "scopes": ["read", "write"], "audiences": ["console", "api"]}]


def ask(proxy, token, gate="reports", method="GET", rest="", headers=None):
    shown = {"Authorization": f"Bearer {token}"} if token else {}
    return proxy.request(method, f"/auth/{gate}{rest}", None, {**shown, **(headers or {})})


def passed_token(reply):
    """The token that an admission hands to the backend."""
    assert (reply.status, reply.body) == (200, b"")
    return reply.headers["Authorization"].removeprefix("Bearer ")


class Gated:
    """`sections` replace those of the trust file. The service's audiences are api and console."""

    def __init__(self, key_proxy, path, idp, settings=None, **sections):
        self.path, self.idp = path, idp
        self.document = {"issuers": [idp.entry()], "rules": [idp.rule()], "gates": GATES, **sections}
        self.settings = {"TRUST_FILE": path, "SERVICE_METADATA_URL": None, "TOKEN_AUDIENCE": "api,console",
                         **QUICK_RETRIES, **(settings or {})}
        replace_file(path, json.dumps(self.document))
        self.proxy = key_proxy(**self.settings)

    def change(self, **sections):
        """Returns once the proxy has loaded the new file."""
        def reloads():
            return len(self.proxy.logs(msg="file reloaded", file=str(self.path)))
        before = reloads()
        self.document.update(sections)
        replace_file(self.path, json.dumps(self.document))
        self.proxy.wait_until(lambda: reloads() > before, "the reload")
