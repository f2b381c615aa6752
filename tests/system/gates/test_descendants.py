"""A proxy that trusts its own issuer, so that one token can be made from another."""

import json
import time
from datetime import datetime, timezone

import pytest

from harness.crypto import new_key, pem
from harness.gates import ask, passed_token
from harness.proxy import ISSUER
from harness.support import replace_file
from harness.trust import bearer, explain


@pytest.fixture
def chained(gated, idp, tmp_path):
    """Its own entry has a copy of its keys, which nothing updates. An exchange changes every claim it can."""
    def start(settings=None):
        gate = gated(settings)
        keys = replace_file(tmp_path / "copy.json", gate.proxy.get("/.well-known/jwks.json").body)
        gate.change(issuers=[idp.entry(subject_prefix="idp:"),
                             {"url": ISSUER, "audiences": ["api"], "jwks_file": str(keys),
                              "subject_prefix": "we:"}],
                    rules=[idp.rule(claims={"sub": "*"}, add_claims={"tier": {"template": "${sub}"}}),
                           idp.rule(issuer=ISSUER, claims={"sub": "*"}, scopes=["read"], subject="robot")])
        gate.proxy.wait_log(msg="dependency ready", issuer=ISSUER)
        return gate
    return start


def lineage(proxy, token, length):
    tokens = [token]
    for _ in range(length):
        tokens.append(bearer(proxy, tokens[-1]).token)
    return tokens[1:]


@pytest.mark.parametrize("claim", ["sub", "jti", "tier", "scopes"])
def test_what_revokes_a_token_revokes_all_that_were_made_from_it(chained, idp, claim):
    gate = chained()
    proxy = gate.proxy
    tokens = lineage(proxy, idp.token(), 4)
    tokens.append(passed_token(ask(proxy, tokens[-1])))
    others = lineage(proxy, bearer(proxy, idp.token(sub="bob"), {"scopes": ["read"]}).token, 2)
    assert {ask(proxy, token).status for token in tokens} == {200}
    value = "write" if claim == "scopes" else proxy.verify(tokens[0])[claim]
    gate.change(revoked=[{"name": "leak", "claims": {claim: value}}])
    assert {(ask(proxy, token).status, bearer(proxy, token).status) for token in tokens} == {(401, 401)}
    assert {(ask(proxy, token).status, bearer(proxy, token).status) for token in others} == {(200, 200)}
    assert "revocation leak" in explain(tokens[2], **proxy.settings)[1]


def test_a_later_exchange_does_not_escape_issued_before(chained, idp):
    gate = chained()
    old = bearer(gate.proxy, idp.token()).token
    instant = gate.proxy.verify(old)["iat"] + 1
    gate.proxy.wait_until(lambda: time.time() >= instant, "the next second")
    child, fresh = bearer(gate.proxy, old).token, lineage(gate.proxy, idp.token(), 2)[-1]
    gate.change(revoked=[{"issued_before": datetime.fromtimestamp(instant, timezone.utc).isoformat()}])
    assert [ask(gate.proxy, token).status for token in (old, child, fresh)] == [401, 401, 200]


def test_revoking_a_descendant_spares_its_ancestor(chained, idp):
    gate = chained()
    tokens = lineage(gate.proxy, idp.token(), 3)
    gate.change(revoked=[{"claims": {"jti": gate.proxy.verify(tokens[1])["jti"]}}])
    assert [ask(gate.proxy, token).status for token in tokens] == [200, 401, 401]


def test_a_chain_has_an_end_whose_token_still_passes_gates(chained, idp):
    proxy = chained().proxy
    last = lineage(proxy, idp.token(), 9)[-1]
    assert "too many exchanges" in bearer(proxy, last).json["error_description"]
    assert ask(proxy, passed_token(ask(proxy, last))).status == 200


def test_a_token_of_a_removed_key_buys_none_of_the_new_key(chained, idp, key_file):
    proxy = chained().proxy
    old, old_keys = lineage(proxy, idp.token(), 2)[0], proxy.published_keys()
    replace_file(key_file, pem(new_key()))
    proxy.wait_until(lambda: proxy.published_keys().keys().isdisjoint(old_keys), "the new key")
    assert bearer(proxy, old).refusal == (401, "invalid_token")
    assert explain(old, **proxy.settings)[0] == 1
    assert bearer(proxy, bearer(proxy, idp.token()).token).status == 200


@pytest.mark.slow
def test_nor_does_one_of_a_revoked_managed_key(chained, launch, idp, tmp_path):
    store = tmp_path / "store.json"
    proxy = chained({"SIGNING_KEY_FILE": None, "KEY_STORE": store, "KEY_ROTATION": "20s",
                     "TOKEN_TTL": "20s"}).proxy
    old, old_keys = lineage(proxy, idp.token(), 2)[0], proxy.published_keys()
    launch("rotate", "--revoke", **proxy.settings).exits(0)
    proxy.wait_until(lambda: proxy.published_keys().keys().isdisjoint(old_keys), "the new keys")
    assert "revoked_at" in json.loads(store.read_text())
    assert "publishes no ES256 key" in bearer(proxy, old).json["error_description"]
