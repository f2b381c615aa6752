"""Every type of Transit key, and its rotation."""

import json
import re
import time
from datetime import datetime, timedelta, timezone

import jwt
import pytest

from harness.gates import GATES, ask
from harness.proxy import ISSUER, JWKS_ROUTE, key_id, verify
from harness.standin import Gate, answer
from harness.steady_load import SteadyLoad
from harness.support import replace_file, wait_for
from harness.vault_setup import Transit, unique

KEY_TYPES = {"ecdsa-p256": "ES256", "ecdsa-p384": "ES384", "ecdsa-p521": "ES512", "ed25519": "EdDSA",
             "rsa-2048": "RS256", "rsa-3072": "RS256", "rsa-4096": "RS256"}


@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_token_verifies_with_pyjwt_and_with_vault(transit_proxy, vault, port, key_type):
    issuer = f"http://{port.address}"
    proxy = transit_proxy(Transit(vault, key_type), LISTEN_ADDR=port.address, TOKEN_ISSUER=issuer).ready()
    token = proxy.mint().token
    assert re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", token)
    assert jwt.get_unverified_header(token)["alg"] == KEY_TYPES[key_type]
    claims = proxy.verify(token)

    mount = unique("verifier")
    vault.write(f"sys/auth/{mount}", type="jwt")
    vault.write(f"auth/{mount}/config", oidc_discovery_url=issuer, bound_issuer=issuer,
                jwt_supported_algs=[KEY_TYPES[key_type]])
    vault.write(f"auth/{mount}/role/admin", role_type="jwt", user_claim="sub", bound_audiences=claims["aud"])
    assert vault.write(f"auth/{mount}/login", role="admin", jwt=token)["auth"]["client_token"]
    mismatched = token.rpartition(".")[0] + "." + proxy.mint().token.rpartition(".")[2]
    assert vault.call("POST", f"auth/{mount}/login", {"role": "admin", "jwt": mismatched}).status_code == 400


@pytest.mark.parametrize("body", [None, {"scopes": ["read"], "ttl": "5m"}])
def test_claims_and_narrowing_are_those_of_the_key_signer(transit_proxy, transit, key_proxy, body):
    def lasting_claims(proxy):
        claims = proxy.ready().verify(proxy.mint(body).token)
        assert proxy.mint({"scopes": ["other"]}).refusal == (403, "access_denied")
        issued_at = claims.pop("iat")
        times = {name: claims[name] - issued_at for name in ("nbf", "exp")}
        return {**claims, **times, "jti": len(claims["jti"])}

    scopes = {"TOKEN_SCOPES": "read,write"}
    assert lasting_claims(transit_proxy(transit, **scopes)) == lasting_claims(key_proxy(**scopes))


@pytest.mark.slow
def test_new_version_is_published_at_once_and_signs_when_it_has_settled(transit_proxy, transit, relay):
    def backdate(data):
        for version in data["keys"].values():
            version["creation_time"] = "2020-01-01T00:00:00.5+01:00"

    proxy = transit_proxy(transit, VAULT_ADDR=relay.url).ready()
    [first] = proxy.published_keys()
    with SteadyLoad(proxy) as load:
        load.wait_replies()
        transit.rotate()
        [second] = wait_for(lambda: proxy.published_keys().keys() - {first}, "the new version")
        load.wait_replies()
        assert set(map(key_id, load.tokens)) == {first}
        relay.faults["/keys/"] = relay.editing(backdate)
        wait_for(lambda: proxy.published_keys() and key_id(load.tokens[-1]) == second, "it to sign")
    keys = proxy.published_keys()
    for token in load.tokens:
        verify(token, keys, ISSUER)


@pytest.mark.parametrize("setting, minutes, signs", [(None, 25, False), (None, 35, True), ("5m", 6, True)])
def test_how_long_a_version_is_published_ahead(transit_proxy, transit, relay, setting, minutes, signs):
    def backdate(data):
        created = datetime.now(timezone.utc) - timedelta(minutes=minutes)
        data["keys"]["2"]["creation_time"] = created.isoformat()

    transit.rotate()
    relay.faults["/keys/"] = relay.editing(backdate)
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, TRANSIT_PUBLISH_AHEAD=setting).ready()
    newest, oldest = proxy.published_keys()
    assert key_id(proxy.mint().token) == (newest if signs else oldest)


@pytest.mark.slow
def test_retirement_under_load_fails_no_request_on_either_replica(transit_proxy, transit):
    replicas = [transit_proxy(transit), transit_proxy(transit)]
    with SteadyLoad(*(replica.ready() for replica in replicas)) as load:
        for _ in range(4):
            load.wait_replies()
            transit.retire()
        load.wait_replies()
    keys = replicas[0].published_keys()
    assert keys == replicas[1].published_keys()
    assert set(map(key_id, load.tokens)) == keys.keys() and len(keys) == 5
    for token in load.tokens:
        verify(token, keys, ISSUER)


def test_idle_replica_publishes_the_key_that_another_has_just_moved_to(transit_proxy, transit):
    busy, idle = transit_proxy(transit).ready(), transit_proxy(transit).ready()
    for _ in range(3):
        transit.retire()
        assert idle.verify(busy.mint().token)


def test_replica_started_after_a_rotation_signs_with_the_version_that_all_know(transit_proxy, transit):
    known = transit_proxy(transit).ready().published_keys()
    transit.rotate()
    assert verify(transit_proxy(transit).ready().mint().token, known, ISSUER)


def test_version_that_vault_drops_leaves_the_jwks(transit_proxy, transit):
    proxy = transit_proxy(transit).ready()
    old = key_id(proxy.mint().token)
    transit.configure(min_decryption_version=transit.rotate())
    assert proxy.verify(proxy.mint().token)
    assert old not in proxy.published_keys()


@pytest.mark.parametrize("key_type", ["ecdsa-p256", "ed25519"])
def test_key_made_again_under_the_same_name_is_noticed(transit_proxy, transit, key_type):
    proxy = transit_proxy(transit).ready()
    old = key_id(proxy.mint().token)
    transit.delete_key()
    transit.create_key(key_type)
    token = proxy.mint().token
    assert key_id(token) != old and proxy.verify(token)


@pytest.mark.slow
def test_retirement_during_a_read_of_the_key_fails_no_request(transit_proxy, transit, relay):
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url).ready()
    check = relay.faults["capabilities-self"] = Gate(relay.forward)
    assert proxy.get(JWKS_ROUTE).status == 200
    check.wait_held()
    transit.retire()

    def refuse_and_end_the_check(call):
        relay.forward(call)
        proxy.probe("/livez")  # by its answer, the proxy has seen the refusal
        check.open()

    relay.once("/sign/", refuse_and_end_the_check)
    assert proxy.verify(proxy.mint().token)


def test_two_retirements_within_one_request_do_not_fail_it(transit_proxy, transit, relay):
    def retire_first(call):
        transit.retire()
        relay.forward(call)

    proxy = transit_proxy(transit, VAULT_ADDR=relay.url).ready()
    relay.once("/sign/", retire_first, retire_first)
    assert proxy.verify(proxy.mint().token)
    assert len(relay.calls_to("/sign/")) == 3


def test_key_too_large_for_a_reply_names_the_fix(transit_proxy, transit, relay):
    def multiply(data):
        data["keys"] = {str(number): data["keys"]["1"] for number in range(1, 5000)}

    relay.faults["/keys/"] = relay.editing(multiply)
    assert "min_decryption_version" in transit_proxy(transit, "check", VAULT_ADDR=relay.url).exits(1).stdout


@pytest.fixture
def transit_gate(transit_proxy, transit, relay, tmp_path):
    """A proxy with a gate, and a token that the gate has admitted."""
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, ALLOW_ANONYMOUS="true", TOKEN_SCOPES="read",
                          TRUST_FILE=replace_file(tmp_path / "t.json", json.dumps({"gates": GATES[:1]})))
    token = proxy.ready().mint().token
    assert ask(proxy, token).status == 200
    return proxy, token


@pytest.mark.parametrize("loss", ["deleted", "unmounted", "symmetric", "no versions"])
def test_key_that_is_gone_is_withdrawn_until_there_is_one_again(transit_gate, transit, relay, loss):
    proxy, token = transit_gate
    if loss == "no versions":
        relay.faults["/keys/"] = relay.editing(lambda data: data["keys"].clear())
    elif loss == "unmounted":
        assert transit.vault.call("DELETE", f"sys/mounts/{transit.name}").ok
    else:
        transit.delete_key()
        if loss == "symmetric":
            transit.create_key("aes256-gcm96")
    assert proxy.get(JWKS_ROUTE).json == {"keys": []}
    assert proxy.probe().status == 503
    assert ask(proxy, token).status != 200 and proxy.mint().status == 503

    relay.faults.clear()
    if loss == "unmounted":
        transit.mount()
    if loss == "symmetric":
        transit.delete_key()
    transit.create_key()
    proxy.wait_until(lambda: proxy.mint().status == 200, "a key again")
    assert ask(proxy, proxy.mint().token).status == 200


@pytest.mark.parametrize("status, body", [(404, "<html>"), (200, {"data": {}}), (403, {"errors": ["denied"]}),
                                          (200, {"data": {"keys": {"1": {}}}}), (503, {"errors": []})])
def test_doubtful_answer_withdraws_no_key(transit_gate, relay, status, body):
    proxy, token = transit_gate
    relay.faults["/keys/"] = answer(status, body)
    assert key_id(token) in proxy.published_keys() and proxy.wait_retries("signer")
    assert key_id(token) in proxy.published_keys() and ask(proxy, token).status == 200


@pytest.mark.slow
@pytest.mark.parametrize("year", [2001, 2999])
def test_version_made_under_a_wrong_clock_signs_once_it_has_settled(transit_proxy, transit, relay, year):
    def misdate(data):
        data["keys"]["2"]["creation_time"] = f"{year}-01-01T00:00:00Z"

    started = time.monotonic()
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, TRANSIT_PUBLISH_AHEAD="3s").ready()
    transit.rotate()
    relay.faults["/keys/"] = relay.editing(misdate)
    newest, _ = proxy.published_keys()
    proxy.wait_until(lambda: key_id(proxy.mint().token) == newest, "the new version to sign")
    assert time.monotonic() - started > 2
