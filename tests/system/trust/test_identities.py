"""Access fails closed: who is cut off, which tokens are no bearer tokens, and who may not share a name."""

import json
import re

import pytest

from harness.support import replace_file
from harness.trust import bearer, exchange, exchanged_claims, explain, resolved

ANYONE = {"claims": {"sub": "*"}}
ANONYMOUS = {"ALLOW_ANONYMOUS": "true", "TOKEN_SCOPES": "read"}
CONTROLS = re.compile("[\x80-\x9f\u2028\u2029]")


@pytest.mark.parametrize("signer", ["key_proxy", "plugin_proxy"])
@pytest.mark.parametrize("nobody", ['{"issuers": [], "rules": []}', "{}"])
def test_a_file_without_issuers_admits_nobody(request, idp, trust_file, signer, nobody):
    rule = idp.rule() if signer == "key_proxy" else idp.rule(scopes=None, role="admin-issuer-proxy")
    proxy = request.getfixturevalue(signer)(TRUST_FILE=replace_file(trust_file.path, nobody)).ready()
    assert bearer(proxy, idp.token()).status == proxy.mint().status == 401
    trust_file.write([idp.entry()], [rule])
    proxy.wait_until(lambda: bearer(proxy, idp.token()).status == 200, "the issuer to be admitted")
    replace_file(trust_file.path, nobody)
    proxy.wait_until(lambda: bearer(proxy, idp.token()).status == 401, "the issuer to be cut off")
    assert exchange(proxy, idp.token()).status == 400
    assert proxy.mint().status == 401
    assert proxy.probe().status == 200


def test_a_token_bound_to_a_key_is_no_bearer_token(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    for confirmation in [{"jkt": "abc"}, {"x5t#S256": "abc"}, {}, [], "", False, 0, None]:
        claims = {"iss": idp.issuer, "sub": "alice", "aud": "token-issuer", "exp": 2**32, "cnf": confirmation}
        token = idp.sign(claims)
        assert bearer(proxy, token).refusal == (401, "invalid_token")
        assert "cnf" in exchange(proxy, token).json["error_description"]


@pytest.mark.parametrize("prefix, sub, settings", [
    (None, "admin-issuer-proxy", {}), ("ci:", "local", {"TOKEN_SUBJECT": "ci:local"}),
])
def test_no_caller_gets_the_anonymous_subject(trusting, idp, prefix, sub, settings):
    proxy = trusting(idp, entry={"subject_prefix": prefix}, rule=ANYONE, **ANONYMOUS, **settings)
    resolved(proxy, idp)
    assert proxy.verify(proxy.mint().token)["sub"] == (prefix or "") + sub
    assert bearer(proxy, idp.token(sub=sub)).status == 403
    assert "nothing is granted" in exchange(proxy, idp.token(sub=sub)).text
    assert bearer(proxy, idp.token(sub=sub + "2")).status == 200
    code, output = explain(idp.token(sub=sub), **proxy.settings)
    assert code == 1 and "TOKEN_SUBJECT" in output


def test_that_subject_is_free_while_nobody_is_anonymous(trusting, idp):
    proxy = resolved(trusting(idp, rule=ANYONE), idp)
    assert exchanged_claims(proxy, idp.token(sub="admin-issuer-proxy"))["sub"] == "admin-issuer-proxy"


def test_surrogates_never_give_two_callers_one_subject(trusting, idp):
    proxy = resolved(trusting(idp, rule=ANYONE), idp)
    for claims in [{"sub": "job:\ud800"}, {"sub": "job:\udc00x"}, {"groups": ["\ud801"]}, {"\ud800": 1}]:
        assert bearer(proxy, idp.token(**claims)).refusal == (401, "invalid_token")
    for sub in ["job:\U0001f600", "job:\U0001d800", "job:\U0002dc01", "job:\ufffd"]:
        assert exchanged_claims(proxy, idp.token(sub=sub))["sub"] == sub


def test_a_lone_surrogate_in_a_dependency_or_the_trust_file_does_no_harm(trusting, idp):
    idp.discovery = {"name": "cut \ud83d"}
    proxy = resolved(trusting(idp, rule={"name": "cut \ud83d"}), idp)
    assert bearer(proxy, idp.token()).status == 200


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_no_control_character_reaches_the_log(trusting, idp, log_format):
    proxy = trusting(idp, rule={**ANYONE, "name": "r\x85", "audiences": ["a\x90"]}, LOG_FORMAT=log_format)
    port = proxy.wait_until(lambda: re.search(r'address"?[=:]"?127.0.0.1:(\d+)', proxy.stderr), "a port")[1]
    proxy.url = f"http://127.0.0.1:{port}"
    proxy.wait_until(lambda: bearer(proxy, idp.token(sub="a\x9b31m\u2028")).status == 200, "a token")
    assert bearer(proxy, idp.token(iss="b\x9b")).status == 401
    proxy.stop()
    assert not CONTROLS.search(proxy.stderr)
    assert all(escaped in proxy.stderr for escaped in [r"a\u009b31m\u2028", r"r\u0085", r"a\u0090"])


def test_no_control_character_reaches_the_terminal(key_proxy, idp, trust_file):
    odd = idp.entry(url="name\x9b", jwks_url=idp.url + "/keys", audiences=["in\x9b"])
    path = trust_file.write([odd], [idp.rule(**ANYONE, issuer=odd["url"], audiences=["out\x9b"])])
    for audience, code in [("in\x9b", 0), ("other\x9b", 1)]:
        result = explain(idp.token(iss=odd["url"], sub="a\x9b", aud=audience), TRUST_FILE=path)
        assert result[0] == code and not CONTROLS.search(result[1])
    output = key_proxy("check", TRUST_FILE=path).exits(0).stdout
    assert "issuer name" in output and not CONTROLS.search(output)


def test_a_name_cannot_stand_for_the_pinned_service(key_proxy, tmp_path):
    def listing(*services):
        return replace_file(tmp_path / "services.json", json.dumps({"services": services}))
    path = listing({"service_id": "svc-1"})
    proxy = key_proxy(SERVICE_METADATA_URL=None, SERVICE_METADATA_FILE=path).ready()
    before = proxy.verify(proxy.mint().token)["aud"]
    listing({"service_id": "other", "service_name": "svc-1"})
    assert "svc-1" in proxy.wait_log("reloaded", file=str(path)).get("error", "")
    assert proxy.verify(proxy.mint().token)["aud"] == before


def test_long_kids_that_start_alike_name_different_keys(trusting, idp):
    tokens = []
    for end in "ab":
        idp.add_key(kid="k" * 500 + end)
        tokens.append(idp.token({"kid": "k" * 500 + end}))
    proxy = resolved(trusting(idp), idp)
    assert [bearer(proxy, token).status for token in tokens] == [200, 200]
    assert bearer(proxy, idp.token({"kid": "k" * 500 + "a"})).status == 401
