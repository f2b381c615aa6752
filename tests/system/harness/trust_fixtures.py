"""A pytest plugin, for the tests of callers and their issuers."""

import pytest

from .trust import QUICK_RETRIES, Provider, TrustFile


@pytest.fixture
def idp(own):
    return own(Provider()).up()


@pytest.fixture
def late_idp(own):
    """A provider that refuses connections until up()."""
    return own(Provider())


@pytest.fixture
def trust_file(tmp_path):
    return TrustFile(tmp_path / "trust.json")


@pytest.fixture
def trusting(key_proxy, trust_file):
    """Starts a proxy that trusts one provider. `entry` and `rule` are changes to the provider's own."""
    def start(provider, *arguments, entry=None, rule=None, **settings):
        path = trust_file.write([provider.entry(**(entry or {}))], [provider.rule(**(rule or {}))])
        return key_proxy(*arguments, **{"TRUST_FILE": path, **QUICK_RETRIES, **settings})
    return start
