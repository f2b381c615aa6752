"""Dead tokens on Vault 1.1.3, which like OpenBao says no more of them than "permission denied"."""

import contextlib

import pytest

from harness.nvcf import ROLE, SIGN_PATH
from harness.support import replace_file
from harness.vault import Vault
from harness.vault_setup import PluginRelay, grant


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with contextlib.closing(Vault(tmp_path_factory.mktemp("old-vault"), "vault-1.1.3")) as old:
        yield old.up()


@pytest.fixture(params=["transit", "plugin"])
def start(request, vault, vault_proxy, transit_proxy, transit, own):
    """Starts a proxy with either signer, for which the policy `transit.name` is the smallest."""
    if request.param == "transit":
        return lambda **settings: transit_proxy(transit, SIGNER_GRACE="0s", **settings)
    vault.write(f"sys/policies/acl/{transit.name}", policy=grant(f"{SIGN_PATH}/{ROLE}", "update"))
    relay = own(PluginRelay(vault)).up()
    return lambda **settings: vault_proxy(VAULT_ADDR=relay.url, SIGN_PATH=SIGN_PATH, SIGNER_GRACE="0s",
                                          **settings)


@pytest.mark.slow
@pytest.mark.parametrize("sign_only", [False, True])
def test_dead_token_in_a_file_is_not_ready_until_it_is_replaced(start, transit, vault, tmp_path, sign_only):
    file = replace_file(tmp_path / "sink", transit.new_token(no_default_policy=sign_only))
    running = start(VAULT_TOKEN_FILE=file).ready()
    vault.write("auth/token/revoke", token=file.read_text())
    assert "invalid token" not in running.mint().text
    starting = start(VAULT_TOKEN_FILE=file)
    for proxy in (running, starting):
        proxy.wait_retries("signer", 3)
        readiness = proxy.probe("/readyz?verbose")
        assert readiness.status == 503 and "replace the token" in readiness.text
    replace_file(file, transit.new_token(no_default_policy=sign_only))
    for proxy in (running, starting):
        assert proxy.ready().mint().token


@pytest.mark.slow
def test_dead_token_of_a_login_is_replaced_with_no_caller(start, transit, vault, auth):
    vault.write(f"auth/{auth.mount}/role/proxy", role_type="jwt", user_claim="sub", bound_audiences=["vault"],
                policies=[transit.name])
    proxy = start(**auth.settings).ready()
    auth.revoke_tokens()
    assert proxy.mint().refusal == (503, "signer_unavailable")  # too young to be replaced for a mere denial
    proxy.wait_retries("signer", 3)
    assert proxy.probe().status == 503
    assert len(proxy.ready().logs(msg="logged in to Vault")) == 2
    assert proxy.mint().token
