"""Our own login, under both Vault signers."""

import pytest

from harness.nvcf import ROLE, SIGN_PATH
from harness.standin import answer, hang
from harness.steady_load import SteadyLoad
from harness.support import replace_file, wait_for
from harness.vault_setup import PluginRelay, grant


@pytest.fixture
def relay(vault, own):
    return own(PluginRelay(vault)).up()


@pytest.fixture(params=["transit", "plugin"])
def start(request, vault, vault_proxy, transit_proxy, transit, relay):
    """Starts a proxy with either signer, for which the policy `transit.name` is the smallest."""
    if request.param == "transit":
        return lambda *arguments, **settings: transit_proxy(transit, *arguments, VAULT_ADDR=relay.url,
                                                            **settings)
    vault.write(f"sys/policies/acl/{transit.name}", policy=grant(f"{SIGN_PATH}/{ROLE}", "update"))
    return lambda *arguments, **settings: vault_proxy(*arguments, VAULT_ADDR=relay.url, SIGN_PATH=SIGN_PATH,
                                                      **settings)


def logins(proxy):
    return len(proxy.logs(msg="logged in to Vault"))


def tokens_used(relay):
    return {call.headers["X-Vault-Token"] for call in relay.calls_to("/sign/")}


@pytest.mark.slow
def test_token_is_renewed_and_then_replaced_before_its_maximum(start, auth, transit, relay):
    auth.set_role(transit.name, token_ttl=3, token_max_ttl=6)
    proxy = start(**auth.settings).ready()
    with SteadyLoad(proxy) as load:
        wait_for(lambda: logins(proxy) >= 2, "a second login")
        load.wait_replies()
    assert load.tokens and len(tokens_used(relay)) >= 2
    assert relay.calls_to("renew-self")
    assert all("X-Vault-Token" not in call.headers for call in relay.calls_to("/login"))


@pytest.mark.slow
def test_periodic_token_outlives_its_period_without_a_login(start, auth, transit, relay):
    auth.set_role(transit.name, token_period=3)
    proxy = start(**auth.settings).ready()
    wait_for(lambda: len(relay.calls_to("renew-self")) >= 3, "three renewals")
    assert proxy.mint().token and logins(proxy) == 1


@pytest.mark.slow
@pytest.mark.parametrize("role", [{"token_type": "batch"}, {"token_no_default_policy": True}],
                         ids=["batch token", "no default policy"])
def test_expiry_of_a_token_that_cannot_be_renewed_fails_no_request(start, auth, transit, role):
    auth.set_role(transit.name, token_ttl=2, **role)
    proxy = start(**auth.settings).ready()
    with SteadyLoad(proxy) as load:
        wait_for(lambda: logins(proxy) >= 3, "the first token's end")
        load.wait_replies()
    assert load.tokens


def test_revocation_fails_no_request_and_the_pod_token_is_read_afresh(start, auth, transit, relay):
    auth.set_role(transit.name)
    proxy = start(**auth.settings).ready()
    with SteadyLoad(proxy) as load:
        for _ in range(3):
            load.wait_replies()
            auth.rotate_pod_token()
            auth.revoke_tokens()
        load.wait_replies()
    assert load.tokens and len(tokens_used(relay)) == logins(proxy) == 4


def test_agents_swap_and_revocation_fail_no_request(start, transit, vault, tmp_path, relay):
    file = replace_file(tmp_path / "sink", transit.new_token())
    with SteadyLoad(start(VAULT_TOKEN_FILE=file).ready()) as load:
        for _ in range(3):
            load.wait_replies()
            old = file.read_text()
            replace_file(file, transit.new_token())
            vault.write("auth/token/revoke", token=old)
        load.wait_replies()
    assert load.tokens and len(tokens_used(relay)) == 4


@pytest.mark.slow
def test_failed_renewal_is_tried_again_while_the_token_serves(start, auth, transit, relay):
    auth.set_role(transit.name, token_ttl=4)
    relay.once("renew-self", answer(502), answer(502))
    proxy = start(**auth.settings).ready()
    with SteadyLoad(proxy) as load:
        wait_for(lambda: len(relay.calls_to("renew-self")) >= 3, "a third try")
        load.wait_replies()
    assert load.tokens and logins(proxy) == 1


def test_refused_login_is_named_and_clears_when_the_role_exists(start, auth, transit):
    proxy = start(**auth.settings)
    proxy.wait_log("VAULT_AUTH_ROLE", level="ERROR", dependency="vault-login")
    proxy.wait_log("refused the login", dependency="signer")
    assert "refused the login as role proxy" in proxy.probe("/readyz?verbose").text
    assert proxy.mint().refusal == (503, "signer_unavailable")
    assert "refused the login" in start("check", **auth.settings).exits(1).stdout
    auth.set_role(transit.name)
    assert proxy.ready().mint().token
    assert "[+]vault-login ok" in start("check", **auth.settings).exits(0).stdout


def test_missing_pod_token_is_waited_for(start, auth, transit):
    auth.set_role(transit.name)
    auth.file.unlink()
    proxy = start(**auth.settings)
    proxy.wait_log("VAULT_AUTH_JWT_FILE", dependency="signer")
    auth.rotate_pod_token()
    assert proxy.ready().mint().token


@pytest.mark.slow
def test_policy_added_to_the_role_is_picked_up_by_a_new_login(vault_proxy, auth, vault, relay):
    auth.set_role("default")
    proxy = vault_proxy(VAULT_ADDR=relay.url, SIGN_PATH=SIGN_PATH, **auth.settings)
    proxy.wait_log("does not allow signing")
    vault.write(f"sys/policies/acl/{auth.mount}", policy=grant(f"{SIGN_PATH}/{ROLE}", "update"))
    auth.set_role(auth.mount)
    assert proxy.ready().mint().token
    assert logins(proxy) == 2


@pytest.mark.slow
def test_denial_does_not_cost_the_token_while_no_login_is_possible(transit_proxy, transit, auth):
    auth.set_role(transit.name)
    proxy = transit_proxy(transit, **auth.settings).ready()
    auth.file.unlink()
    transit.set_policy(sign="deny")
    assert proxy.mint().refusal == (503, "signer_unavailable")
    proxy.wait_log("VAULT_AUTH_JWT_FILE", dependency="vault-login")
    transit.set_policy()
    assert proxy.verify(proxy.mint().token)


@pytest.mark.parametrize("command", ["serve", "check"])
def test_our_own_token_is_revoked_at_the_end(start, auth, transit, relay, command):
    auth.set_role(transit.name, token_period=3600)
    proxy = start(command, **auth.settings)
    proxy.ready().stop() if command == "serve" else proxy.exits(0)
    [check] = relay.calls_to("capabilities-self")
    assert relay.ask(check).status == 403


def test_a_token_from_a_file_is_not_revoked(transit_proxy, transit, relay):
    transit_proxy(transit, VAULT_ADDR=relay.url).ready().stop()
    assert relay.ask(relay.calls_to("capabilities-self")[0]).status == 200


def test_a_silent_vault_does_not_hold_up_the_stop(start, auth, transit, relay):
    auth.set_role(transit.name, token_period=3600)
    relay.faults["revoke-self"] = hang
    proxy = start(SHUTDOWN_TIMEOUT="0s", **auth.settings).ready().stop()
    assert "timed out after" in proxy.wait_log("not revoked")["error"]
    assert proxy.logs()[-1]["msg"] == "stopped"
