"""Each way in which Vault can be unable to sign has its own message, and clears when it is repaired."""

import time

import pytest

from harness.nvcf import ROLE, SIGN_PATH
from harness.proxy import ISSUER, JWKS_ROUTE
from harness.steady_load import SteadyLoad
from harness.support import replace_file
from harness.vault_setup import JwtAuth, PluginRelay, Transit, grant

MESSAGES = {
    "sealed": "Vault is sealed",
    "dead token": "the Vault token is expired, revoked or invalid",
    "missing key": "does not exist in Vault",
    "missing mount": "nothing is mounted there",
    "may not read": "the Vault policy does not allow",
    "may not sign": "the Vault policy does not allow",
    "may only create": "the Vault policy does not allow",
}


def spoil(fault, transit, token_file):
    """Causes the fault, and returns its fix."""
    vault = transit.vault
    if fault == "sealed":
        vault.seal()
        return vault.unseal
    if fault == "dead token":
        vault.write("auth/token/revoke", token=token_file.read_text())
        return lambda: replace_file(token_file, transit.new_token())
    if fault == "missing key":
        transit.delete_key()
        return transit.create_key
    if fault == "missing mount":
        assert vault.call("DELETE", f"sys/mounts/{transit.name}").ok
        return lambda: (transit.mount(), transit.create_key())
    policies = {"may not read": {"key": "deny"}, "may not sign": {"sign": "deny"},
                "may only create": {"sign": "create"}}
    transit.set_policy(**policies[fault])
    return transit.set_policy


def signer_status(proxy):
    return next(each for each in proxy.probe("/statusz").json["dependencies"] if each["name"] == "signer")


@pytest.mark.parametrize("fault", MESSAGES)
def test_fault_is_named_everywhere_and_clears_by_itself(transit_proxy, vault, own_vault, tmp_path, fault):
    transit = Transit(own_vault.up() if fault == "sealed" else vault)
    token_file = replace_file(tmp_path / "sink", transit.new_token())
    settings = {"VAULT_TOKEN_FILE": token_file, "SIGNER_GRACE": "0s"}
    running = transit_proxy(transit, **settings).ready()
    repair = spoil(fault, transit, token_file)
    starting = transit_proxy(transit, **settings)
    running.get("/.well-known/jwks.json")  # brings its next check forward

    message = MESSAGES[fault]
    reports = [transit_proxy(transit, "check", **settings).exits(1).stdout]
    for proxy in (running, starting):
        line = proxy.wait_log(message, dependency="signer", level="WARN" if fault == "sealed" else "ERROR")
        readiness = proxy.probe("/readyz?verbose")
        assert readiness.status == 503 and proxy.probe("/livez").status == 200
        reports += [line["error"], readiness.text, signer_status(proxy)["last_error"]]
    for report in reports:
        assert {each for each in MESSAGES.values() if each in report} == {message}
    refusal = starting.mint()
    assert refusal.refusal == (503, "signer_unavailable") and message in refusal.text

    repair()
    for proxy in (running, starting):
        assert signer_status(proxy.ready())["last_error"] is None
        assert proxy.verify(proxy.mint().token)
    transit_proxy(transit, "check", **settings).exits(0)


@pytest.mark.parametrize("key", [{"key_type": "aes256-gcm96"}, {"key_type": "ed25519", "derived": True}])
def test_key_that_cannot_sign_tokens_is_named(transit_proxy, transit, key):
    transit.delete_key()
    transit.create_key(**key)
    assert "create it with type" in transit_proxy(transit, "check").exits(1).stdout


def test_checks_sign_nothing(transit_proxy, transit, relay):
    transit_proxy(transit, "check", VAULT_ADDR=relay.url).exits(0)
    assert relay.calls and not relay.calls_to("/sign/")


@pytest.mark.slow
@pytest.mark.parametrize("signer", ["transit", "plugin"])
def test_seal_under_load_gives_clear_refusals_until_the_unseal(vault_proxy, transit_proxy, own_vault, own,
                                                               tmp_path, signer):
    transit = Transit(own_vault.up())
    auth = JwtAuth(own_vault, tmp_path)
    auth.set_role(transit.name, "plugin")
    settings = {**auth.settings, "SIGNER_GRACE": "200ms"}
    if signer == "transit":
        proxy = transit_proxy(transit, **settings)
    else:
        own_vault.write("sys/policies/acl/plugin", policy=grant(f"{SIGN_PATH}/{ROLE}", "update"))
        proxy = vault_proxy(VAULT_ADDR=own(PluginRelay(own_vault)).up().url, SIGN_PATH=SIGN_PATH, **settings)

    with SteadyLoad(proxy.ready()) as load:
        load.wait_replies()
        own_vault.seal()
        sealed_at = time.monotonic()
        load.wait_replies(status=503)
        proxy.unready()
        unsealing_at = time.monotonic()
        own_vault.unseal()
        unsealed_at = time.monotonic()
        load.wait_replies()
    for failure in load.failures:
        assert failure.reply.refusal == (503, "signer_unavailable") and failure.reply.headers["Retry-After"]
        assert failure.sent < unsealed_at
        assert "Vault is sealed" in failure.reply.text or not sealed_at < failure.sent < unsealing_at
    assert proxy.probe().status == 200
    assert max(int(line["next_delay"].removesuffix("ms")) for line in proxy.retries("signer")
               if line["next_delay"] != "0s") <= 200  # RETRY_MAX


def test_vault_that_starts_late_is_waited_for(vault_proxy, own_vault, tmp_path):
    proxy = vault_proxy(VAULT_ADDR=own_vault.url, TRANSIT_KEY="tokens", TOKEN_ISSUER=ISSUER,
                        VAULT_AUTH_ROLE="proxy", VAULT_AUTH_MOUNT="jwt",
                        VAULT_AUTH_JWT_FILE=replace_file(tmp_path / "pod-token", "early"))
    proxy.wait_log("not logged in", dependency="signer")
    assert proxy.get(JWKS_ROUTE).refusal == (503, "not_ready")
    transit = Transit(own_vault.up(), name="transit")
    JwtAuth(own_vault, tmp_path, mount="jwt").set_role(transit.name)
    assert proxy.ready().verify(proxy.mint().token)
