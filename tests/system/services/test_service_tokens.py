"""Tokens for one service: how they are got, and that they are good nowhere else."""

import time
from urllib.parse import urlencode

import jwt
import pytest

from harness.gates import ask
from harness.proxy import DISCOVERY_ROUTE, ISSUER, JWKS_ROUTE
from harness.services import CALLER, SERVICE, SERVICES_ISSUER, allow, service, subject_of
from harness.trust import FORM, bearer, exchange

AUDIENCE = f"svc://{SERVICE}"


def verified(proxy, token, issuer=SERVICES_ISSUER):
    key = jwt.PyJWKClient(proxy.url + JWKS_ROUTE).get_signing_key_from_jwt(token)
    return jwt.decode(token, key.key, ["ES256"], audience=AUDIENCE, issuer=issuer, leeway=1)


def test_every_token_route_gives_one_with_one_audit_line(platform):
    proxy, identity = platform.start(service(allow(CALLER))).issuer, platform.identity()
    forms = [{"grant_type": "client_credentials", "client_secret": identity, "resource": AUDIENCE},
             {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": identity,
              "audience": AUDIENCE}]
    replies = [platform.ask(), *(proxy.request("POST", "/token", urlencode(form), FORM) for form in forms)]
    assert not any("scope" in reply.json for reply in replies)
    tokens = [reply.json["access_token"] for reply in replies]
    tokens.append(bearer(proxy, identity, {"audiences": [AUDIENCE]}).token)
    for token in tokens:
        claims = verified(proxy, token)
        assert (claims["sub"], claims["aud"]) == (subject_of(CALLER), [AUDIENCE])
        assert not claims.get("scope") and not claims.get("scopes")
    proxy.assert_audited(tokens)
    assert len(proxy.logs(msg="token issued", service=SERVICE, rule=f"{SERVICE} allow[0]")) == 4


def test_it_ends_with_the_callers_token(platform):
    expiry = int(time.time()) + 30
    platform.start(service(allow(CALLER)))
    assert verified(platform.issuer, platform.token(platform.identity(exp=expiry)))["exp"] == expiry


def test_an_unknown_service_answers_as_no_grant_does(platform):
    platform.start(service(allow(CALLER)))
    unnamed, unknown = platform.ask("shop/other"), platform.ask(name="finance/other")
    assert unnamed.refusal == (400, "invalid_request")
    assert unknown.body == unnamed.body
    platform.issuer.wait_log(msg="token refused", service="finance/other", reason="no_rule")


def test_a_reload_changes_who_gets_one(platform):
    platform.start(service(allow(CALLER)))
    platform.change(service(allow("shop/other")))
    assert [platform.ask(caller).status for caller in (CALLER, "shop/other")] == [400, 200]


def test_no_gate_or_exchange_accepts_one_though_the_file_tries_to(platform):
    ours = [{"url": url, "audiences": [AUDIENCE], "subject_prefix": f"{n}:", "resolve": "on-demand",
             "jwks_url": platform.url + JWKS_ROUTE, "allow_http": True}
            for n, url in enumerate((ISSUER, SERVICES_ISSUER))]
    rules = [{"issuer": url, "claims": {"sub": subject_of(CALLER)}, "scopes": ["read"], "audiences": ["api"]}
             for url in ("in-cluster", ISSUER, SERVICES_ISSUER)]
    platform.start(service(allow(CALLER)), issuers=platform.document["issuers"] + ours, rules=rules,
                   gates=[{"name": "reports", "scopes": ["read"], "audiences": ["api"]}])
    proxy, token = platform.issuer, platform.token()
    assert ask(proxy, platform.identity()).status == 200
    replies = [ask(proxy, token), bearer(proxy, token), exchange(proxy, token), platform.ask(token)]
    assert [reply.status for reply in replies] == [401, 401, 400, 400]
    assert all("only at its service's guard" in reply.text for reply in replies)
    with pytest.raises(jwt.InvalidIssuerError):
        verified(proxy, token, ISSUER)


@pytest.mark.parametrize("path", ["", "/", "/sso", "/sso/", "/services"])
def test_their_issuer_has_a_discovery_document(platform, path):
    proxy = platform.start(service(allow(CALLER)), settings={"TOKEN_ISSUER": platform.url + path}).issuer
    below = path.rstrip("/") + "/services"
    document = proxy.get(below + DISCOVERY_ROUTE).json
    assert document["issuer"] == platform.url + below
    assert proxy.get("/.well-known/oauth-authorization-server" + below).json == document
    token = platform.token()
    key = jwt.PyJWKClient(document["jwks_uri"]).get_signing_key_from_jwt(token).key
    jwt.decode(token, key, ["ES256"], audience=AUDIENCE, issuer=document["issuer"], leeway=1)
    assert proxy.get(path.rstrip("/") + DISCOVERY_ROUTE).json["issuer"] == platform.url + path


def test_without_services_there_is_no_such_document(platform):
    assert platform.start().issuer.get("/services" + DISCOVERY_ROUTE).refusal == (404, "not_found")


def test_services_need_a_signer_whose_keys_we_know(platform, plugin_proxy):
    settings = {"TRUST_FILE": platform.write(issuers=[platform.idp.entry()])}
    running = plugin_proxy(**settings).ready()
    platform.write(services=[service({"subjects": ["alice"], "requests": ["*"]})])
    assert "signer" in running.wait_log("services", level="ERROR")["error"]
    assert "services" in plugin_proxy(**settings).exits(2).stderr
