"""A forward to any API: what it sends, where it sends it, and whom it turns away."""

import base64
import json
import re
from urllib.parse import urlencode

import pytest

from harness.client import Connection
from harness.crypto import Authority
from harness.oauth import OidcProvider
from harness.proxy import PASSWORD
from harness.services import Application, Endpoint
from harness.sidecar import SIGNERS, claims_of, signer_settings
from harness.standin import answer, redirect
from harness.support import ReservedPort, replace_file
from harness.trust import FORM


@pytest.fixture
def forward(key_proxy, own):
    """forward(url, **entry) is the Endpoint of a forward, by default with the key signer."""
    def start(url, by=key_proxy, settings=None, **entry):
        endpoint = Endpoint(own(ReservedPort()))
        forwards = json.dumps([{"listen": endpoint.address, "url": url, **entry}])
        endpoint.process = by(**{**(settings or {}), "FORWARDS": forwards})
        endpoint.process.ready()
        return endpoint
    return start


def token_of(call):
    (value,) = call.headers.get_all("Authorization")
    assert value.startswith("Bearer ")
    return value.removeprefix("Bearer ")


def count(forward, outcome):
    line = f'token_issuer_forward_requests_total{{forward="{forward.address}",outcome="{outcome}"}}'
    return int(re.search(re.escape(line) + r" (\d+)", forward.process.probe("/metrics").body.decode())[1])


def test_the_token_and_the_host_replace_the_clients(forward, application):
    front = forward(application.url, scopes=["read"], settings={"TOKEN_SCOPES": "read write"})
    reply = front.request("POST", "/a%2Fb?q=1", None, "hello", {"authorization": "Basic abc", "X-A": "b"})
    assert reply.json == {"method": "POST", "target": "/a%2Fb?q=1"}
    (call,) = application.calls
    assert (call.body, call.headers["X-A"]) == (b"hello", "b")
    assert call.headers.get_all("Host") == [application.port.address]
    claims = front.process.verify(token_of(call))
    assert claims["scope"] == "read"
    front.process.wait_log(msg="token issued", route="forward", jti=claims["jti"])
    assert count(front, "forwarded") == 1


@pytest.mark.parametrize("signer", SIGNERS)
def test_every_signer_serves_one_token_to_all_requests(request, forward, launch, application, signer):
    front = forward(application.url, launch, signer_settings(request, signer))
    assert [front.get().status for _ in range(3)] == [200] * 3
    assert len({token_of(call) for call in application.calls}) == 1


@pytest.mark.slow
def test_an_api_of_oidc_provider_accepts_the_token(forward, launch, application, own, idp, tmp_path):
    oidc = own(OidcProvider(tmp_path, idp.keys, PASSWORD))
    basic = base64.b64encode(f"by-secret%3A%20a%2Bb:{PASSWORD}".encode()).decode()

    def api(call):
        form = urlencode({"token": token_of(call)})
        with Connection(oidc.url) as connection:
            call.reply(200, connection.request("POST", "/token/introspection", form,
                                               {**FORM, "Authorization": f"Basic {basic}"}).json)
    application.behaviour = api
    front = forward(application.url, launch, scopes=["read"], settings={
        "OAUTH_TOKEN_URL": oidc.url + "/token", "OAUTH_GRANT": "client-credentials",
        "OAUTH_CLIENT_ID": "by-secret: a+b", "PROBE_ADDR": "127.0.0.1:0",
        "OAUTH_CLIENT_SECRET_FILE": replace_file(tmp_path / "s", PASSWORD)})
    seen = front.get().json
    assert (seen["active"], seen["scope"]) == (True, "read")


@pytest.mark.slow
def test_the_token_is_renewed_before_it_expires(forward, application):
    front = forward(application.url, settings={"TOKEN_TTL": "3s"})

    def two_tokens():
        assert front.get().status == 200
        return len({token_of(call) for call in application.calls}) == 2
    front.process.wait_until(two_tokens, "a second token")
    first, second = (claims_of(token_of(application.calls[i])) for i in (0, -1))
    assert second["iat"] < first["exp"]


def test_invalid_token_makes_a_signer_with_keys_sign_anew(forward, application):
    front = forward(application.url)
    application.script.append(answer(401, headers={"WWW-Authenticate": 'Bearer error="invalid_token"'}))
    assert front.get().status == 401
    first = token_of(application.calls[0])
    front.process.wait_until(lambda: front.get() and token_of(application.calls[-1]) != first, "a new token")


def test_https_is_verified_by_ca_file(forward, own, authority):
    api = own(Application(authority.server_context())).up()
    assert forward(api.url, ca_file=str(authority.file)).get().status == 200


@pytest.mark.parametrize("fault", ["other CA", "system's CAs", "other name", "expired", "plain http", "down"])
def test_an_upstream_that_is_not_verified_gets_no_token(forward, own, authority, tmp_path, fault):
    certificate = {"other name": {"hosts": ["other.test"]}, "expired": {"days_left": -1}}.get(fault, {})
    api = own(Application(authority.server_context(**certificate)))
    first_bytes = []
    if fault == "plain http":
        api.on_connect = lambda call: (first_bytes.append(call.body), call.reply(400))
    if fault != "down":
        api.up()
    ca_file = Authority(tmp_path).file if fault == "other CA" else authority.file
    front = forward(api.url, **({} if fault == "system's CAs" else {"ca_file": str(ca_file)}))
    reply = front.get()
    assert reply.status == 502 and b"eyJ" not in reply.body
    assert not api.calls and not any(b"Bearer" in each for each in first_bytes)
    front.process.wait_log(msg="forward failed", outcome="upstream_failed")
    assert count(front, "upstream_failed") == 1


def test_no_redirect_is_followed_and_no_http_proxy_is_used(forward, application, own):
    elsewhere = own(Application()).up()
    application.behaviour = redirect(elsewhere.url + "/", 307)
    proxies = {name: elsewhere.url for name in ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY")}
    settings = {**proxies, "SERVICE_METADATA_URL": None, "TOKEN_AUDIENCE": "api"}
    front = forward(application.url, settings=settings)
    reply = front.get()
    assert (reply.status, reply.headers["Location"]) == (307, elsewhere.url + "/")
    assert elsewhere.connections == 0


def test_requests_that_could_take_the_token_elsewhere_are_refused(forward, application, own):
    elsewhere = own(Application()).up()
    front = forward(application.url, allow_browsers=True)
    assert front.request("TRACE", "/").status == 403
    assert front.request("GET", elsewhere.url + "/").status == 400
    assert front.request("CONNECT", elsewhere.port.address).status == 400
    assert application.connections == elsewhere.connections == 0


FROM_PAGES = [{"Origin": "https://page.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"},
              {"sec-fetch-site": "same-origin"}, {"Host": "page.test"}, {"Host": "127.0.0.1.page.test:9001"},
              {"Host": "localhost.page.test"}]
NOT_FROM_PAGES = [{"Sec-Fetch-Site": "none"}, {"Sec-Fetch-Mode": "cors"}, {"Host": "localhost:9001"},
                  {"Host": "LOCALHOST"}, {"Host": "[::1]:9001"}, {"Host": "127.0.0.2"}]


def test_web_pages_cannot_spend_the_token(forward, application):
    front = forward(application.url)
    for headers in FROM_PAGES:
        reply = front.get(headers=headers)
        assert reply.status == 403 and b"allow_browsers" in reply.body, headers
    assert not application.calls and count(front, "forbidden") == len(FROM_PAGES)
    for headers in NOT_FROM_PAGES:
        assert front.get(headers=headers).status == 200, headers


def test_allow_browsers_lets_them(forward, application):
    front = forward(application.url, allow_browsers=True)
    assert [front.get(headers=headers).status for headers in FROM_PAGES] == [200] * len(FROM_PAGES)


@pytest.mark.parametrize("entry, cause", [({"scopes": ["other"]}, "other"),
                                          ({"service": "a/b"}, "ISSUER_URL"),
                                          ({"ca_file": "/nonexistent/ca.pem"}, "/nonexistent/ca.pem")])
def test_a_forward_that_can_never_work_is_a_configuration_error(key_proxy, port, own, entry, cause):
    url = f"https://{own(ReservedPort()).address}"
    forwards = json.dumps([{"listen": port.address, "url": url, **entry}])
    errors = key_proxy(FORWARDS=forwards, TOKEN_SCOPES="read").exits(2).stderr
    assert "FORWARDS" in errors and cause in errors
