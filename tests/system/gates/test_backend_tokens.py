"""What a gate hands to its backend, and what that is good for."""

import json

import pytest

from harness.crypto import new_key, pem
from harness.gates import GATES, Gated, ask, passed_token
from harness.limits import metric
from harness.proxy import ISSUER
from harness.support import replace_file
from harness.trust import bearer, exchange

TWINS = [*GATES, {"name": "archive", "scopes": ["read"]}]


def shown_token(gate, whose):
    return gate.idp.token() if whose == "a caller's" else bearer(gate.proxy, gate.idp.token()).token


@pytest.mark.parametrize("whose", ["ours", "a caller's"])
def test_it_is_new_short_and_has_only_the_gates_scopes(gated, whose):
    gate = gated()
    shown = shown_token(gate, whose)
    reply = ask(gate.proxy, shown)
    claims = gate.proxy.verify(passed_token(reply))
    assert (claims["scopes"], claims["scope"], claims["exp"] - claims["iat"]) == (["read"], "read", 120)
    assert (reply.headers["X-Auth-Subject"], reply.headers["X-Auth-Scopes"]) == ("alice", "read")
    assert passed_token(ask(gate.proxy, shown)) == passed_token(reply)
    assert [line["jti"] for line in gate.proxy.logs(msg="token issued", gate="reports")] == [claims["jti"]]
    assert [metric(gate.proxy, "gate_admissions_total", token=way)
            for way in ("issued", "remembered")] == [1, 1]


@pytest.mark.parametrize("whose", ["ours", "a caller's"])
def test_no_other_gate_takes_it_even_for_the_same_scopes(gated, whose):
    gate = gated(gates=TWINS)
    shown = shown_token(gate, whose)
    backends = passed_token(ask(gate.proxy, shown))
    assert [ask(gate.proxy, backends, name).status for name in ("admin", "archive")] == [403, 403]
    assert ask(gate.proxy, shown, "archive").status == 200


def test_a_second_gateway_may_ask_the_same_gate_but_gains_no_time(gated, idp):
    proxy = gated(gates=TWINS).proxy
    first = passed_token(ask(proxy, idp.token()))
    second = passed_token(ask(proxy, first))
    assert proxy.verify(second)["exp"] == proxy.verify(first)["exp"]
    assert ask(proxy, second, "archive").status == 403


def test_no_exchange_takes_it(gated, idp):
    proxy = gated(issuers=[idp.entry(subject_prefix="idp:"),
                           {"url": ISSUER, "audiences": ["api"], "jwks_url": idp.url,
                            "subject_prefix": "we:"}],
                  rules=[idp.rule(), idp.rule(issuer=ISSUER, claims={"sub": "*"})]).proxy
    ours = bearer(proxy, idp.token()).token
    backends = passed_token(ask(proxy, ours))
    assert bearer(proxy, ours).status == 200
    assert bearer(proxy, backends).refusal == (401, "invalid_token")
    assert exchange(proxy, backends).refusal == (400, "invalid_request")


def test_nor_does_another_proxy_that_trusts_this_one(gated, key_proxy, idp, tmp_path):
    proxy = gated().proxy
    keys = replace_file(tmp_path / "keys.json", proxy.get("/.well-known/jwks.json").body)
    other = Gated(key_proxy, tmp_path / "other.json", idp,
                  {"TOKEN_ISSUER": "https://other.test",
                   "SIGNING_KEY_FILE": replace_file(tmp_path / "other.pem", pem(new_key()))},
                  issuers=[{"url": ISSUER, "audiences": ["api"], "jwks_file": str(keys)}],
                  rules=[idp.rule(issuer=ISSUER)]).proxy.ready()
    ours = bearer(proxy, idp.token()).token
    backends = passed_token(ask(proxy, idp.token()))
    assert (bearer(other, ours).status, ask(other, ours).status) == (200, 200)
    assert (bearer(other, backends).status, ask(other, backends).status) == (401, 403)


def test_it_names_the_caller_as_the_token_shown_did(gated, idp):
    added = {"tier": "gold", "teams": ["a/b", {"é": None}], "ratio": 1.5}
    gate = gated({"TOKEN_PROFILE": "rfc9068"}, rules=[idp.rule(subject="robot", add_claims=added)])
    ours = bearer(gate.proxy, idp.token()).token
    gate.change(issuers=[], rules=[])  # no rule judges it
    before, after = (gate.proxy.verify(token) for token in (ours, passed_token(ask(gate.proxy, ours))))
    kept = ["sub", "idp", "act", "client_id", *added]
    assert [after[name] for name in kept] == [before[name] for name in kept]
    assert after["jti"] != before["jti"] and ours.split(".")[2] not in json.dumps(after)
    gate.proxy.wait_log(msg="token issued", jti=after["jti"], shown_jti=before["jti"])


def test_a_token_of_ours_is_not_charged_twice(gated, idp):
    proxy = gated({"RATE_LIMIT": 1}, gates=[{"name": f"g{n}", "scopes": ["read"]} for n in range(20)]).proxy
    ours = bearer(proxy, idp.token()).token
    assert {ask(proxy, ours, f"g{n}").status for n in range(20)} == {200}


@pytest.mark.parametrize("name", ["reports", "admin"], ids=["the service's", "the gate's own"])
def test_a_token_needs_all_of_the_audiences(gated, idp, name):
    proxy = gated(rules=[idp.rule(audiences=["api"])]).proxy
    assert ask(proxy, idp.token(), name).status == 403
    assert ask(proxy, bearer(proxy, idp.token()).token, name).status == 403


def test_it_has_only_the_gates_audiences(gated, idp):
    proxy = gated(gates=[{"name": "reports", "scopes": ["read"], "audiences": ["console"]}]).proxy
    assert proxy.verify(passed_token(ask(proxy, bearer(proxy, idp.token()).token)))["aud"] == ["console"]


def test_the_largest_token_of_ours_passes(gated, idp):
    proxy = gated(rules=[idp.rule(add_claims={"copy": {"template": "${a}"}})]).proxy
    replies = [bearer(proxy, idp.token(a="x" * size)) for size in range(11800, 12100, 20)]
    largest = [reply.token for reply in replies if reply.status == 200][-1]
    assert replies[-1].status == 403
    assert proxy.verify(passed_token(ask(proxy, largest)))["copy"] == proxy.verify(largest)["copy"]
