"""The oauth signer against real servers: oidc-provider, and our own issuer."""

import base64
import contextlib
import uuid
from urllib.parse import quote, urlencode

import jwt
import pytest

from harness.client import Connection
from harness.oauth import GRANTS, OidcProvider
from harness.proxy import PASSWORD
from harness.support import replace_file
from harness.trust import EXCHANGE_ROUTE, FORM, Provider

SECRET = PASSWORD + " :+%41&="
SECRET_CLIENT = "by-secret: a+b"
API = "https://api.test"


@pytest.fixture(scope="module")
def cluster():
    with contextlib.closing(Provider()) as provider:
        yield provider


@pytest.fixture(scope="module")
def oidc(tmp_path_factory, cluster):
    with contextlib.closing(OidcProvider(tmp_path_factory.mktemp("oidc"), cluster.keys, SECRET)) as server:
        yield server


@pytest.fixture
def identity(tmp_path):
    return tmp_path / "identity"


@pytest.fixture
def sidecar(launch):
    base = {"LISTEN_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms"}
    return lambda url, *arguments, **settings: launch(*arguments, OAUTH_TOKEN_URL=url, **base, **settings)


def introspect(oidc, token):
    basic = base64.b64encode(f"{quote(SECRET_CLIENT)}:{quote(SECRET)}".encode()).decode()
    with Connection(oidc.url) as connection:
        return connection.request("POST", "/token/introspection", urlencode({"token": token}),
                                  {**FORM, "Authorization": f"Basic {basic}"}).json


@pytest.mark.parametrize("kind", ["opaque", "jwt"])
@pytest.mark.parametrize("grant", GRANTS)
def test_oidc_provider_grants_a_token(sidecar, oidc, cluster, identity, grant, kind):
    client = "by-assertion" if grant == "client-credentials" else "public"
    replace_file(identity, cluster.token(iss=client, sub=client, aud=oidc.url, jti=uuid.uuid4().hex))
    proxy = sidecar(oidc.url + "/token", OAUTH_GRANT=grant, OAUTH_IDENTITY_FILE=identity,
                    OAUTH_CLIENT_ID=client, TOKEN_SCOPES="read",
                    OAUTH_PARAMS=urlencode({"resource": API}) if kind == "jwt" else None)
    token = proxy.ready().mint().token
    if kind == "jwt":
        with Connection(oidc.url) as connection:
            key = jwt.PyJWKSet.from_dict(connection.request("GET", "/jwks").json).keys[0].key
        claims = jwt.decode(token, key, ["RS256"], audience=API, issuer=oidc.url)
        proxy.wait_log(msg="token issued", jti=claims["jti"])
    else:
        claims = introspect(oidc, token)
        assert claims["active"]
    assert (claims["client_id"], claims["scope"]) == (client, "read")
    assert token not in proxy.stop().stderr


def test_oidc_provider_takes_the_secret_once_it_is_right(sidecar, oidc, tmp_path):
    secret = replace_file(tmp_path / "secret", PASSWORD)
    proxy = sidecar(oidc.url + "/token", OAUTH_GRANT="client-credentials", OAUTH_CLIENT_ID=SECRET_CLIENT,
                    OAUTH_CLIENT_SECRET_FILE=secret)
    assert "OAUTH_CLIENT_SECRET_FILE" in str(proxy.wait_log("invalid_client", level="ERROR"))
    replace_file(secret, "\ufeff" + SECRET + "\r\n")
    assert introspect(oidc, proxy.ready().mint().token)["client_id"] == SECRET_CLIENT


@pytest.mark.parametrize("grant", GRANTS)
def test_it_starts_before_its_identity_its_issuer_and_its_rule(
        sidecar, trusting, trust_file, idp, port, identity, grant):
    proxy = sidecar(f"http://{port.address}{EXCHANGE_ROUTE}", OAUTH_GRANT=grant, OAUTH_IDENTITY_FILE=identity)
    proxy.wait_log("OAUTH_IDENTITY_FILE", dependency="signer")
    replace_file(identity, idp.token() + "\n")
    proxy.wait_log(port.address, dependency="signer")
    assert not proxy.logs(level="ERROR")

    issuer = trusting(idp, rule={"claims": {"sub": "bob"}}, LISTEN_ADDR=port.address)
    proxy.wait_log("add a rule", level="ERROR")
    assert proxy.probe().status == 503
    assert proxy.mint().status in (403, 503)

    trust_file.write([idp.entry()], [idp.rule()])
    claims = issuer.verify(proxy.ready().mint().token)
    assert claims["sub"].endswith("alice") and claims["scopes"] == ["read", "write"]
    assert issuer.verify(proxy.mint({"scopes": ["read"]}).token)["scopes"] == ["read"]
    assert proxy.mint({"scopes": ["admin"]}).refusal[0] == 403
    assert proxy.probe().status == 200


@pytest.mark.parametrize("subject, code, said",
                         [("alice", 0, "oauth, with a token"), ("bob", 1, "add a rule")])
def test_check_asks_for_a_token(sidecar, trusting, idp, identity, subject, code, said):
    issuer = trusting(idp).ready()
    issuer.wait_log(msg="dependency ready", issuer=idp.issuer)
    replace_file(identity, idp.token(sub=subject))
    check = sidecar(issuer.url + EXCHANGE_ROUTE, "check", OAUTH_IDENTITY_FILE=identity).exits(code)
    assert said in check.stdout
