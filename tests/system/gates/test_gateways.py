"""nginx, Traefik and Caddy in front of a backend, configured as in docs/gates.md."""

import json
import random
import re
import socket
import textwrap
import threading
from types import SimpleNamespace

import pytest
import websocket
from wsproto import ConnectionType, WSConnection, events

from harness.gates import ask, passed_token
from harness.gateways import GATEWAYS, Gateway
from harness.manual import printed
from harness.standin import Server, answer
from harness.support import PATIENCE, ReservedPort
from harness.trust import bearer

OUR_HEADERS = ["Authorization", "X-Auth-Subject", "X-Auth-Scopes"]


@pytest.fixture
def backend(own):
    return own(Server(answer(200, "the report"))).up()


@pytest.fixture(params=GATEWAYS)
def gateway_for(request, own, tmp_path, backend):
    def start(proxy, behind=backend, **adaptations):
        adapt = adaptations.get(request.param, str)
        return own(Gateway(request.param, tmp_path / "gateway", proxy, behind, adapt)).ready()
    return start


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

    body = random.Random(0).randbytes(2_000_000)
    for method in ["POST", "PROPFIND"]:
        assert told(gateway.request(ours, method, "/upload", body), backend)[0] == passed
        assert (backend.calls[-1].method, backend.calls[-1].body) == (method, body)
        assert backend.calls[-1].headers["Connection"] != "upgrade"  # some servers refuse that with a body


def test_refusals_never_reach_the_backend(gated, gateway_for, backend, idp):
    gate = gated()
    gateway, ours = gateway_for(gate.proxy), bearer(gate.proxy, idp.token()).token
    for token in [None, "x", idp.token(lifetime=-1)]:
        reply = gateway.request(token)
        assert reply.status == 401 and reply.headers["WWW-Authenticate"].startswith("Bearer")
    for token in [idp.token(sub="eve"), bearer(gate.proxy, idp.token(), {"scopes": ["write"]}).token]:
        reply = gateway.request(token)
        assert reply.status == 403 and "insufficient_scope" in reply.headers["WWW-Authenticate"]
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


@pytest.mark.parametrize("header", ["Cookie", "X-Trace"])
def test_large_headers_reach_the_backend(gated, gateway_for, backend, idp, header):
    value = "; ".join(f"c{n}={'x' * 4000}" for n in range(9))
    gateway = gateway_for(gated().proxy)
    assert told(gateway.request(idp.token(), headers={header: value}), backend)[1] == "alice"
    assert backend.calls[-1].headers[header] == value


@pytest.fixture
def echo(own):
    """A WebSocket server for one connection, which puts its caller's name before each message."""
    port = own(ReservedPort())
    listener = own(socket.create_server(("127.0.0.1", port.number), reuse_port=True))
    listener.settimeout(PATIENCE)

    def serve():
        peer = WSConnection(ConnectionType.SERVER)
        with listener.accept()[0] as stream:
            while data := stream.recv(65536):
                peer.receive_data(data)
                for event in peer.events():
                    if isinstance(event, events.Request):
                        caller = dict(event.extra_headers)[b"x-auth-subject"].decode()
                        stream.sendall(peer.send(events.AcceptConnection()))
                    elif isinstance(event, events.TextMessage):
                        stream.sendall(peer.send(events.TextMessage(f"{caller}: {event.data}")))
                    else:
                        return
    threading.Thread(target=serve, daemon=True).start()
    return SimpleNamespace(port=port)


def test_a_websocket_opens_only_with_a_token(gated, gateway_for, echo, idp):
    url = gateway_for(gated().proxy, echo).url.replace("http", "ws")
    with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
        websocket.create_connection(url, PATIENCE)
    client = websocket.create_connection(url, PATIENCE, header=[f"Authorization: Bearer {idp.token()}"])
    for message in "one", "two":
        client.send(message)
        assert client.recv() == f"alice: {message}"
    client.close(timeout=0)


def test_a_preflight_passes_as_nobody_and_nothing_else_does(gated, gateway_for, backend, idp):
    nginx, caddy, traefik = printed("gates.md", "CORS preflights")
    gateway = gateway_for(
        gated().proxy, nginx=lambda text: text.replace("internal;", f"internal;\n{nginx}"),
        Caddy=lambda text: text.replace("forward_auth", f"{caddy}forward_auth @gated"),
        Traefik=lambda text: text.replace("[gate]", "[cors, gate]").replace(
            "    gate:", textwrap.indent(traefik, "    ") + "    gate:"))
    preflight = {"Origin": "https://app.example.com", "Access-Control-Request-Method": "POST"}
    assert gateway.request("forged", "OPTIONS", headers={**preflight, "X-Auth-Subject": "root"}).status == 200
    assert len(backend.calls) == (gateway.name != "Traefik")
    assert not any(call.headers[name] for call in backend.calls for name in OUR_HEADERS)
    assert gateway.request(None, "GET", headers=preflight).status == 401
    assert gateway.request(None, "OPTIONS").status == 401
    assert told(gateway.request(idp.token()), backend)[1] == "alice"


@pytest.mark.slow
@pytest.mark.private_network
def test_nginx_follows_a_service_that_is_late_or_reinstalled(gated, own, network, tmp_path, backend, idp):
    lines = printed("gates.md", "nginx on Kubernetes")[0]
    first = gated({"LISTEN_ADDR": "127.0.0.2:8080"}).proxy
    network.silent_label = "auth"
    gateway = own(Gateway("nginx", tmp_path / "gateway", first, backend, wrapper=network.wrapper,
                          adapt=lambda text: re.sub(r"set \$token_issuer.*\n.*\n", lines, text))).ready()
    assert gateway.request(idp.token()).status == 503
    network.silent_label, network.address = None, "127.0.0.2"
    first.wait_until(lambda: gateway.request(idp.token()).status == 200, "the Service")
    first.stop()
    network.address = "127.0.0.3"
    second = gated({"LISTEN_ADDR": "127.0.0.3:8080"}).proxy
    second.wait_until(lambda: gateway.request(idp.token()).status == 200, "its new address")
