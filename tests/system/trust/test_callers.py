"""Who gets what, on both token routes, and what the audit log and the metrics say of it."""

import json
import time

import jwt
import pytest
from authlib.common.encoding import urlsafe_b64encode
from authlib.jose import JsonWebSignature

from harness.client import encode_request
from harness.crypto import new_key, public_pem
from harness.limits import metric
from harness.nvcf import NVCF_ID, ROLE
from harness.proxy import KEYS_ROUTE
from harness.standin import Gate
from harness.trust import AUDIENCE, EXCHANGE_ROUTE, Provider, bearer, exchange, exchanged_claims, resolved

RSA_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]


@pytest.mark.slow
def test_every_algorithm_is_accepted(trusting, idp):
    rsa, tokens = new_key("RS256"), {}
    for algorithm in *RSA_ALGORITHMS, "ES256", "ES384", "ES512", "EdDSA":
        idp.add_key(algorithm, rsa if algorithm in RSA_ALGORITHMS else None)
        tokens[algorithm] = idp.token()
        tokens[f"{algorithm} without a kid"] = idp.token({"kid": None})
    proxy = resolved(trusting(idp), idp)
    assert [name for name, token in tokens.items() if bearer(proxy, token).status != 200] == []


@pytest.mark.parametrize("published, accepted", [("RS256", ["RS256"]), (None, RSA_ALGORITHMS)])
def test_key_decides_which_algorithms_pass(trusting, idp, published, accepted):
    idp.add_key("RS256", alg=published)
    proxy = resolved(trusting(idp), idp)
    for idp.algorithm in RSA_ALGORITHMS:
        assert bearer(proxy, idp.token()).status == (200 if idp.algorithm in accepted else 401)


def test_token_with_a_thousand_groups_is_accepted(trusting, idp):
    proxy = resolved(trusting(idp, rule={"claims": {"groups": "group-999"}}), idp)
    token = idp.token(groups=[f"group-{number}" for number in range(1000)])
    assert bearer(proxy, token).status == exchange(proxy, token).status == 200


def test_defective_tokens_are_refused_on_both_routes(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    head, claims, signature = idp.token().split(".")
    payload = jwt.decode(idp.token(), options={"verify_signature": False})
    hmac_header = {"alg": "HS256", "kid": idp.kid}
    public_secret = public_pem(idp.key).splitlines()[1]
    defects = [
        ("three parts", "opaque"),
        ('"none" is not accepted', jwt.encode(payload, None, "none")),
        ('"HS256" is not accepted',
         JsonWebSignature().serialize_compact(hmac_header, json.dumps(payload), public_secret).decode()),
        ("signature is wrong", f"{head}.{claims}."),
        ("signature is wrong", f"{head}.{claims}.{urlsafe_b64encode(bytes(64)).decode()}"),
        ("signature is wrong", f"{head}.{idp.token(sub='root').split('.')[1]}.{signature}"),
        ('"crit"', idp.token({"crit": ["exp"], "exp": 1})),
        ("not configured", idp.token(iss=idp.issuer.upper())),
        ("audience", idp.token(aud=[AUDIENCE + "2"])),
        ("needs an expiry", idp.token(exp=None)),
        ("has expired; get", idp.token(lifetime=-61)),
        ("has expired", idp.token(lifetime=-1)),
        ("not valid yet", idp.token(nbf=time.time() + 600)),
        ("needs a subject", idp.token(sub=None)),
    ]
    for reason, token in defects:
        first, second = bearer(proxy, token), exchange(proxy, token)
        assert (first.refusal, second.refusal) == ((401, "invalid_token"), (400, "invalid_request")), reason
        assert reason in first.json["error_description"]
        assert reason.replace('"', "'") in second.json["error_description"]
        assert 'error="invalid_token"' in first.headers["WWW-Authenticate"]
    assert len(proxy.logs(decision="refused", reason="invalid_token")) == 2 * len(defects)


def test_caller_without_a_token_is_challenged(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    reply = proxy.mint()
    assert reply.refusal == (401, "invalid_token")
    assert reply.headers["WWW-Authenticate"] == 'Bearer realm="token-issuer-proxy"'
    assert proxy.request("POST", f"{KEYS_ROUTE}?access_token={idp.token()}").status == 401
    assert proxy.mint(headers={"Authorization": f"bearer   {idp.token()}"}).status == 200


def test_bad_credential_never_falls_back_to_the_anonymous_grant(trusting, idp):
    proxy = resolved(trusting(idp, ALLOW_ANONYMOUS="true", TOKEN_SCOPES="guest"), idp)
    assert proxy.verify(proxy.mint().token)["scopes"] == ["guest"]
    assert proxy.verify(bearer(proxy, idp.token()).token)["scopes"] == ["read", "write"]
    assert bearer(proxy, idp.token(sub="bob")).status == 403
    for header in "", "Bearer", "Bearer junk", "Basic YTpi", idp.token():
        assert proxy.mint(headers={"Authorization": header}).status == 401
    assert exchange(proxy, None).status == exchange(proxy, " ").status == 400


def test_first_matching_rule_decides_the_token(key_proxy, trust_file, idp):
    rules = [
        idp.rule(claims={"sub": "system:serviceaccount:*", "/kubernetes.io/namespace": ["setup", "ops"]},
                 scopes=["install"], audiences=["api", "ledger"], ttl="15m"),
        idp.rule(claims={"sub": "system:*"}, scopes=["read"]),
    ]
    proxy = resolved(key_proxy(TRUST_FILE=trust_file.write([idp.entry()], rules), TOKEN_TTL="20m"), idp)
    grants = {"setup": (["install"], ["api", "ledger"], 900), "web": (["read"], [NVCF_ID], 1200)}
    for namespace, expected in grants.items():
        subject = f"system:serviceaccount:{namespace}:default"
        token = idp.token(sub=subject, scopes=["admin"], **{"kubernetes.io": {"namespace": namespace}})
        for claims in proxy.verify(bearer(proxy, token).token), exchanged_claims(proxy, token):
            assert (claims["scopes"], claims["aud"], claims["exp"] - claims["iat"]) == expected
            assert (claims["sub"], claims["idp"]) == (subject, idp.issuer)


def test_refusal_tells_nothing_of_the_rules(trusting, idp):
    rule = {"name": "hidden-name", "claims": {"hidden-claim": "hidden-value"}, "scopes": ["hidden-scope"]}
    proxy = resolved(trusting(idp, rule=rule, entry={"audiences": [AUDIENCE, "hidden-audience"]}), idp)
    assert bearer(proxy, idp.token()).refusal == (403, "access_denied")
    assert exchange(proxy, idp.token()).refusal == (400, "invalid_request")
    granted = idp.token(**rule["claims"])
    replies = [bearer(proxy, idp.token()), bearer(proxy, idp.token(aud="other")),
               exchange(proxy, granted, scope="more"), proxy.get("/statusz"), proxy.get("/metrics")]
    assert [reply.text for reply in replies if "hidden" in reply.text] == []


def test_token_does_not_outlive_the_one_shown(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    expiry = int(time.time()) + 300
    token = idp.token(exp=expiry + 0.9)
    assert proxy.verify(bearer(proxy, token, {"ttl": "1h"}).token)["exp"] == expiry
    assert exchanged_claims(proxy, token)["exp"] == expiry


def test_body_narrows_the_grant_and_never_widens_it(trusting, idp):
    proxy = resolved(trusting(idp, rule={"audiences": ["a", "b"], "ttl": "10m"}), idp)
    less = {"scopes": ["read"], "audiences": ["b"], "ttl": 60}
    claims = proxy.verify(bearer(proxy, idp.token(), less).token)
    assert (claims["scope"], claims["aud"], claims["exp"] - claims["iat"]) == ("read", ["b"], 60)
    for body in {"scopes": ["read", "x"]}, {"scopes": ["read write"]}, {"audiences": ["c"]}, {"ttl": 601}:
        assert bearer(proxy, idp.token(), body).refusal == (403, "access_denied")


def test_issuers_share_neither_keys_nor_audiences_nor_rules_nor_subjects(key_proxy, trust_file, idp, own):
    other = own(Provider()).up()
    entries = [idp.entry(subject_prefix="staff:"), other.entry(subject_prefix="ci:", audiences=["ci"])]
    path = trust_file.write(entries, [idp.rule(claims={"sub": "*"}), other.rule(scopes=["build"])])
    proxy = resolved(key_proxy(TRUST_FILE=path), idp, other)
    assert exchanged_claims(proxy, idp.token())["sub"] == "staff:alice"
    claims = exchanged_claims(proxy, other.token(aud="ci"))
    assert (claims["sub"], claims["scopes"], claims["idp"]) == ("ci:alice", ["build"], other.issuer)
    assert bearer(proxy, other.token(iss=idp.issuer)).status == 401
    assert bearer(proxy, other.token()).status == 401
    assert bearer(proxy, other.token(aud="ci", sub="bob")).status == 403


def test_rule_chooses_the_plugins_role(plugin_proxy, plugin, trust_file, idp):
    plugin.roles.update(reader=["list_functions"], deployer=["deploy_function"])
    rules = [idp.rule(scopes=None, role="reader"),
             idp.rule(claims={"sub": "bob"}, scopes=None, role="deployer")]
    proxy = resolved(plugin_proxy(TRUST_FILE=trust_file.write([idp.entry()], rules)), idp)
    assert bearer(proxy, idp.token(), {"role": ROLE}).token == plugin.minted[-1]
    reply = exchange(proxy, idp.token(sub="bob")).json
    assert (reply["access_token"], reply["scope"]) == (plugin.minted[-1], "deploy_function")

    assert proxy.mint().status == 401
    assert bearer(proxy, idp.token(sub="eve")).status == 403
    assert exchange(proxy, idp.token(), scope="list_functions").refusal == (400, "invalid_scope")
    assert exchange(proxy, idp.token(), audience="ncp").refusal == (400, "invalid_target")
    assert exchange(proxy, idp.token(), resource="https://api.test").refusal == (400, "invalid_target")
    assert [call.target.rpartition("/")[2] for call in plugin.sign_calls] == ["reader", "deployer"]
    assert [line["role"] for line in proxy.logs(decision="issued")] == ["reader", "deployer"]


def test_each_of_many_roles_in_flight_gets_its_own_token(plugin_proxy, plugin, trust_file, idp, own):
    names = [f"team-{number}" for number in range(70)]  # more than the proxy keeps URLs for
    plugin.roles.update({name: [name] for name in names})
    rules = [idp.rule(claims={"sub": name}, scopes=None, role=name) for name in names]
    proxy = resolved(plugin_proxy(TRUST_FILE=trust_file.write([idp.entry()], rules)).ready(), idp)
    gate = plugin.on_sign = Gate(plugin.sign)
    asked = names + names[::-2]
    callers = [own(proxy.connect()).send(encode_request(
        "POST", KEYS_ROUTE, None, {"Authorization": f"Bearer {idp.token(sub=name)}"})) for name in asked]
    gate.wait_held(len(asked))
    gate.open()
    scopes = [caller.receive().json["authorizations"]["policies"][0]["scopes"] for caller in callers]
    assert scopes == [[name] for name in asked]


def test_rule_that_the_plugin_cannot_enforce_is_a_settings_error(plugin_proxy, trust_file, idp):
    path = trust_file.write([idp.entry()], [idp.rule(scopes=None, role=ROLE, ttl="5m")])
    assert "rules[0].ttl: the plugin signer cannot enforce" in plugin_proxy(TRUST_FILE=path).exits(2).stderr


def test_every_decision_is_one_audit_line_and_one_count(trusting, idp):
    proxy = resolved(trusting(idp, rule={"name": "staff"}), idp)
    claims = exchanged_claims(proxy, idp.token(), scope="read")
    hostile = 'bob"\n{"decision":"issued"}'
    bearer(proxy, idp.token(), {"scopes": ["admin"]})
    bearer(proxy, idp.token(sub=hostile))
    bearer(proxy, idp.token(sub="root", aud="other"))
    proxy.mint()

    lines = [line for line in proxy.logs() if "decision" in line]
    assert [tuple(map(line.get, ["decision", "caller", "idp", "rule", "reason"])) for line in lines] == [
        ("issued", "alice", idp.issuer, "staff", None),
        ("refused", "alice", idp.issuer, "staff", "scope"),
        ("refused", hostile, idp.issuer, None, "no_rule"),
        ("refused", "unverified", None, None, "invalid_token"),
        ("refused", "anonymous", None, None, "no_token"),
    ]
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(claims["exp"]))
    expected = {"route": EXCHANGE_ROUTE, "jti": claims["jti"], "scopes": ["read"], "expires_at": expiry}
    assert expected.items() <= lines[0].items()
    assert metric(proxy, "tokens_issued_total", route=EXCHANGE_ROUTE) == 1
    assert metric(proxy, "tokens_issued_total", route=KEYS_ROUTE) == 0
    for line in lines[1:]:
        assert metric(proxy, "refusals_total", route=KEYS_ROUTE, reason=line["reason"]) == 1
