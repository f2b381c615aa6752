"""/auth/NAME, asked directly."""

import json
import time

import jwt
import pytest

from harness.client import encode_request
from harness.crypto import new_key, pem
from harness.gates import Gated, ask, passed_token
from harness.limits import metric
from harness.proxy import ISSUER, key_id
from harness.support import replace_file
from harness.trust import bearer


def own_token(gate, **body):
    return bearer(gate.proxy, gate.idp.token(), body or None).token


def resigned(token, key, **changes):
    claims = {**jwt.decode(token, options={"verify_signature": False}), **changes}
    return jwt.encode(claims, key, "ES256", {"kid": key_id(token)})


def test_a_callers_token_is_exchanged_once_for_exactly_what_the_gate_needs(gated, idp):
    proxy, token = gated().proxy, idp.token()
    first = ask(proxy, token)
    claims = proxy.verify(passed_token(first))
    assert (claims["scope"], claims["aud"], claims["sub"]) == ("read", ["api", "console"], "alice")
    assert first.headers["X-Auth-Scopes"] == "read"
    assert passed_token(ask(proxy, token)) == passed_token(first)
    assert proxy.verify(passed_token(ask(proxy, token, "admin")))["scope"] == "read write"
    assert [line["gate"] for line in proxy.logs(msg="token issued", route="/auth")] == ["reports", "admin"]


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS"])
def test_only_the_name_chooses(gated, method):
    gate = gated()
    token = own_token(gate, scopes=["read"])
    for rest in ["", "/", "?scope=admin&ttl=1", "/../admin", "/../../livez", "/%2e%2e/reports", "//x?y#z"]:
        assert ask(gate.proxy, token, "reports", method, rest).status == 200, rest
        assert ask(gate.proxy, token, "admin", method, rest.replace("admin", "reports")).status == 403, rest
        assert ask(gate.proxy, None, "reports", method, rest).status == 401, rest


def test_an_unknown_gate_is_404(gated, key_proxy):
    gate = gated()
    token = own_token(gate)
    for name in ["", "report", "reportsx", "Reports", "%72eports", "reports;x", "reports#", "/reports"]:
        assert ask(gate.proxy, token, name).refusal == (404, "not_found"), name
    assert ask(key_proxy().ready(), token).refusal == (404, "not_found")


def test_bad_tokens_get_401_and_never_the_anonymous_grant(gated, idp, key_file):
    gate = gated({"ALLOW_ANONYMOUS": "true", "TOKEN_SCOPES": "read"})
    token, key, now = own_token(gate), key_file.read_text(), int(time.time())
    assert ask(gate.proxy, resigned(token, key)).status == 200
    for bad in [None, "x", token[:-2], resigned(token, new_key()), resigned(token, key, exp=now - 1),
                resigned(token, key, nbf=now + 600), idp.token(lifetime=-1), idp.token(aud="other"),
                idp.token(iss=ISSUER), jwt.encode({"iss": ISSUER, "scope": "read"}, None, "none")]:
        reply = ask(gate.proxy, bad)
        assert reply.status == 401, bad
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")
        assert "Authorization" not in reply.headers
    assert metric(gate.proxy, "gate_refusals_total", gate="reports", reason="invalid_token") == 9


def test_a_valid_token_that_is_not_enough_gets_403_and_learns_nothing(gated, idp, key_file):
    gate = gated(rules=[idp.rule(claims={"sub": "bob"}, scopes=["read"], trim_scopes=True), idp.rule()])
    elsewhere = resigned(own_token(gate), key_file.read_text(), aud="other")
    replies = [ask(gate.proxy, token, "admin") for token in
               (own_token(gate, scopes=["write"]), elsewhere, idp.token(sub="bob"), idp.token(sub="eve"))]
    assert {reply.status for reply in replies} == {403}
    assert len({reply.json["error_description"] for reply in replies}) == 1
    assert ask(gate.proxy, own_token(gate), "admin").status == 200


def test_an_admission_ends_with_the_token_shown(gated, idp):
    gate = gated(rules=[idp.rule(outlive_caller=True)])
    expiry = int(time.time()) + 3
    callers = idp.token(exp=expiry)
    ours = passed_token(ask(gate.proxy, callers))
    assert gate.proxy.verify(ours)["exp"] == expiry

    def both_refused():
        late = time.time() >= expiry
        statuses = {ask(gate.proxy, token).status for token in (ours, callers)}
        assert statuses == {401} or not late
        return statuses == {401}
    gate.proxy.wait_until(both_refused, "the expiry")


def test_the_subject_stays_one_header(gated, idp):
    gate = gated(rules=[idp.rule(claims={"sub": "*"})])
    reply = ask(gate.proxy, idp.token(sub="Zoë 100%"))
    assert reply.headers["X-Auth-Subject"] == "Zo%C3%AB%20100%25"


def test_what_was_remembered_goes_with_its_rule_or_key(gated, idp, key_file):
    gate = gated()
    callers, ours = idp.token(), own_token(gate)
    assert {ask(gate.proxy, token).status for token in (callers, ours)} == {200}
    gate.change(deny=[{"claims": {"sub": "alice"}}])
    assert (ask(gate.proxy, callers).status, ask(gate.proxy, ours).status) == (403, 200)

    old = key_file.read_bytes()
    newer = pem(new_key())
    replace_file(key_file, newer + old)
    gate.proxy.wait_until(lambda: len(gate.proxy.published_keys()) == 2, "both keys")
    assert ask(gate.proxy, ours).status == 200
    replace_file(key_file, newer)
    gate.proxy.wait_until(lambda: len(gate.proxy.published_keys()) == 1, "the new key alone")
    assert ask(gate.proxy, ours).status == 401


def test_what_was_remembered_goes_with_the_issuers_key(gated, idp, tmp_path):
    keys = replace_file(tmp_path / "keys.json", json.dumps({"keys": idp.keys}))
    gate = gated(issuers=[idp.entry(jwks_file=str(keys))])
    token = idp.token()
    assert ask(gate.proxy, token).status == 200
    idp.add_key()
    replace_file(keys, json.dumps({"keys": idp.keys[1:]}))
    gate.proxy.wait_until(lambda: ask(gate.proxy, token).status == 401, "the old key to go")


@pytest.mark.parametrize("resolve, status", [("on-demand", 503), ("background", 401)])
def test_a_late_issuer_holds_back_no_token_of_ours(key_proxy, tmp_path, idp, late_idp, resolve, status):
    gate = Gated(key_proxy, tmp_path / "trust.json", idp,
                 issuers=[idp.entry(subject_prefix="a:"),
                          late_idp.entry(resolve=resolve, subject_prefix="b:")],
                 rules=[idp.rule(), late_idp.rule()])
    proxy = gate.proxy.ready()
    reply = ask(proxy, late_idp.token())
    assert reply.refusal == (status, "issuer_unresolved") and int(reply.headers["Retry-After"]) > 0
    assert late_idp.url not in reply.text
    assert ask(proxy, own_token(gate)).status == 200
    late_idp.up()
    proxy.wait_until(lambda: ask(proxy, late_idp.token()).status == 200, "the issuer")


def test_only_a_new_token_counts_against_the_rate(gated, idp):
    proxy, token = gated({"RATE_LIMIT": 1}).proxy, idp.token()
    assert {ask(proxy, token).status for _ in range(20)} == {200}
    assert {ask(proxy, idp.token(n=n)).status for n in range(20)} == {200, 429}
    assert ask(proxy, token).status == 200


def test_a_crowd_with_one_token_costs_one_issuance(gated, idp, own):
    proxy = gated().proxy
    request = encode_request("GET", "/auth/reports", None, {"Authorization": f"Bearer {idp.token()}"})
    connections = [own(proxy.connect()) for _ in range(40)]
    for connection in connections:
        connection.send(request)
    assert len({passed_token(connection.receive()) for connection in connections}) == 1
    assert len(proxy.logs(msg="token issued")) == 1


def test_a_flood_of_bad_tokens_evicts_nothing_and_is_counted_but_not_all_logged(gated, idp):
    proxy, token = gated().proxy, idp.token()
    minted, started = passed_token(ask(proxy, token)), time.monotonic()
    with proxy.connect() as connection:
        for n in range(2000):
            assert connection.request("GET", "/auth/reports", None,
                                      {"Authorization": f"Bearer {n}"}).status == 401
    assert len(proxy.logs(msg="token refused")) <= 21 + time.monotonic() - started
    assert metric(proxy, "gate_refusals_total", gate="reports", reason="invalid_token") == 2000
    assert passed_token(ask(proxy, token)) == minted
    assert ask(proxy, idp.token(sub="eve")).status == 403
    proxy.wait_log(msg="token refused", reason="no_rule", gate="reports")
    proxy.wait_until(lambda: ask(proxy, "x") and [line for line in proxy.logs() if line.get("suppressed")],
                     "a count of the lines left out")


def test_a_gate_may_not_cover_another_route_or_use_the_plugin(key_proxy, plugin_proxy, tmp_path, idp):
    gates = [{"name": "reports", "scopes": ["read"]}]
    path = replace_file(tmp_path / "trust.json", json.dumps({"gates": gates}))
    covered = key_proxy(TRUST_FILE=path, TOKEN_ISSUER=ISSUER + "/auth/reports").exits(2)
    assert "choose another name" in covered.stderr
    assert "a gate needs a signer whose keys we know" in plugin_proxy(TRUST_FILE=path).exits(2).stderr


@pytest.mark.parametrize("target", ["/auth/admin", "/v1/admin/keys"])
def test_challenges_are_those_of_rfc_6750(gated, idp, target):
    proxy = gated({"ALLOW_ANONYMOUS": "true", "TOKEN_SCOPES": "read"}).proxy
    plain = 'Bearer realm="token-issuer-proxy"'
    for shown, status, challenge in [
        ("Basic YTpi", 401, plain), ("Bearerx y", 401, plain), ("Negotiate", 401, plain),
        ("Bearer x", 401, f'{plain}, error="invalid_token"'),
        ("Bearer", 401, f'{plain}, error="invalid_token"'),
        (f"bearer  {idp.token(sub='eve')}", 403, f'{plain}, error="insufficient_scope"'),
    ]:
        reply = proxy.request("POST", target, None, {"Authorization": shown})
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (status, challenge), shown
