"""TOKEN_AUDIENCE and TOKEN_PROFILE."""

import jwt
import pytest

from harness.trust import exchanged_claims, resolved

NO_LIST = {"SERVICE_METADATA_URL": None}


@pytest.fixture(params=["key", "transit"])
def start(request):
    if request.param == "key":
        return request.getfixturevalue("key_proxy")
    transit, transit_proxy = map(request.getfixturevalue, ["transit", "transit_proxy"])
    return lambda **settings: transit_proxy(transit, **settings)


def test_audience_stands_in_for_the_service_list(start):
    proxy = start(**NO_LIST, TOKEN_AUDIENCE=" api, https://ledger.test/v1 api\r\n").ready()
    reply = proxy.mint()
    claims = proxy.verify(reply.token)
    assert claims["aud"] == reply.json["audience_service_ids"] == ["api", "https://ledger.test/v1"]
    assert reply.json["issuer_service_id"] == "api"
    assert proxy.verify(proxy.mint({"audiences": ["api"]}).token)["aud"] == ["api"]
    assert jwt.get_unverified_header(reply.token)["typ"] == "JWT"
    assert "client_id" not in claims


def test_rfc9068_writes_the_type_and_client_id(start, trust_file, idp):
    proxy = resolved(start(TOKEN_PROFILE="rfc9068", ALLOW_ANONYMOUS="true", TOKEN_SCOPES="guest",
                           TRUST_FILE=trust_file.write([idp.entry()], [idp.rule()])), idp)
    token = proxy.mint().token
    assert jwt.get_unverified_header(token)["typ"] == "at+jwt"
    assert proxy.verify(token)["client_id"] == "admin-issuer-proxy"
    assert exchanged_claims(proxy, idp.token())["client_id"] == "alice"


@pytest.mark.parametrize("settings, words", [
    ({"TOKEN_AUDIENCE": "api"}, ["TOKEN_AUDIENCE", "SERVICE_METADATA_URL"]),
    ({**NO_LIST, "TOKEN_AUDIENCE": "api", "SERVICE_METADATA_FILE": "services.json"},
     ["TOKEN_AUDIENCE", "SERVICE_METADATA_FILE"]),
    ({**NO_LIST, "TOKEN_AUDIENCE": "api", "SERVICE_METADATA_SELECT": "api"}, ["SERVICE_METADATA_SELECT"]),
    ({**NO_LIST, "TOKEN_AUDIENCE": ", ,"}, ["TOKEN_AUDIENCE"]),
    ({**NO_LIST, "TOKEN_AUDIENCE": '["api"]'}, ["TOKEN_AUDIENCE"]),
    (NO_LIST, ["SERVICE_METADATA_URL", "TOKEN_AUDIENCE"]),
    ({"TOKEN_PROFILE": "at+jwt"}, ["TOKEN_PROFILE", "rfc9068"]),
])
def test_errors_are_named(key_proxy, settings, words):
    log = key_proxy(**settings).exits(2).stderr
    assert [word for word in words if word not in log] == []


def test_the_plugins_role_decides_both(plugin_proxy):
    assert "TOKEN_PROFILE" in plugin_proxy(TOKEN_PROFILE="rfc9068").exits(2).stderr
    proxy = plugin_proxy(**NO_LIST, TOKEN_AUDIENCE="api").ready()
    assert proxy.mint().json["issuer_service_id"] == "api"
    proxy.wait_log("TOKEN_AUDIENCE", level="WARN")
