"""The token endpoint's three grants, on both of its paths."""

import json
from base64 import b64encode
from urllib.parse import quote_plus, urlencode

import pytest

from harness.limits import metric
from harness.proxy import DISCOVERY_ROUTE, ISSUER
from harness.support import replace_file
from harness.trust import EXCHANGE_ROUTE, FORM, GRANT_TYPE, TOKEN_TYPE, bearer, resolved, without_none

CLIENT = "client_credentials"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
METADATA_ROUTE = "/.well-known/oauth-authorization-server"
ACCOUNT = "system:serviceaccount:ns:app"

# By where the JWT stands: the rest of the form, and the errors for a bad JWT and for no rule.
CLIENT_ERRORS = (401, "invalid_client"), (400, "unauthorized_client")
WAYS = {
    "basic": ({"grant_type": CLIENT}, *CLIENT_ERRORS),
    "client_secret": ({"grant_type": CLIENT}, *CLIENT_ERRORS),
    "client_assertion": ({"grant_type": CLIENT, "client_assertion_type": ASSERTION_TYPE}, *CLIENT_ERRORS),
    "assertion": ({"grant_type": JWT_BEARER}, (400, "invalid_grant"), (400, "invalid_grant")),
    "subject_token": ({"grant_type": GRANT_TYPE, "subject_token_type": TOKEN_TYPE + "jwt"},
                      (400, "invalid_request"), (400, "invalid_request")),
}


def basic(pair):
    return {"Authorization": "Basic " + b64encode(pair.encode()).decode()}


def ask(proxy, way, token, path="/token", headers=None, **changes):
    shown = basic(f"app:{token}") if way == "basic" and token is not None else {}
    form = without_none({**WAYS[way][0], way: None if way == "basic" else token, **changes})
    return proxy.request("POST", path, urlencode(form, doseq=True), {**FORM, **shown, **(headers or {})})


def claims_of(proxy, reply):
    assert reply.status == 200, reply.body
    return proxy.verify(reply.json["access_token"])


@pytest.fixture
def proxy(trusting, idp):
    return resolved(trusting(idp, rule={"name": "ci", "audiences": ["api", "ledger"], "ttl": "15m"}), idp)


@pytest.mark.parametrize("path", ["/token", EXCHANGE_ROUTE])
def test_each_grant_answers_in_its_own_words_and_is_audited_alike(proxy, idp, path):
    for way, (_, bad_token, no_rule) in WAYS.items():
        reply = ask(proxy, way, idp.token() + "\r\n", path, client_id="anyone")
        assert reply.headers["Cache-Control"] == "no-store"
        claims = claims_of(proxy, reply)
        assert claims["sub"] == "alice"
        assert proxy.logs(jti=claims["jti"], route=path, caller="alice", rule="ci", idp=idp.issuer)
        named = {"issued_token_type": TOKEN_TYPE + "access_token"} if way == "subject_token" else {}
        assert reply.json == {"access_token": reply.json["access_token"], "token_type": "Bearer",
                              "expires_in": 900, "scope": "read write", **named}
        for name in "audience", "resource":
            claims = claims_of(proxy, ask(proxy, way, idp.token(), path, scope="read", **{name: "ledger"}))
            assert (claims["scope"], claims["aud"]) == ("read", ["ledger"])

        for token, changes, error, reason in [
            (None, {}, bad_token, "no_token"),
            (" ", {}, bad_token, "no_token"),
            ("secret", {}, bad_token, "invalid_token"),
            (idp.token(lifetime=-600), {}, bad_token, "invalid_token"),
            (idp.token(aud="other"), {}, bad_token, "invalid_token"),
            (idp.token(sub="bob"), {"client_id": "alice"}, no_rule, "no_rule"),
            (idp.token(), {"scope": "admin"}, (400, "invalid_scope"), "scope"),
            (idp.token(), {"audience": "vault"}, (400, "invalid_target"), "audience"),
            (idp.token(), {"ttl": "5"}, (400, "invalid_request"), "bad_request"),
        ]:
            line = {"route": path, "reason": reason, "status": error[0]}
            before = len(proxy.logs(**line))
            assert ask(proxy, way, token, path, **changes).refusal == error, (way, reason)
            proxy.wait_until(lambda: len(proxy.logs(**line)) == before + 1, f"an audit line with {line}")
    assert metric(proxy, "tokens_issued_total", route=path) == 3 * len(WAYS)
    assert metric(proxy, "tokens_issued_total") == 3 * len(WAYS)
    assert metric(proxy, "refusals_total", route=path, reason="no_rule") == len(WAYS)
    assert metric(proxy, "requests_total", route=path, code="401") == 3 * 5
    assert proxy.get(path).status == 405


def test_expires_in_is_never_zero(proxy, idp):
    """Prometheus would keep such a token for ever."""
    for lifetime in -5, 0, 1:
        reply = ask(proxy, "basic", idp.token(lifetime=lifetime))
        assert reply.json["expires_in"] > 0 if reply.status == 200 else reply.refusal == CLIENT_ERRORS[0]


def test_basic_as_each_client_sends_it(proxy, idp):
    token = idp.token()
    every_mark = token.replace(".", "%2E").replace("-", "%2D").replace("_", "%5F")
    for client, headers in {
        "Go": basic(f"{quote_plus(ACCOUNT + ' 1')}:{quote_plus(token + chr(10))}"),
        "Python": basic(f"{ACCOUNT}:{token}"),
        "Authlib with no id": basic(f":{token}"),
        "openid-client": basic(f"{quote_plus(ACCOUNT)}:{every_mark}"),
        "lower case": {"authorization": basic(f"app:{token}")["Authorization"].replace("Basic", "basic")},
    }.items():
        headers["Content-Type"] = FORM["Content-Type"] + ";charset=UTF-8"
        assert claims_of(proxy, ask(proxy, "basic", None, headers=headers))["sub"] == "alice", client
    for headers in [basic(token), basic(f"{token}:"), basic(f"a:{token}%00"), basic(f"a:{token}\0"),
                    {"Authorization": "Basic !"}, {"Authorization": f"Bearer {token}"}]:
        assert ask(proxy, "basic", None, headers=headers).refusal == (401, "invalid_client")


def test_a_401_challenges_for_basic_unless_the_secret_was_in_the_body(trusting, late_idp):
    proxy = trusting(late_idp, entry={"resolve": "background"}).ready()
    for token, code in ("wrong", "invalid_client"), (late_idp.token(), "issuer_unresolved"):
        reply = ask(proxy, "basic", token)
        assert reply.refusal == (401, code)
        assert reply.headers["WWW-Authenticate"].startswith("Basic realm=")
        reply = ask(proxy, "client_secret", token)
        assert reply.refusal == (401, code)
        assert "WWW-Authenticate" not in reply.headers


def test_two_credentials_are_refused(proxy, idp):
    token = idp.token()
    for way in WAYS.keys() - {"subject_token"}:
        for other in WAYS.keys() - {way}:
            second = {"headers": basic(f"app:{token}")} if other == "basic" else {other: token}
            reply = ask(proxy, way, token, **second)
            assert reply.refusal == (400, "invalid_request"), (way, other)
            assert "two credentials" in reply.json["error_description"]
    twice = {"authorization": basic("app:" + idp.token(sub="bob"))["Authorization"]}
    assert ask(proxy, "basic", token, headers=twice).status == 400
    assert ask(proxy, "assertion", token, headers=basic("app:"), client_secret="").status == 200
    assert ask(proxy, "subject_token", token, headers=basic("app:x"), client_secret="y").status == 200


def test_a_client_assertion_needs_its_type(proxy, idp):
    for kind in None, JWT_BEARER:
        reply = ask(proxy, "client_assertion", idp.token(), client_assertion_type=kind)
        assert reply.refusal == (400, "invalid_request")
        assert ASSERTION_TYPE in reply.json["error_description"]


def test_without_a_trust_file_client_credentials_is_anonymous(key_proxy, idp):
    proxy = key_proxy(TOKEN_SCOPES="read write").ready()
    for way, token in ("basic", None), ("basic", "anything"), ("client_secret", idp.token()):
        claims = claims_of(proxy, ask(proxy, way, token, scope="read"))
        assert (claims["sub"], claims["scope"]) == ("admin-issuer-proxy", "read")
        assert proxy.logs(jti=claims["jti"], caller="anonymous")
    assert ask(proxy, "basic", "x", scope="admin").refusal == (400, "invalid_scope")
    page = {"Origin": "https://page.test"}
    assert ask(proxy, "basic", "x", headers=page).refusal == (400, "unauthorized_client")
    proxy.wait_log(reason="browser", route="/token")
    for way in "assertion", "subject_token":
        assert ask(proxy, way, None).refusal == WAYS[way][1]
        reply = ask(proxy, way, idp.token())
        assert reply.refusal == WAYS[way][1]
        assert "TRUST_FILE" in reply.json["error_description"]
    assert proxy.get(DISCOVERY_ROUTE).json["grant_types_supported"] == [CLIENT]


def test_with_a_trust_file_no_grant_is_anonymous(trusting, idp):
    proxy = resolved(trusting(idp, ALLOW_ANONYMOUS="true", TOKEN_SCOPES="guest"), idp)
    assert proxy.verify(proxy.mint().token)["scope"] == "guest"
    for way, (_, bad_token, _) in WAYS.items():
        for token in None, "", "wrong":
            assert ask(proxy, way, token).refusal == bad_token
        assert claims_of(proxy, ask(proxy, way, idp.token()))["scope"] == "read write"


def test_the_plugin_signs_for_each_grant_but_cannot_narrow(plugin_proxy, plugin, trust_file, idp):
    plugin.roles["deployer"] = ["deploy"]
    path = trust_file.write([idp.entry()], [idp.rule(scopes=None, role="deployer")])
    proxy = resolved(plugin_proxy(TRUST_FILE=path), idp)
    for way, (_, _, no_rule) in WAYS.items():
        reply = ask(proxy, way, idp.token())
        assert (reply.status, reply.json["token_type"]) == (200, "Bearer")
        assert reply.json["expires_in"] > 0
        assert ask(proxy, way, idp.token(sub="bob")).refusal == no_rule
        assert ask(proxy, way, idp.token(), scope="read").refusal == (400, "invalid_scope")
        assert ask(proxy, way, idp.token(), audience="api").refusal == (400, "invalid_target")
    assert len(proxy.logs(msg="token issued", role="deployer", route="/token")) == len(WAYS)
    assert ask(plugin_proxy().ready(), "basic", "anything").status == 200


def test_what_a_rule_decided_is_in_the_audit_line(key_proxy, tmp_path, idp):
    rule = idp.rule(claims={"sub": "a*"}, subject="robot", add_claims={"team": {"template": "${team}"}},
                    scopes=["read", {"template": "team:${team}"}])
    trust = {"issuers": [idp.entry()], "rules": [rule], "deny": [{"name": "gone", "claims": {"sub": "ann"}}]}
    proxy = resolved(key_proxy(TRUST_FILE=replace_file(tmp_path / "trust.json", json.dumps(trust))), idp)
    claims = claims_of(proxy, ask(proxy, "basic", idp.token(team="a")))
    assert claims["act"] == {"iss": idp.issuer, "sub": "alice"}
    assert proxy.logs(jti=claims["jti"], caller="alice", subject="robot")
    assert ask(proxy, "basic", idp.token(sub="ann", team="a")).refusal == (400, "unauthorized_client")
    proxy.wait_log(reason="no_rule", caller="ann", deny="gone")
    assert ask(proxy, "basic", idp.token()).refusal == (400, "unauthorized_client")
    assert "team" in proxy.wait_log(reason="no_rule", caller="alice")["detail"]


def test_a_token_over_16_kib_is_refused(trusting, idp):
    claims = {name: {"template": "${groups}"} for name in "abc"}
    proxy = resolved(trusting(idp, rule={"add_claims": claims}), idp)
    token = idp.token(groups="g" * 5000)
    for way in WAYS:
        assert ask(proxy, way, token).refusal == (400, "invalid_request")
    assert bearer(proxy, token).refusal == (403, "access_denied")
    assert metric(proxy, "refusals_total", reason="too_large") == len(WAYS) + 1


@pytest.mark.parametrize("below", ["", "/auth/v2"])
def test_metadata_describes_the_grants(trusting, idp, below):
    proxy = resolved(trusting(idp, TOKEN_ISSUER=ISSUER + below), idp)
    document = proxy.get(below + DISCOVERY_ROUTE).json
    assert proxy.get(METADATA_ROUTE + below).json == document
    assert document["token_endpoint"] == ISSUER + below + EXCHANGE_ROUTE
    assert set(document["grant_types_supported"]) == {CLIENT, JWT_BEARER, GRANT_TYPE}
    assert set(document["token_endpoint_auth_methods_supported"]) == {
        "none", "client_secret_basic", "client_secret_post", "private_key_jwt"}
    for path in "/token", EXCHANGE_ROUTE:
        assert claims_of(proxy, ask(proxy, "basic", idp.token(), below + path))["iss"] == ISSUER + below
