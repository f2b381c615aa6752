"""What rules, deny entries and an issuer's own keys make of a caller's token."""

import json
import time

import pytest

from harness.proxy import ISSUER
from harness.support import replace_file
from harness.trust import (
    AUDIENCE, QUICK_RETRIES, Provider, bearer, exchange, exchanged_claims, explain, resolved,
)

NAMESPACE = "${/kubernetes.io/namespace}"


def template(text):
    return {"template": text}


@pytest.fixture
def serving(key_proxy, idp, tmp_path):
    def start(*rules, deny=(), **entry):
        content = json.dumps({"issuers": [idp.entry(**entry)], "rules": rules, "deny": deny})
        return resolved(key_proxy(TRUST_FILE=replace_file(tmp_path / "t.json", content), RATE_LIMIT=0), idp)
    return start


def test_one_rule_keeps_a_hundred_namespaces_apart(serving, idp):
    proxy = serving(idp.rule(scopes=[template("deploy:" + NAMESPACE)], audiences=[template(NAMESPACE)]))
    names = [f"team-{number}" for number in range(100)]
    for name, other in zip(names, names[10:] + names[:10]):
        token = idp.token(**{"kubernetes.io": {"namespace": name}})
        claims = exchanged_claims(proxy, token)
        assert (claims["scope"], claims["aud"]) == (f"deploy:{name}", [name])
        assert exchange(proxy, token, scope=f"deploy:{other}").refusal == (400, "invalid_scope")
        assert exchange(proxy, token, audience=other).refusal == (400, "invalid_target")


def test_added_claims_are_data(serving, idp):
    added = {"tier": [1.5, None], "none": None, "plain": "${a}", "deep": {"x": template("${a}")},
             "text": template("<${a}>"), "copy": template("${b}")}
    text, value = '","scope":"admin\r\n${b}', {"n": [2**63, True]}
    claims = exchanged_claims(serving(idp.rule(add_claims=added)), idp.token(a=text, b=value))
    assert {name: claims[name] for name in added} == {**added, "text": f"<{text}>", "copy": value}
    assert claims["scope"] == "read write"


def test_reserved_claims_cannot_be_added(trusting, idp):
    names = "iss sub aud exp nbf iat jti scope scopes idp act cnf client_id".split()
    errors = trusting(idp, rule={"add_claims": dict.fromkeys(names, 1)}).exits(2).stderr
    assert [name for name in names if f"rules[0].add_claims.{name}: that claim" not in errors] == []


def test_integers_are_exact_and_never_saturated(serving, idp):
    proxy = serving(idp.rule(claims={"n": [2**64 - 1, -2**63]}, scopes=["edge"]),
                    idp.rule(scopes=[template("n:${n}")]), deny=[{"claims": {"d": 7}}])
    assert exchanged_claims(proxy, idp.token(n=2**64 - 2, d=8))["scope"] == f"n:{2**64 - 2}"
    assert exchanged_claims(proxy, idp.token(n=2**64 - 1))["scope"] == "edge"
    for claims in {"n": 2**64}, {"n": -2**63 - 1}, {"n": 1, "d": 2**64}:
        assert bearer(proxy, idp.token(**claims)).status == 403, claims


def test_subject_is_replaced_and_the_real_caller_named(serving, idp):
    proxy = serving(idp.rule(subject="id:bot"), idp.rule(claims={"as": "*"}, subject=template("${as}")),
                    idp.rule(claims={"sub": "*"}), subject_prefix="id:")
    claims = exchanged_claims(proxy, idp.token())
    assert (claims["sub"], claims["act"]) == ("id:bot", {"iss": idp.issuer, "sub": "alice"})
    assert proxy.wait_log(jti=claims["jti"])["caller"] == "id:alice"
    assert exchanged_claims(proxy, idp.token(sub="bob", **{"as": "team"}))["sub"] == "id:team"
    assert "act" not in exchanged_claims(proxy, idp.token(sub="bob"))
    assert bearer(proxy, idp.token(sub="bot")).status == 403
    assert bearer(proxy, idp.token(sub="bob", **{"as": "bot"})).status == 403


def test_rate_limit_goes_by_the_real_caller(trusting, idp):
    proxy = resolved(trusting(idp, rule={"claims": {"sub": "*"}, "subject": "bot"}, RATE_LIMIT=1), idp)
    token = idp.token()
    proxy.wait_until(lambda: bearer(proxy, token).status == 429, "the limit")
    assert bearer(proxy, idp.token(sub="bob")).status == 200


def test_denial_and_unfilled_template_answer_as_no_rule_does(serving, idp):
    proxy = serving(idp.rule(claims={"sub": "bob"}, scopes=[template("t:${team}")]),
                    idp.rule(claims={"sub": ["alice", "bob"]}),
                    deny=[{"name": "no-guests", "claims": {"guest": True}}])
    tokens = idp.token(sub="nobody"), idp.token(guest=True), idp.token(sub="bob")
    for route in bearer, exchange:
        assert len({(reply.refusal, reply.body) for reply in (route(proxy, each) for each in tokens)}) == 1
    assert bearer(proxy, idp.token(guest=False)).status == 200
    proxy.wait_log("no-guests")
    code, output = explain(tokens[1], TRUST_FILE=proxy.settings["TRUST_FILE"])
    assert (code, output) == (1, "refused: the token is valid, but the deny entry no-guests matches\n")


def test_deny_entry_with_an_issuer_spares_the_others(key_proxy, idp, own, tmp_path):
    other = own(Provider()).up()
    note = {"description": "ignored"}
    content = {"$schema": "trust-file.schema.json", **note,
               "issuers": [idp.entry(subject_prefix="a:", **note), other.entry(subject_prefix="b:")],
               "rules": [idp.rule(**note), other.rule()],
               "deny": [{"issuer": idp.issuer, "claims": {"a": 1}, **note}, {"claims": {"b": 1}}]}
    proxy = resolved(key_proxy(TRUST_FILE=replace_file(tmp_path / "t.json", json.dumps(content))), idp, other)
    tokens = [provider.token(**{claim: 1}) for claim in "ab" for provider in (idp, other)]
    assert [bearer(proxy, token).status for token in tokens] == [403, 200, 403, 403]


def test_only_outlive_caller_passes_the_callers_expiry(serving, idp):
    proxy = serving(idp.rule(ttl="1h", outlive_caller=True), idp.rule(claims={"sub": "bob"}, ttl="1h"))
    claims = exchanged_claims(proxy, idp.token(lifetime=100))
    assert claims["exp"] - claims["iat"] == 3600
    assert exchanged_claims(proxy, idp.token(sub="bob", lifetime=100))["exp"] <= time.time() + 100
    assert bearer(proxy, idp.token(lifetime=-1)).status == 401


def test_our_own_tokens_cannot_outlive_themselves(trusting, idp):
    proxy = trusting(idp, entry={"url": ISSUER, "jwks_url": idp.url},
                     rule={"issuer": ISSUER, "outlive_caller": True})
    assert "rules[0].outlive_caller: the issuer is our own" in proxy.exits(2).stderr


def test_no_token_passes_16_kib(serving, idp):
    proxy = serving(idp.rule(add_claims={"copy": template("${a}")}))
    replies = [bearer(proxy, idp.token(a="x" * size)) for size in range(11500, 12300, 10)]
    assert 16 * 1024 - 20 < max(len(each.token) for each in replies if each.status == 200) <= 16 * 1024
    assert all("larger than 16 KiB" in each.text for each in replies if each.status != 200)
    assert 400 <= replies[-1].status < 500


@pytest.mark.parametrize("changes", [
    {"scopes": ["read", template("t:${a}:${a}:${b}")]},
    {"scopes": ["other"], "continue": True, "add_claims": {"a": template("${a}${a}"), "b": template("${b}")}},
])
def test_a_long_claim_does_not_hide_a_template_that_cannot_be_filled(serving, idp, changes):
    proxy = serving(idp.rule(**changes), idp.rule())
    assert exchange(proxy, idp.token(a="x" * 9000, b="x"), scope="read").status == 200
    assert "nothing is granted" in exchange(proxy, idp.token(a="x" * 9000), scope="read").text


def test_other_claims_stand_in_for_aud_and_sub(serving, idp):
    proxy = serving(idp.rule(claims={"azp": "*"}), audience_claim="azp", subject_claim="/user/id")
    token = idp.token(aud=None, sub=None, azp=AUDIENCE, user={"id": "u"})
    assert exchanged_claims(proxy, token)["sub"] == "u"
    assert bearer(proxy, idp.token(azp="other", user={"id": "u"})).status == 401
    assert bearer(proxy, idp.token(azp=AUDIENCE)).status == 401


def test_key_file_may_be_late_replaced_and_damaged(trusting, idp, tmp_path):
    path = tmp_path / "keys.json"
    proxy = trusting(idp, entry={"jwks_file": str(path)}, RATE_LIMIT=0, **QUICK_RETRIES).ready()
    first = idp.token()
    assert bearer(proxy, first).status == 401
    path.write_text("\ufeff" + json.dumps({"keys": idp.keys}, indent=1).replace("\n", "\r\n"))
    proxy.wait_until(lambda: bearer(proxy, first).status == 200, "the first key")
    idp.add_key()
    replace_file(path, json.dumps({"keys": idp.keys[1:]}))
    proxy.wait_until(lambda: bearer(proxy, first).status == 401, "the first key to go")
    assert bearer(proxy, idp.token()).status == 200
    replace_file(path, '{"keys": [')
    proxy.wait_log(level="ERROR", file=str(path))
    assert bearer(proxy, idp.token()).status == 200
    assert idp.connections == 0


def test_plugin_signer_refuses_each_key_that_cannot_take_effect(plugin_proxy, trust_file, idp):
    keys = {"subject": "bot", "add_claims": {"a": 1}, "continue": True, "trim_scopes": True,
            "outlive_caller": True}
    path = trust_file.write([idp.entry()], [idp.rule(scopes=None, role="r", **keys)])
    errors = plugin_proxy(TRUST_FILE=path).exits(2).stderr
    assert [key for key in keys if f"rules[0].{key}: the plugin signer cannot" not in errors] == []


def test_a_claim_cannot_end_the_host_of_an_audience(serving, idp):
    proxy = serving(idp.rule(audiences=[template("https://${n}.example/${path}")]))
    assert exchanged_claims(proxy, idp.token(n="a", path="b/c"))["aud"] == ["https://a.example/b/c"]
    assert {bearer(proxy, idp.token(n=f"evil{end}", path="b")).status for end in "/?#@\\"} == {403}


def test_template_in_another_letter_case_is_not_taken_for_data(trusting, idp):
    run = trusting(idp, rule={"add_claims": {"a": {"Template": "${sub}"}}}).exits(2)
    assert "add_claims.a: write" in run.stderr and "in lower case" in run.stderr


@pytest.mark.parametrize("costly", ["deny entries", "rules with"])
def test_a_decision_that_is_too_much_work_is_a_refusal(serving, idp, costly):
    if costly == "deny entries":
        proxy = serving(idp.rule(scopes=["z"]), deny=[{"claims": {"x": [f"z{n}" for n in range(2000)]}}])
    else:
        copying = [idp.rule(add_claims={"x": template("${x}")}, **{"continue": True})] * 500
        proxy = serving(*copying, idp.rule(scopes=["z"]))
    assert exchange(proxy, idp.token(x=["a"] * 10), scope="z").status == 200
    assert exchange(proxy, idp.token(x=["a"] * 4000), scope="z").status == 400
    proxy.wait_log(f"trying the {costly}")
