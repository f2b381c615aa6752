"""What a caller can neither learn nor get by accident: our dependencies' addresses, or a wider token."""

import pytest

from harness.nvcf import ROLE
from harness.proxy import KEYS_ROUTE
from harness.standin import hang_up
from harness.trust import EXCHANGE_ROUTE, FORM, bearer, exchange, exchange_form, resolved

PROBES = {"PROBE_ADDR": "127.0.0.1:0"}
NARROWING = ["scope", "scopes", "audience", "audiences", "resource", "ttl", "Scope", "scopes[]", "sc%6fpe",
             "aud", "expires_in"]


def test_only_the_probe_listener_says_where_the_metadata_is(key_proxy, metadata):
    metadata.down()
    proxy = key_proxy(**PROBES)
    proxy.wait_retries("metadata")
    report = proxy.get("/readyz?verbose")
    assert report.status == 503 and "[-]metadata failed" in report.text
    assert "127.0.0.1" not in report.text + proxy.mint().text
    assert metadata.port.address in proxy.probe("/readyz?verbose").text


def test_only_the_log_says_where_vault_is(plugin_proxy, plugin):
    proxy = plugin_proxy(**PROBES, SIGNER_GRACE="0s").ready()
    plugin.behaviour = hang_up
    reply = proxy.mint()
    assert reply.refusal == (503, "signer_unavailable")
    assert "127.0.0.1" not in reply.text + proxy.unready().get("/readyz?verbose").text
    assert plugin.port.address in proxy.wait_log(decision="refused")["error"]


@pytest.mark.parametrize("resolve", ["required", "background", "on-demand"])
def test_no_refusal_says_where_an_issuer_is(trusting, late_idp, resolve):
    proxy = trusting(late_idp, entry={"resolve": resolve, "attempts": 0 if resolve == "required" else None},
                     **PROBES)
    replies = [bearer(proxy, late_idp.token()), exchange(proxy, late_idp.token()),
               proxy.get("/readyz?verbose")]
    assert replies[0].refusal[1] == replies[1].refusal[1] in ("not_ready", "issuer_unresolved")
    assert not [reply.text for reply in replies if "127.0.0.1" in reply.text]


@pytest.fixture(params=["key", "plugin"])
def proxy(request, trusting, plugin_proxy, trust_file, idp):
    if request.param == "key":
        return resolved(trusting(idp), idp)
    path = trust_file.write([idp.entry()], [idp.rule(scopes=None, role=ROLE)])
    return resolved(plugin_proxy(TRUST_FILE=path), idp)


def test_narrowing_in_the_query_is_refused_on_both_routes(proxy, idp):
    header = {"Authorization": f"Bearer {idp.token()}"}
    for name, status in [*((name, 400) for name in NARROWING), ("trace", 200)]:
        assert proxy.request("POST", f"{KEYS_ROUTE}?x=1&{name}=read", None, header).status == status, name
        reply = proxy.request("POST", f"{EXCHANGE_ROUTE}?{name}=read", exchange_form(idp.token()), FORM)
        assert reply.status == status, name


def test_narrowing_under_the_other_routes_name_is_refused(proxy, idp):
    for name in ["scope", "audience", "resource", "Scopes", "TTL"]:
        assert bearer(proxy, idp.token(), {name: "read"}).refusal == (400, "invalid_request"), name
    for name in ["scopes", "audiences", "ttl", "Scope", "scope[]"]:
        assert exchange(proxy, idp.token(), **{name: "read"}).refusal == (400, "invalid_request"), name
    assert exchange(proxy, idp.token(), client_id="any").status == 200
