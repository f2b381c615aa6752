"""RFC 8693 on the wire, and with peers that we did not write."""

import secrets

import pytest
import requests
from authlib.integrations.requests_client import OAuth2Session, OAuthError

from harness.proxy import DISCOVERY_ROUTE
from harness.support import PATIENCE
from harness.trust import (
    EXCHANGE_ROUTE, FORM, GRANT_TYPE, TOKEN_TYPE, bearer, exchange, exchange_form, exchanged_claims, resolved,
)

RESOURCE = "https://api.test/v1"


@pytest.fixture
def proxy(trusting, idp):
    return resolved(trusting(idp, rule={"audiences": ["api", "ledger", RESOURCE], "ttl": "15m"}), idp)


def test_reply_follows_the_rfc(proxy, idp):
    reply = exchange(proxy, idp.token())
    assert reply.headers.get_content_type() == "application/json"
    assert reply.headers["Cache-Control"] == "no-store"
    fields = reply.json
    assert proxy.verify(fields.pop("access_token"))["scope"] == "read write"
    assert fields == {"issued_token_type": TOKEN_TYPE + "access_token", "token_type": "Bearer",
                      "expires_in": 900, "scope": "read write"}
    as_jwt = exchange(proxy, idp.token(), requested_token_type=TOKEN_TYPE + "jwt")
    assert as_jwt.json["issued_token_type"] == TOKEN_TYPE + "jwt"


def test_scope_audience_and_resource_narrow(proxy, idp):
    claims = exchanged_claims(proxy, idp.token(), scope="write write", audience=["api", "api"],
                              resource=RESOURCE)
    assert (claims["scopes"], claims["aud"]) == (["write"], ["api", RESOURCE])


def test_what_clients_add_is_accepted(proxy, idp):
    for changes in [
        {"subject_token_type": TOKEN_TYPE + "id_token"}, {"subject_token_type": TOKEN_TYPE + "access_token"},
        {"subject_token": idp.token() + "\r\n"}, {"client_id": "cli", "scope": "", "audience": ""},
    ]:
        assert exchanged_claims(proxy, idp.token(), **changes)["scopes"] == ["read", "write"]
    headers = {"Content-Type": "Application/X-WWW-Form-Urlencoded; charset=UTF-8",
               "Authorization": "Basic YTo="}
    assert proxy.request("POST", EXCHANGE_ROUTE, exchange_form(idp.token()), headers).status == 200


def test_each_bad_request_gets_its_own_error(proxy, idp):
    for changes, code, cause in [
        ({"grant_type": None}, "invalid_request", "grant_type"),
        ({"grant_type": "password"}, "unsupported_grant_type", "grant_type"),
        ({"subject_token": None}, "invalid_request", "subject_token is missing"),
        ({"subject_token": [idp.token(), idp.token()]}, "invalid_request", "repeated"),
        ({"subject_token": idp.token() + "\0x"}, "invalid_request", "%00"),
        ({"subject_token_type": None}, "invalid_request", "subject_token_type"),
        ({"subject_token_type": TOKEN_TYPE + "saml2"}, "invalid_request", "subject_token_type"),
        ({"requested_token_type": TOKEN_TYPE + "refresh_token"}, "invalid_request", "requested_token_type"),
        ({"subject_token_type": "id_token"}, "invalid_request", TOKEN_TYPE + "id_token"),
        ({"requested_token_type": "jwt"}, "invalid_request", TOKEN_TYPE + "jwt"),
        ({"actor_token": idp.token()}, "invalid_request", "actor_token"),
        ({"scope": ["", "read"]}, "invalid_request", "repeated"),
        ({"scope": " "}, "invalid_scope", "no scope"),
        ({"scope": "read admin"}, "invalid_scope", "admin"),
        ({"scope": "read,write"}, "invalid_scope", "read,write"),
        ({"audience": ["api", "vault"]}, "invalid_target", "vault"),
        ({"resource": RESOURCE + "/more"}, "invalid_target", "/more"),
        ({"audience": ["api"] * 200}, "invalid_request", "parameters"),
    ]:
        reply = exchange(proxy, idp.token(), **changes)
        assert reply.refusal == (400, code), changes
        assert cause in reply.json["error_description"]


def test_only_a_posted_form_is_read(proxy, idp):
    form = exchange_form(idp.token())
    for target, body, headers in [
        (EXCHANGE_ROUTE, form, {}), (EXCHANGE_ROUTE, form, {"Content-Type": "application/json"}),
        (EXCHANGE_ROUTE, form + "\0&scope=read", FORM), (f"{EXCHANGE_ROUTE}?{form}", "", FORM),
    ]:
        assert proxy.request("POST", target, body, headers).refusal == (400, "invalid_request")
    assert proxy.get(f"{EXCHANGE_ROUTE}?{form}").status == 405


def test_without_a_trust_file_there_is_no_exchange(key_proxy, idp):
    proxy = key_proxy().ready()
    assert exchange(proxy, idp.token()).refusal == (400, "invalid_request")
    assert GRANT_TYPE not in proxy.get(DISCOVERY_ROUTE).json["grant_types_supported"]


@pytest.mark.parametrize("client_secret", [None, "unused"])
def test_authlib_discovers_the_endpoint_and_exchanges(trusting, idp, port, client_secret):
    proxy = resolved(trusting(idp, LISTEN_ADDR=port.address, TOKEN_ISSUER=f"http://{port.address}"), idp)
    discovery = proxy.get(DISCOVERY_ROUTE).json
    assert GRANT_TYPE in discovery["grant_types_supported"]
    with OAuth2Session("cli", client_secret) as client:
        client.trust_env = False

        def fetch(scope):
            return client.fetch_token(discovery["token_endpoint"], grant_type=GRANT_TYPE, scope=scope,
                                      subject_token=idp.token(), subject_token_type=TOKEN_TYPE + "jwt")
        assert proxy.verify(fetch("read")["access_token"])["scopes"] == ["read"]
        with pytest.raises(OAuthError, match="invalid_scope"):
            fetch("admin")


class TestVaultAsIssuer:
    @pytest.fixture
    def user(self, own_vault):
        """A session of someone who has an entity, which the root token lacks."""
        vault, password = own_vault.up(), secrets.token_hex()
        vault.write("identity/oidc/config", issuer=vault.url)
        vault.write("sys/auth/userpass", type="userpass")
        vault.write("sys/policies/acl/identity", policy='path "identity/oidc/*" { capabilities = ["read"] }')
        vault.write("auth/userpass/users/alice", password=password, token_policies=["identity"])
        login = vault.write("auth/userpass/login/alice", password=password)["auth"]
        with requests.Session() as session:
            session.trust_env = False
            session.headers["X-Vault-Token"] = login["client_token"]
            session.entity = login["entity_id"]
            yield session

    @pytest.fixture
    def trust(self, key_proxy, trust_file, user):
        def start(issuer, audience):
            entry = {"url": issuer, "audiences": [audience], "resolve": "required"}
            rule = {"issuer": issuer, "claims": {"sub": user.entity}, "scopes": ["read"]}
            return key_proxy(TRUST_FILE=trust_file.write([entry], [rule])).ready()
        return start

    @pytest.mark.slow
    def test_identity_tokens_are_accepted_across_a_change_of_key(self, own_vault, user, trust):
        def identity_token(algorithm):
            own_vault.write(f"identity/oidc/key/{algorithm}", algorithm=algorithm, allowed_client_ids=["*"])
            own_vault.write(f"identity/oidc/role/{algorithm}", key=algorithm, client_id="token-issuer")
            reply = user.get(f"{own_vault.url}/v1/identity/oidc/token/{algorithm}", timeout=PATIENCE)
            return reply.json()["data"]["token"]
        tokens = [identity_token(algorithm) for algorithm in ("RS256", "RS512", "ES256", "ES384", "ES512")]
        proxy = trust(f"{own_vault.url}/v1/identity/oidc", "token-issuer")
        for token in *tokens, identity_token("EdDSA"):
            assert exchanged_claims(proxy, token)["sub"] == user.entity

    @pytest.mark.slow
    def test_id_token_of_a_login_is_accepted(self, own_vault, user, trust):
        callback = own_vault.url + "/callback"
        own_vault.write("identity/oidc/client/cli", redirect_uris=[callback], assignments=["allow_all"])
        own_vault.write("identity/oidc/provider/staff", issuer=own_vault.url, allowed_client_ids=["*"])
        client = own_vault.call("GET", "identity/oidc/client/cli").json()["data"]
        issuer = f"{own_vault.url}/v1/identity/oidc/provider/staff"
        query = {"client_id": client["client_id"], "redirect_uri": callback, "response_type": "code",
                 "scope": "openid", "state": "state", "nonce": "nonce"}
        code = user.get(issuer + "/authorize", params=query, timeout=PATIENCE).json()["code"]
        tokens = user.post(
            issuer + "/token", {"grant_type": "authorization_code", "code": code, "redirect_uri": callback},
            auth=(client["client_id"], client["client_secret"]), timeout=PATIENCE,
        ).json()
        proxy = trust(issuer, client["client_id"])
        assert proxy.verify(bearer(proxy, tokens["id_token"]).token)["idp"] == issuer


@pytest.mark.parametrize("ask, status", [(bearer, 401), (exchange, 400)])
@pytest.mark.parametrize("lifetime", [-30, 0])
def test_the_plugin_signs_nothing_for_an_expired_token(plugin_proxy, trust_file, idp, ask, status, lifetime):
    path = trust_file.write([idp.entry()], [idp.rule(scopes=None, role="admin-issuer-proxy")])
    proxy = resolved(plugin_proxy(TRUST_FILE=path), idp)
    reply = ask(proxy, idp.token(lifetime=lifetime))
    assert reply.status == status and "expired" in reply.json["error_description"]
    assert ask(proxy, idp.token()).status == 200
    assert len(proxy.logs(msg="token issued")) == 1
