"""Where verifiers and clients find the discovery document, the keys and the token routes."""

import itertools
import re

import pytest
from authlib.oauth2.rfc8414 import AuthorizationServerMetadata
from authlib.oidc.discovery import OpenIDProviderMetadata

from harness.crypto import new_key, pem
from harness.proxy import DISCOVERY_ROUTE, JWKS_ROUTE, KEYS_ROUTE
from harness.support import replace_file
from harness.trust import EXCHANGE_ROUTE, FORM, bearer, exchange, exchange_form, resolved

OAUTH_ROUTE = "/.well-known/oauth-authorization-server"


@pytest.mark.parametrize("path", ["", "/", "/auth", "/realms/a%20b/"])
def test_routes_are_at_the_root_and_below_the_issuers_path(trusting, idp, path):
    issuer = "https://issuer.test" + path
    proxy = resolved(trusting(idp, TOKEN_ISSUER=issuer), idp)
    below = path.rstrip("/")
    document = proxy.get(DISCOVERY_ROUTE).json
    assert document["issuer"] == issuer
    assert document["jwks_uri"] == f"https://issuer.test{below}{JWKS_ROUTE}"
    assert document["token_endpoint"] == f"https://issuer.test{below}{EXCHANGE_ROUTE}"
    for route, place in itertools.product((DISCOVERY_ROUTE, OAUTH_ROUTE), ("", below, path)):
        assert proxy.get(place + route).json == proxy.get(route + place).json == document
    assert proxy.get(path + JWKS_ROUTE).json["keys"]
    assert proxy.get(below + JWKS_ROUTE).json == proxy.get(JWKS_ROUTE).json
    assert proxy.request("POST", below + EXCHANGE_ROUTE, exchange_form(idp.token()), FORM).status == 200
    assert proxy.request("POST", below + KEYS_ROUTE, None, {"Authorization": f"Bearer {idp.token()}"}).token
    for target in below + "x" + JWKS_ROUTE, OAUTH_ROUTE + below + "x", "/auth/metrics", "/auth":
        assert proxy.get(target).status == 404


def test_verifier_without_a_certificate_asks_the_probe_listener(key_proxy, authority):
    certificate, key = authority.issue()
    proxy = key_proxy(TLS_CERT_FILE=certificate, TLS_KEY_FILE=key, TLS_CLIENT_CA_FILE=authority.file,
                      PROBE_ADDR="127.0.0.1:0").ready()
    assert proxy.probe(JWKS_ROUTE).json["keys"]
    assert proxy.probe(DISCOVERY_ROUTE).json == proxy.probe(OAUTH_ROUTE).json
    assert proxy.probe(KEYS_ROUTE).status == proxy.probe(EXCHANGE_ROUTE).status == 404


def test_oauth_errors_keep_to_their_characters(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    for reply in [exchange(proxy, idp.token(aud="other")), exchange(proxy, idp.token(iss='Zo\xeb\\"\x7f')),
                  exchange(proxy, idp.token(), scope='caf\xe9\\"')]:
        assert reply.status == 400
        assert re.fullmatch(r"[ !#-\[\]-~]+", reply.json["error_description"])


def test_an_issuers_path_outside_ascii_is_served_percent_encoded(key_proxy):
    proxy = key_proxy(TOKEN_ISSUER="http://issuer.test/é").ready()
    paths = {"/%C3%A9": 200, "/%c3%a9": 200, "/%C3%A8": 404, "/%C3": 404, "/%C3%A": 404}
    assert {path: proxy.get(path + JWKS_ROUTE).status for path in paths} == paths
    assert proxy.get(OAUTH_ROUTE + "/%C3%A9").json["issuer"] == "http://issuer.test/é"


@pytest.mark.parametrize("judge", [OpenIDProviderMetadata, AuthorizationServerMetadata])
def test_a_strict_verifier_accepts_the_document(trusting, idp, tmp_path, judge):
    key = replace_file(tmp_path / "rsa.pem", pem(new_key("RS256")))
    proxy = resolved(trusting(idp, SIGNING_KEY_FILE=key, rule={"subject": "robot"}), idp)
    document = proxy.get(DISCOVERY_ROUTE).json
    judge(document).validate()
    assert set(document["claims_supported"]) == set(proxy.verify(bearer(proxy, idp.token()).token))


def test_no_cache_keeps_a_token_or_a_refusal(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    for reply in exchange(proxy, idp.token()), exchange(proxy, "x"), bearer(proxy, idp.token()):
        assert (reply.headers["Cache-Control"], reply.headers["Pragma"]) == ("no-store", "no-cache")
