"""What sidecars ask of their issuer, by Python's own client."""

import contextlib
import http.client
from urllib.parse import urlencode, urlsplit

from .client import Reply
from .services import SERVICE
from .support import PATIENCE
from .trust import FORM

VIEW_ROUTE = "/services/NAMESPACE/NAME/view"


def get_view(proxy, identity, name=SERVICE, etag=None, prefix=""):
    headers = {"Authorization": identity and f"Bearer {identity}", "If-None-Match": etag}
    with contextlib.closing(http.client.HTTPConnection(urlsplit(proxy.url).netloc, timeout=PATIENCE)) as link:
        link.request("GET", f"{prefix}/services/{name}/view", None, {k: v for k, v in headers.items() if v})
        reply = link.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def introspect(proxy, token, prefix=""):
    return proxy.request("POST", prefix + "/introspect", urlencode({"token": token}), FORM)


def is_active(proxy, token):
    reply = introspect(proxy, token)
    assert reply.status == 200, reply.body
    assert reply.json["active"] or reply.json == {"active": False}
    return reply.json["active"]


def managed_keys(store, period="1h"):
    return {"SIGNING_KEY_FILE": None, "KEY_STORE": store, "KEY_ROTATION": period, "TOKEN_TTL": period}
