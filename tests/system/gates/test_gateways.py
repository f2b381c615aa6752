"""nginx, Traefik and Caddy in front of a backend, configured as in docs/gates.md."""

import json
import random
import re

import pytest

from harness.gates import ask, passed_token
from harness.gateways import GATEWAYS, Gateway
from harness.manual import printed
from harness.standin import Server, answer
from harness.trust import bearer

OUR_HEADERS = ["Authorization", "X-Auth-Subject", "X-Auth-Scopes"]


@pytest.fixture
def backend(own):
    return own(Server(answer(200, "the report"))).up()


@pytest.fixture(params=GATEWAYS)
def gateway_for(request, own, tmp_path, backend):
    return lambda proxy: own(Gateway(request.param, tmp_path / "gateway", proxy, backend)).ready()


def told(reply, backend):
    """The token, subject and scopes that the backend got. Each came once, under any spelling of its name."""
    assert (reply.status, reply.text) == (200, "the report")
    received = backend.calls[-1].headers
    fields = [(re.sub(r"[\W_]", "-", name).title(), value) for name, value in received.items()]
    assert sorted(name for name, _ in fields if name in OUR_HEADERS) == sorted(OUR_HEADERS)
    authorization, subject, scopes = (dict(fields)[name] for name in OUR_HEADERS)
    assert authorization.startswith("Bearer ")
    return authorization.removeprefix("Bearer "), subject, scopes


def test_the_backend_sees_only_tokens_of_ours(gated, gateway_for, backend, idp):
    proxy = gated(rules=[idp.rule(claims={"sub": "*"})]).proxy
    gateway, ours = gateway_for(proxy), bearer(proxy, idp.token()).token
    passed = passed_token(ask(proxy, ours))
    assert told(gateway.request(ours), backend) == (passed, "alice", "read")
    token, subject, scopes = told(gateway.request(idp.token()), backend)
    assert (proxy.verify(token)["scope"], subject, scopes) == ("read", "alice", "read")
    placeholders = "{env.HOME}$host"  # that no gateway may fill
    assert told(gateway.request(idp.token(sub=placeholders)), backend)[1] == placeholders

    body = random.Random(0).randbytes(200_000)
    for method in ["POST", "PROPFIND"]:
        assert told(gateway.request(ours, method, "/upload", body), backend)[0] == passed
        assert (backend.calls[-1].method, backend.calls[-1].body) == (method, body)


def test_refusals_never_reach_the_backend(gated, gateway_for, backend, idp):
    gate = gated()
    gateway, ours = gateway_for(gate.proxy), bearer(gate.proxy, idp.token()).token
    for token in [None, "x", idp.token(lifetime=-1)]:
        reply = gateway.request(token)
        assert reply.status == 401 and reply.headers["WWW-Authenticate"].startswith("Bearer")
    for token in [idp.token(sub="eve"), bearer(gate.proxy, idp.token(), {"scopes": ["write"]}).token]:
        assert gateway.request(token).status == 403
    assert not backend.calls

    assert gateway.request(ours).status == 200
    gate.change(revoked=[{"claims": {"jti": gate.proxy.verify(ours)["jti"]}}])
    assert gateway.request(ours).status == 401
    gate.change(revoked=[], gates=[])
    assert gateway.request(ours).status == (503 if gateway.name == "nginx" else 404)
    assert len(backend.calls) == 1


def test_a_late_issuer_is_503_and_a_stopped_proxy_admits_nobody(gated, gateway_for, backend, late_idp):
    proxy = gated(issuers=[late_idp.entry(resolve="on-demand")], rules=[late_idp.rule()]).proxy
    gateway, token = gateway_for(proxy), late_idp.token()
    for method, body in [("GET", None), ("POST", "a body")]:
        reply = gateway.request(token, method, body=body)
        assert reply.status == 503 and int(reply.headers["Retry-After"]) > 0
    assert not backend.calls
    late_idp.up()
    proxy.wait_until(lambda: gateway.request(token).status == 200, "the issuer")

    proxy.stop()
    assert gateway.request(token).status == {"nginx": 503, "Traefik": 500, "Caddy": 502}[gateway.name]
    assert len(backend.calls) == 1


def test_a_client_chooses_neither_our_headers_nor_what_is_required(gated, gateway_for, backend, idp):
    proxy = gated().proxy
    gateway = gateway_for(proxy)
    ours, weak = (bearer(proxy, idp.token(), {"scopes": [scope]}).token for scope in ("read", "write"))
    admitted = (passed_token(ask(proxy, ours)), "alice", "read")
    forged = {spell(f"X{first}Auth{second}{name}"): "root" for name in ("Subject", "Scopes")
              for first in "-_." for second in "-_." for spell in (str, str.lower)}
    # A header that Connection names is one that a gateway removes.
    for headers in [forged, {**forged, "Connection": "X-Auth-Subject, X-Auth-Scopes"}]:
        assert told(gateway.request(ours, headers=headers), backend) == admitted
        assert gateway.request(None, headers=headers).status == 401
    for headers in [{"authorization": "Bearer forged"}, {"Connection": "Authorization"}]:
        reply = gateway.request(ours, headers=headers)
        assert reply.status in (400, 401) or told(reply, backend) == admitted

    for target in ["/?scope=write", "/?scope=admin&audience=other", "/a/../admin", "/a/b/../../livez",
                   "/a/%2e%2e/livez", "/auth/admin"]:
        assert told(gateway.request(ours, target=target), backend) == admitted, target
        assert backend.calls[-1].target.partition("?")[2] == target.partition("?")[2]
        assert [gateway.request(token, target=target).status for token in (weak, None)] == [403, 401], target
    served = len(backend.calls)
    for target in ["/../livez", "/../../livez", "/%2e%2e/%2e%2e/livez", "/_gate"]:
        assert gateway.request(None, target=target).status in (400, 401, 404), target
    assert len(backend.calls) == served


def test_large_tokens_pass_in_both_directions(gated, gateway_for, backend, idp):
    sizes = {"medium": 6 * 1024, "large": 15 * 1024}
    padding = {name: "x" * (size * 3 // 4) for name, size in sizes.items()}
    proxy = gated(rules=[idp.rule(claims={"sub": name}, add_claims={"padding": padding[name]})
                         for name in sizes]).proxy
    gateway = gateway_for(proxy)
    for name, size in sizes.items():
        ours = told(gateway.request(idp.token(sub=name, padding=padding[name])), backend)[0]
        assert len(ours) > size and proxy.verify(ours)["sub"] == name
        assert proxy.verify(told(gateway.request(ours), backend)[0])["padding"] == padding[name]


def test_the_trust_files_on_the_page_work(gated, idp):
    text = printed("gates.md", "Gates and revocation")[0].replace("https://login.example.com", idp.issuer)
    gate = gated(**json.loads(text))
    gate.change(**json.loads(printed("gates.md", "Revoking tokens")[0]))
    assert ask(gate.proxy, idp.token(groups=["analysts"])).status == 200
    assert ask(gate.proxy, idp.token(groups=["guests"])).status == 403
