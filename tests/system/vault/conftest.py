"""Fixtures for the tests that run the Vault signers against a real Vault."""

import pytest

from harness.proxy import ISSUER
from harness.support import replace_file
from harness.vault_setup import JwtAuth, Relay, Transit, unique


@pytest.fixture
def transit(vault):
    return Transit(vault)


@pytest.fixture
def relay(vault, own):
    return own(Relay(vault)).up()


@pytest.fixture
def auth(vault, tmp_path):
    return JwtAuth(vault, tmp_path)


@pytest.fixture
def vault_proxy(metadata, launch):
    """Starts a proxy that has every setting but its signer's."""
    base = {"LISTEN_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "50ms", "RETRY_MAX": "200ms", "RATE_LIMIT": 0,
            "SERVICE_METADATA_URL": metadata.services_url}
    return lambda *arguments, **settings: launch(*arguments, **{**base, **settings})


@pytest.fixture
def transit_proxy(vault_proxy, tmp_path):
    """transit_proxy(transit) starts a proxy that signs with it, under a token from a file of its own."""
    def start(transit, *arguments, **settings):
        base = {"VAULT_ADDR": transit.vault.url, "TRANSIT_MOUNT": transit.name, "TRANSIT_KEY": "tokens",
                "TOKEN_ISSUER": ISSUER}
        if "VAULT_TOKEN_FILE" not in settings:
            base["VAULT_TOKEN_FILE"] = replace_file(tmp_path / unique("token"), transit.new_token())
        return vault_proxy(*arguments, **{**base, **settings})
    return start
