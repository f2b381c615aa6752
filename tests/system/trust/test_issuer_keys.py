"""Discovery, and the cache of an issuer's keys."""

import json
import time
import uuid
from datetime import datetime

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.crypto import new_key
from harness.limits import metric
from harness.proxy import DISCOVERY_ROUTE, KEYS_ROUTE
from harness.standin import Gate, Server, answer, redirect
from harness.support import PATIENCE, ROOT, mount_secret, replace_file, wait_for
from harness.trust import NO_RETRIES, Provider, bearer, exchange, issuer_states, ready_gauge, resolved

VECTORS = ROOT.parent / "shared" / "vectors"


def first_error(proxy, provider):
    return proxy.wait_log(level="ERROR", issuer=provider.issuer)["error"]


@pytest.mark.skipif(not VECTORS.is_dir(), reason=f"{VECTORS} is absent")
@pytest.mark.parametrize("discovery, key_set, usable", [
    ("auth0", "extracted/auth0", 2), ("entra-common", "entra", 7), ("google", "google", 3),
    ("github-actions", "assembled/github-actions", 4), ("keycloak", "extracted/keycloak", 1),
    ("kubernetes", "kubernetes", 2), ("spire", "spire", 2), ("extracted/dex", "eks", 13),
])
def test_real_providers_documents_resolve(trusting, idp, discovery, key_set, usable):
    idp.discovery = json.loads((VECTORS / f"discovery/{discovery}.json").read_text())
    del idp.discovery["jwks_uri"]  # the stand-in puts in its own
    idp.issuer = idp.discovery["issuer"]
    idp.on_keys = answer(200, (VECTORS / f"jwks/{key_set}.json").read_bytes())
    proxy = resolved(trusting(idp, entry={"discovery_url": idp.url + DISCOVERY_ROUTE}), idp)
    assert metric(proxy, "issuer_keys", issuer=idp.issuer) == usable


def test_issuer_may_end_in_a_slash_and_keep_its_keys_elsewhere(trusting, idp, own):
    idp.issuer += "/"
    idp.discovery = {"jwks_uri": own(Server(idp.list_keys)).up().url + "/certs?v=2",
                     "id_token_signing_alg_values_supported": ["RS256"]}
    proxy = resolved(trusting(idp), idp)
    assert bearer(proxy, idp.token()).status == 200
    assert bearer(proxy, idp.token(iss=idp.url)).refusal == (401, "invalid_token")


def test_issuer_mismatch_prints_both(trusting, idp):
    idp.discovery = {"issuer": idp.issuer + "/"}
    error = first_error(trusting(idp), idp)
    assert f'"{idp.issuer}"' in error and f'"{idp.issuer}/"' in error
    assert idp.key_fetches == 0


@pytest.mark.parametrize("changes, cause", [
    ({"issuer": None}, "lacks"), ({"jwks_uri": None}, "lacks"), ({"jwks_uri": 7}, "lacks"),
    ({"jwks_uri": "/keys"}, "\"jwks_uri\""),
])
def test_bad_discovery_document_names_its_fault(trusting, idp, changes, cause):
    idp.discovery = changes
    assert cause in first_error(trusting(idp), idp)


def test_jwks_url_replaces_discovery(trusting, idp):
    idp.issuer = "not-a-url"
    proxy = resolved(trusting(idp, entry={"jwks_url": idp.url + "/keys"}), idp)
    assert bearer(proxy, idp.token()).status == 200
    assert [call.target for call in idp.calls] == ["/keys"]


@pytest.mark.private_network
@pytest.mark.parametrize("allow_http", [False, True])
def test_keys_come_over_plain_http_only_if_allowed(trusting, idp, allow_http):
    idp.discovery = {"jwks_uri": f"http://keys.test:{idp.port.number}/keys"}
    proxy = trusting(idp, entry={"allow_http": allow_http})
    if allow_http:
        assert bearer(resolved(proxy, idp), idp.token()).status == 200
    else:
        assert "allow_http" in first_error(proxy, idp)
        assert idp.key_fetches == 0


def test_token_cannot_choose_its_key_or_a_url(trusting, idp, own):
    proxy = resolved(trusting(idp), idp)
    forger = own(Provider()).up()
    hints = {"jku": forger.url + "/keys", "x5u": forger.url + "/keys", "jwk": forger.keys[0]}
    for kid in forger.kid, idp.kid, None, forger.url + "/keys":
        for issuer in idp.issuer, forger.issuer:
            assert bearer(proxy, forger.token({**hints, "kid": kid}, iss=issuer)).status == 401
    assert forger.connections == 0


class TestCredentials:
    @pytest.fixture
    def api_server(self, own, authority):
        return own(Provider(authority.server_context())).up()

    @pytest.fixture
    def entry(self, authority, tmp_path):
        token_file = mount_secret(tmp_path / "account", "token", "first\n")
        return {"ca_file": str(authority.file), "bearer_token_file": str(token_file)}

    def test_ca_of_one_issuer_vouches_for_no_other(self, key_proxy, trust_file, api_server, authority, own):
        other = own(Provider(authority.server_context())).up()
        entries = [api_server.entry(subject_prefix="a:", ca_file=str(authority.file)),
                   other.entry(subject_prefix="b:")]
        proxy = resolved(key_proxy(TRUST_FILE=trust_file.write(entries, [])), api_server)
        assert "certificate" in first_error(proxy, other)
        assert other.calls == []

    def test_bearer_token_is_read_afresh(self, trusting, api_server, entry, tmp_path):
        proxy = resolved(trusting(api_server, entry=entry), api_server)
        mount_secret(tmp_path / "account", "token", "second")
        api_server.add_key()
        assert bearer(proxy, api_server.token()).status == 200
        sent = [call.headers["Authorization"] for call in api_server.calls]
        assert sent == ["Bearer first", "Bearer first", "Bearer second"]
        for call in api_server.calls:
            assert "application/json" in call.headers["Accept"]
            assert "application/jwk-set+json" in call.headers["Accept"]

    def test_bearer_token_file_may_come_late(self, trusting, api_server, entry, tmp_path):
        proxy = trusting(api_server, entry={**entry, "bearer_token_file": str(tmp_path / "late")})
        assert str(tmp_path / "late") in first_error(proxy, api_server)
        replace_file(tmp_path / "late", "token")
        assert bearer(resolved(proxy, api_server), api_server.token()).status == 200

    def test_bearer_token_does_not_follow_a_redirect(self, trusting, api_server, entry, authority, own):
        elsewhere = own(Server(api_server.list_keys, authority.server_context())).up()
        api_server.on_keys = redirect(elsewhere.url)
        resolved(trusting(api_server, entry=entry), api_server)
        assert [call.headers["Authorization"] for call in elsewhere.calls] == [None]

    def test_bearer_token_is_never_sent_in_the_clear(self, trusting, api_server, entry, own):
        plain = own(Server(api_server.list_keys)).up()
        api_server.discovery = {"jwks_uri": plain.url}
        resolved(trusting(api_server, entry=entry), api_server)
        assert [call.headers["Authorization"] for call in plain.calls] == [None]

    def test_missing_ca_file_is_a_settings_error(self, trusting, api_server, tmp_path):
        proxy = trusting(api_server, entry={"ca_file": str(tmp_path / "absent")}).exits(2)
        assert "issuers[0].ca_file" in proxy.stderr


def test_rotation_works_on_the_first_token_and_retires_the_old_key(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    old = idp.token()
    idp.keys.clear()
    idp.add_key()
    assert bearer(proxy, idp.token()).status == 200
    assert bearer(proxy, old).refusal == (401, "invalid_token")


def test_thousand_unknown_kids_cause_one_fetch(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    tokens = [idp.token({"kid": uuid.uuid4().hex}) for _ in range(1000)]
    started = time.monotonic()
    with proxy.connect() as connection:
        for token in tokens:
            reply = connection.request("POST", KEYS_ROUTE, None, {"Authorization": f"Bearer {token}"})
            assert reply.status == 401
    # A busy machine may need longer than the ten seconds for which one fetch counts.
    assert 1 <= idp.key_fetches - 1 <= 1 + (time.monotonic() - started) // 10
    assert len(idp.calls) - idp.key_fetches == 1


def test_valid_callers_do_not_wait_for_a_refetch(trusting, idp, own):
    proxy = resolved(trusting(idp), idp)
    idp.on_keys = gate = Gate(idp.list_keys)
    head = f"POST {KEYS_ROUTE} HTTP/1.1\r\nHost: proxy\r\nAuthorization: Bearer %s\r\n\r\n"
    requests = [(head % idp.token({"kid": uuid.uuid4().hex})).encode() for _ in range(200)]
    crowd = [own(proxy.connect()) for _ in requests]
    for connection, request in zip(crowd, requests):
        connection.send(request)
    gate.wait_held()
    assert bearer(proxy, idp.token()).status == 200
    assert proxy.logs(decision="refused") == [], "the valid caller was served after those who wait"
    gate.open()
    assert {connection.receive().status for connection in crowd} == {401}
    assert len(gate.held) == 1


@pytest.mark.parametrize("status, body", [
    (500, {}), (200, {}), (200, ""), (200, {"keys": None}), (200, {"keys": [None]}), (200, "<html>"),
    (404, {"keys": []}),
])
def test_failed_refresh_keeps_the_old_keys(trusting, idp, status, body):
    proxy = resolved(trusting(idp, entry={"resolve": "required"}), idp)
    idp.on_keys = answer(status, body)
    assert bearer(proxy, idp.token({"kid": "unknown"})).status == 401
    proxy.wait_retries(idp.issuer, 6)
    assert issuer_states(proxy)[idp.issuer]["state"] == "stale"
    assert bearer(proxy, idp.token()).status == 200
    assert (proxy.probe().status, ready_gauge(proxy, idp)) == (200, 1)

    idp.add_key()
    idp.on_keys = idp.list_keys
    proxy.wait_until(lambda: metric(proxy, "issuer_keys", issuer=idp.issuer) == 2, "the next refresh")


@pytest.mark.parametrize("cache_control, seconds", [
    (None, 300), ("public, max-age=900, must-revalidate", 900), ("max-age=1", 60), ("no-store", 60),
    ("max-age=99999999999999999999", 3600), ("s-maxage=9, Max-Age=120", 120),
])
def test_cache_control_sets_the_next_refresh(trusting, idp, cache_control, seconds):
    idp.key_set_headers = {"Cache-Control": cache_control} if cache_control else {}
    started = time.time()
    state = issuer_states(resolved(trusting(idp), idp))[idp.issuer]
    next_attempt = datetime.fromisoformat(state["next_attempt"]).timestamp()
    assert started - 1 <= next_attempt - seconds <= time.time() + 2


@pytest.mark.slow
def test_timer_finds_moved_keys_with_or_without_unknown_kids(key_proxy, trust_file, own):
    """Takes a minute, the shortest refresh interval."""
    quiet, busy = providers = [own(Provider()).up() for _ in range(2)]
    for provider in providers:
        provider.key_set_headers = {"Cache-Control": "no-cache"}
    path = trust_file.write([quiet.entry(subject_prefix="a:"), busy.entry(subject_prefix="b:")],
                            [quiet.rule(), busy.rule()])
    started = time.monotonic()
    proxy = resolved(key_proxy(TRUST_FILE=path, **NO_RETRIES), *providers)
    retired = quiet.token()
    for provider in providers:
        provider.on_keys = answer(200, {"keys": provider.keys}, provider.key_set_headers)
        provider.keys = []
        provider.add_key()
        provider.discovery = {"jwks_uri": own(Server(provider.list_keys)).up().url}

    wait_for(lambda: exchange(proxy, busy.token()).status == 200, "the moved keys", timeout=70 + PATIENCE)
    assert 3 <= busy.key_fetches <= 2 + (time.monotonic() - started) // 10
    proxy.wait_until(lambda: exchange(proxy, retired).status == 400, "the retired key to go")


@pytest.mark.parametrize("algorithm", ["ES256", "RS256"])
def test_key_replaced_under_its_old_kid_is_fetched(trusting, idp, algorithm):
    proxy = resolved(trusting(idp), idp)
    kid = idp.keys.pop()["kid"]
    idp.add_key(algorithm, kid=kid)
    assert bearer(proxy, idp.token({"kid": kid})).status == 200
    assert idp.key_fetches == 2


def test_forged_tokens_under_a_known_kid_cause_few_fetches(trusting, idp):
    proxy = resolved(trusting(idp), idp)
    started = time.monotonic()
    idp.key = new_key()
    assert {bearer(proxy, idp.token()).status for _ in range(100)} == {401}
    assert 2 <= idp.key_fetches <= 2 + (time.monotonic() - started) // 10


def test_each_unusable_key_is_named_once(trusting, idp):
    token = idp.token()
    idp.add_key("RS256", rsa.generate_private_key(65537, 1024), kid="old-signer")
    idp.keys += [{"kty": "RSA", "kid": "certified", "x5c": ["MIIB"]}, {"kty": "oct"}]
    proxy = resolved(trusting(idp), idp)
    assert bearer(proxy, token).status == 200
    assert bearer(proxy, idp.token()).status == 401 and idp.key_fetches == 2
    checked = trusting(idp, "check").exits(0).stdout.splitlines()
    for lines in [line["key"] for line in proxy.logs(msg="key skipped")], checked:
        for name, cause in ("old-signer", "1024 bits"), ("certified", "x5c"), ("keys[3]", "type"):
            assert len([line for line in lines if name in line and cause in line]) == 1
