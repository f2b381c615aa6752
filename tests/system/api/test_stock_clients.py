"""Programs that we did not write get a token by configuration alone."""

import jwt
import pytest
from authlib.integrations.requests_client import OAuth2Session, OAuthError

from harness.node import run_node
from harness.prometheus import Prometheus
from harness.proxy import verify
from harness.standin import Server
from harness.support import mount_secret, wait_for
from harness.trust import resolved

ACCOUNT = "system:serviceaccount:monitoring:"
CLIENT = ACCOUNT + "app"
RULE = {"claims": {"sub": ACCOUNT + "*"}, "audiences": ["api", "ledger"]}

OPENID_CLIENT = """
import * as client from "openid-client";
const { ISSUER, CLIENT, SECRET, METHOD, ALGORITHM } = process.env;
async function ask(secret) {
  const config = await client.discovery(new URL(ISSUER), CLIENT, secret, client[METHOD](secret),
                                        { algorithm: ALGORITHM, execute: [client.allowInsecureRequests] });
  return client.clientCredentialsGrant(config, { scope: "read" });
}
const refusal = await ask("wrong").catch((error) => error.error ?? error.cause[0].scheme);
console.log(JSON.stringify({ token: (await ask(SECRET)).access_token, refusal }));
"""


@pytest.fixture
def proxy(trusting, idp):
    return resolved(trusting(idp, rule=RULE), idp)


@pytest.mark.slow
def test_prometheus_scrapes_and_follows_its_secret_file(proxy, idp, own, tmp_path):
    keys, seen = proxy.published_keys(), []

    def serve_metrics(call):
        scheme, _, token = call.headers.get("Authorization", "").partition(" ")
        try:
            claims = verify(token, keys, proxy.settings["TOKEN_ISSUER"])
        except jwt.PyJWTError:
            return call.reply(401)
        seen.append((scheme, claims["sub"], claims["scope"], *claims["aud"]))
        call.reply(200, "answer 42\n", {"Content-Type": "text/plain; version=0.0.4"})

    def mount(name):
        return mount_secret(tmp_path / "projected", "token", idp.token(sub=ACCOUNT + name))

    target = own(Server(serve_metrics)).up()
    own(Prometheus(tmp_path, target.url.removeprefix("http://"), oauth2={
        "client_id": CLIENT, "client_secret_file": str(mount("first")), "token_url": proxy.url + "/token",
        "scopes": ["read"], "endpoint_params": {"audience": "api"}}))
    wait_for(lambda: len(seen) >= 3, "three scrapes")
    assert set(seen) == {("Bearer", ACCOUNT + "first", "read", "api")}
    assert len(proxy.logs(msg="token issued")) < 3, "it does not keep its token"
    mount("second")
    wait_for(lambda: seen[-1] == ("Bearer", ACCOUNT + "second", "read", "api"), "the new identity")
    assert not proxy.logs(msg="token refused")


@pytest.mark.parametrize("in_body", [False, True])
def test_requests_oauthlib(proxy, idp, monkeypatch, in_body):
    from oauthlib.oauth2 import BackendApplicationClient, InvalidClientError
    from requests_oauthlib import OAuth2Session
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")

    def fetch(secret):
        with OAuth2Session(client=BackendApplicationClient(CLIENT)) as session:
            session.trust_env = False
            return session.fetch_token(proxy.url + "/token", client_secret=secret, scope=["read"],
                                       include_client_id=in_body)
    assert proxy.verify(fetch(idp.token(sub=CLIENT))["access_token"])["scope"] == "read"
    with pytest.raises(InvalidClientError):
        fetch("wrong")


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_authlib(proxy, idp, method):
    def fetch(secret):
        with OAuth2Session(CLIENT, secret, method, scope="read") as session:
            session.trust_env = False
            return session.fetch_token(proxy.url + "/token", grant_type="client_credentials")
    assert proxy.verify(fetch(idp.token(sub=CLIENT))["access_token"])["scope"] == "read"
    with pytest.raises(OAuthError, match="invalid_client"):
        fetch("wrong")


@pytest.mark.parametrize("path, algorithm, method, refusal", [
    ("", "oidc", "ClientSecretPost", "invalid_client"),
    ("/auth", "oidc", "ClientSecretBasic", "basic"),
    ("/auth", "oauth2", "ClientSecretPost", "invalid_client"),
])
def test_openid_client_by_discovery(trusting, idp, port, tmp_path, path, algorithm, method, refusal):
    issuer = f"http://{port.address}{path}"
    proxy = resolved(trusting(idp, rule=RULE, LISTEN_ADDR=port.address, TOKEN_ISSUER=issuer), idp)
    result = run_node(tmp_path, OPENID_CLIENT, "openid-client", ISSUER=issuer, CLIENT=CLIENT,
                      SECRET=idp.token(sub=CLIENT), METHOD=method, ALGORITHM=algorithm)
    assert proxy.verify(result["token"])["scope"] == "read"
    assert result["refusal"] == refusal
