"""Rules and narrowing mean the same with the transit signer as with the key signer."""

from harness.trust import bearer, exchange, exchanged_claims, resolved


def test_a_rule_bounds_what_transit_signs(transit_proxy, transit, idp, trust_file):
    path = trust_file.write([idp.entry(subject_prefix="idp:")], [idp.rule(ttl="15m")])
    proxy = resolved(transit_proxy(transit, TRUST_FILE=path).ready(), idp)
    claims = exchanged_claims(proxy, idp.token(sub="alice"), scope="read")
    assert (claims["sub"], claims["idp"], claims["scopes"]) == ("idp:alice", idp.url, ["read"])
    assert claims["exp"] - claims["iat"] == 900
    assert exchange(proxy, idp.token(), scope="admin").json["error"] == "invalid_scope"
    assert bearer(proxy, idp.token(), {"ttl": "1h"}).status == 403
    assert proxy.mint().status == 401
