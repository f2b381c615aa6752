"""POST /introspect: whether a token of ours is still good, and silence where we cannot tell."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from authlib.integrations.requests_client import OAuth2Session

from harness.crypto import new_key, pem
from harness.gates import ask, passed_token
from harness.inquiries import introspect, is_active, managed_keys
from harness.proxy import DISCOVERY_ROUTE, ISSUER
from harness.services import CALLER, allow, service, subject_of
from harness.support import replace_file
from harness.trust import FORM, bearer


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_each_kind_of_token_is_active_until_it_is_revoked(platform):
    rule = {"issuer": "in-cluster", "claims": {"sub": subject_of(CALLER)}, "scopes": ["read"]}
    proxy = platform.start(service(allow(CALLER)), rules=[rule],
                           gates=[{"name": "reports", "scopes": ["read"]}]).issuer
    by_rule, other = (bearer(proxy, platform.identity()).token for _ in range(2))
    tokens = [by_rule, passed_token(ask(proxy, by_rule)), platform.token(), other]
    for token in tokens:
        told = {name: claims_of(token)[name] for name in ("iss", "sub", "aud", "exp", "jti")}
        assert {"active": True, **told}.items() <= introspect(proxy, token).json.items()
    platform.change(revoked=[{"claims": {"jti": [claims_of(tokens[n])["jti"] for n in (0, 2)]}}])
    assert [is_active(proxy, token) for token in tokens] == [False, False, False, True]


def test_a_stock_client_finds_and_uses_it(key_proxy, port):
    proxy = key_proxy(LISTEN_ADDR=port.address, TOKEN_ISSUER=f"http://{port.address}/sso").ready()
    url = proxy.get("/sso" + DISCOVERY_ROUTE).json["introspection_endpoint"]
    with OAuth2Session("any", "thing") as client:
        reply = client.introspect_token(url, proxy.mint().token, token_type_hint="access_token")
    assert (reply.json()["active"], reply.headers["Cache-Control"]) == (True, "no-store")


def test_what_is_not_ours_or_not_in_date_is_inactive(key_proxy, key_file, idp):
    proxy = key_proxy().ready()
    token = proxy.mint().token

    def signed(key=key_file.read_bytes(), **changes):
        return jwt.encode({**claims_of(token), **changes}, key, "ES256", jwt.get_unverified_header(token))
    assert is_active(proxy, signed()) and is_active(proxy, token + "\r\n")
    for other in ("junk", idp.token(), signed(new_key()), signed(iss=ISSUER + "/x"),
                  signed(exp=int(time.time()) - 1), signed(nbf=int(time.time()) + 600)):
        assert not is_active(proxy, other)
    replace_file(key_file, pem(new_key()))
    proxy.wait_until(lambda: not is_active(proxy, token), "the new key")


def test_a_malformed_request_is_no_verdict(key_proxy):
    proxy = key_proxy().ready()
    for body, headers in (("", FORM), ("token=", FORM), ("token=a&token=b", FORM), ("token=a", None)):
        assert proxy.request("POST", "/introspect", body, headers).refusal == (400, "invalid_request")
    assert proxy.get("/introspect").status == 405


@pytest.mark.slow
def test_a_lagging_replica_reads_the_keys_before_it_answers(key_proxy, tmp_path):
    settings = managed_keys(tmp_path / "keys.json")
    lagging = key_proxy(**settings).ready()
    old = lagging.mint().token
    rotation = key_proxy("rotate", "--revoke", **settings)
    rotation.wait_until(lambda: "The new keys are stored" in rotation.stderr, "the new keys")
    rotation.send_signal(signal.SIGKILL)  # it would wait until the replica has read them by itself
    rotation.exits(-signal.SIGKILL)
    new = key_proxy(**settings).ready().mint().token
    assert is_active(lagging, new)
    with ThreadPoolExecutor(8) as crowd:  # too soon for another read, so they wait for one
        assert not any(crowd.map(lambda _: is_active(lagging, old), range(8)))


@pytest.mark.slow
def test_a_replica_that_cannot_read_the_keys_does_not_guess(key_proxy, tmp_path):
    proxy = key_proxy(**managed_keys(tmp_path / "keys.json")).ready()
    known, unknown = proxy.mint().token, key_proxy().ready().mint().token
    replace_file(tmp_path / "keys.json", "damaged")
    reply = introspect(proxy, unknown)
    assert reply.refusal == (503, "not_ready") and reply.headers["Retry-After"]
    assert is_active(proxy, known)


@pytest.mark.slow
def test_transit_versions_are_followed(transit_proxy, transit):
    lagging = transit_proxy(transit).ready()
    old = lagging.mint().token
    version = transit.rotate()
    transit.configure(min_encryption_version=version, min_decryption_version=version)
    assert is_active(lagging, transit_proxy(transit).ready().mint().token)
    assert not is_active(lagging, old)


def test_a_signer_whose_keys_we_do_not_know_gives_no_verdict(plugin_proxy):
    proxy = plugin_proxy().ready()
    assert introspect(proxy, proxy.mint().token).refusal == (404, "not_found")
